package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ActivateOp applies Fn element by element.
type ActivateOp struct {
	graph.LikeFirst
	Fn kernel.Activation
}

// Activate applies an ActivateOp.
func Activate(fn kernel.Activation, x *Node) *Node { return graph.Apply(ActivateOp{Fn: fn}, x) }

func (op ActivateOp) Name() string      { return op.Fn.String() }
func (ActivateOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op ActivateOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Activate{Fn: op.Fn, Y: out[0], X: in[0]})
}

func (op ActivateOp) Grad(b graph.Backward) []*Node {
	return []*Node{ActivateGrad(op.Fn, b.Grad[0], b.Out[0])}
}

// activateGradOp maps the gradient of y and y to the gradient of x.
type activateGradOp struct {
	graph.LikeFirst
	graph.FirstOrderOnly
	fn kernel.Activation
}

// ActivateGrad returns the gradient of x, given y = fn(x) and its gradient.
func ActivateGrad(fn kernel.Activation, dy, y *Node) *Node {
	if fn == kernel.Identity {
		return dy
	}
	return graph.Apply(activateGradOp{fn: fn}, dy, y)
}

func (op activateGradOp) Name() string      { return op.fn.String() + " gradient" }
func (activateGradOp) Memory() graph.Memory { return graph.InPlace(0, 1) }

func (op activateGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ActivateGrad{Fn: op.fn, DX: out[0], DY: in[0], Y: in[1]})
}
