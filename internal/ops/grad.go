package ops

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Seed returns the gradient of a cost with respect to itself.
func Seed(cost *Node) *Node {
	spec := graph.SpecOf(cost)
	if spec.Len() != 1 {
		fail.Shape.With("the cost has shape %v, want one element", spec.Shape)
	}
	return graph.Reshape(graph.Scalar(cost, 1), spec.Shape)
}

// Gradients is graph.Backpropagate with its arguments checked, and zeros in place of nil.
func Gradients(outputs, seeds, wrt []*Node) []*Node {
	if len(outputs) != len(seeds) {
		fail.With("%d outputs but %d gradients for them", len(outputs), len(seeds))
	}
	for i, out := range outputs {
		if got, want := graph.SpecOf(seeds[i]), graph.SpecOf(out); !got.Equal(want) {
			graph.Mismatch(got, want).With("output %d is %v but its gradient is %v", i, want, got)
		}
	}
	for _, n := range wrt {
		if _, stored := graph.Operand(n); stored.Classes > 0 {
			fail.Type.With("node %s is one-hot, so ops read its indices and it has no gradient; pass its dense form", n.Name())
		}
		if dtype.Is(n.Dtype(), dtype.Bool) {
			fail.Type.With("node %s holds bools, which have no gradient", n.Name())
		}
		if !graph.Varies(n, outputs) {
			fail.Type.With("node %s holds integers (%v), which have no gradient", n.Name(), n.Dtype())
		}
	}
	grads := graph.Backpropagate(outputs, seeds, wrt)
	for i, n := range wrt {
		grads[i] = OrZeros(grads[i], n)
	}
	return grads
}

// gradOfComposed is the Grad of an op whose first outputs compose spells out in other ops, in any shapes.
func gradOfComposed(b graph.Backward, compose func(in []*Node) []*Node) []*Node {
	in, wanted := make([]*Node, len(b.In)), make([]*Node, len(b.In))
	for i, n := range b.In {
		if n != nil {
			in[i] = graph.Identity(n) // or one node in two places would count twice
		}
		if b.Need[i] {
			wanted[i] = in[i]
		}
	}
	outputs := compose(in)
	return graph.Backpropagate(outputs, b.Grad[:len(outputs)], wanted)
}

// filledLike returns a constant of the type and shape of n.
func filledLike(n *Node, value float64) *Node { return graph.Full(n.Graph(), graph.SpecOf(n), value) }
