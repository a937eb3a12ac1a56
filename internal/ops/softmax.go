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
		rows := Permute(Reshape(x, array.Product(spec.Shape[:axis]), width, inner), 0, 2, 1)
		return Reshape(Permute(Softmax(rows, 2, log), 0, 2, 1), spec.Shape...)
	}
	return graph.Apply(SoftmaxOp{Axis: axis, Log: log, width: width, inner: inner}, x)
}

// SoftmaxOp is the softmax along Axis or, with Log, its logarithm.
type SoftmaxOp struct {
	graph.LikeFirst
	Axis         int
	Log          bool
	width, inner int
}

func (SoftmaxOp) Name() string         { return "softmax" }
func (SoftmaxOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op SoftmaxOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Softmax{Y: out[0], X: in[0], Width: op.width, Inner: op.inner, Log: op.Log})
}

func (op SoftmaxOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(softmaxGradOp{forward: op}, b.Grad[0], b.Out[0])
}

// softmaxGradOp maps the gradient of y and y to the gradient of x.
type softmaxGradOp struct {
	graph.LikeFirst
	forward SoftmaxOp
}

func (softmaxGradOp) Name() string         { return "softmax gradient" }
func (softmaxGradOp) Memory() graph.Memory { return graph.InPlace(1) }

func (op softmaxGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	f := op.forward
	return kernel.Run(b, kernel.SoftmaxGrad{DX: out[0], DY: in[0], Y: in[1], Width: f.width, Inner: f.inner, Log: f.Log})
}
