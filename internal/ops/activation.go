package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Activate applies fn element by element. The op's trait is fn, for producers to absorb.
func Activate(fn kernel.Activation, x *Node) *Node {
	return graph.Apply(&graph.Op{Name: fn.String(), Out: graph.Specs(graph.SpecOf(x)), InPlace: []int{0}, Trait: fn,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Activate{Fn: fn, Y: out[0], X: in[0]})
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{ActivateGrad(fn, b.Grad[0], b.Out[0])} }}, x)
}

// ActivateGrad returns the gradient of x, given y = fn(x) and its gradient.
func ActivateGrad(fn kernel.Activation, dy, y *Node) *Node {
	if fn == kernel.Identity {
		return dy
	}
	return graph.Apply(&graph.Op{Name: fn.String() + " gradient", Out: graph.Specs(graph.SpecOf(y)), InPlace: []int{0, 1},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.ActivateGrad{Fn: fn, DX: out[0], DY: in[0], Y: in[1]})
		},
		Grad: graph.FirstOrderOnly}, dy, y)
}
