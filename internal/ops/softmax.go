package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// fewestColumns is how many softmaxes side by side are faster than their transpose.
const fewestColumns = 32

// Softmax returns exp(x)/Σ exp(x) along axis or, with log, its logarithm.
func Softmax(x *Node, axis int, log bool) *Node {
	spec := floatSpec(x)
	axis = fail.Must(array.Axis(axis, spec.Shape))
	width, inner := spec.Shape[axis], array.Product(spec.Shape[axis+1:])
	if inner > 1 && inner < min(width, fewestColumns) {
		rows := Permute(Reshape(x, -1, width, inner), 0, 2, 1)
		return Reshape(Permute(Softmax(rows, 2, log), 0, 2, 1), spec.Shape...)
	}
	backward := &graph.Op{Name: "softmax gradient", Out: graph.Specs(spec), InPlace: []int{1}, Grad: graph.FirstOrderOnly,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.SoftmaxGrad{DX: out[0], DY: in[0], Y: in[1], Width: width, Inner: inner, Log: log})
		}}
	return graph.Apply(&graph.Op{Name: "softmax", Out: graph.Specs(spec), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Softmax{Y: out[0], X: in[0], Width: width, Inner: inner, Log: log})
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{graph.Apply(backward, b.Grad[0], b.Out[0])} }}, x)
}
