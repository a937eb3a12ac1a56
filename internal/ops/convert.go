package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Convert changes the element type, as kernel.Convert does. The gradient is converted back.
func Convert(x *Node, dt kernel.Dtype) *Node {
	from := graph.SpecOf(x)
	if from.Dtype == dt {
		return x
	}
	return graph.Apply(&graph.Op{Name: "convert", Out: graph.Specs(array.Spec{Dtype: dt, Shape: from.Shape}),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Convert{Dst: out[0], Src: in[0]})
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{Convert(b.Grad[0], from.Dtype)} }}, x)
}
