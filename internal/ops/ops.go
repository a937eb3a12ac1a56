// Package ops defines the ops that all layers share. A function that ends in Op checks
// specs into a graph.Op, which serves values and nodes alike; its namesake adds that op to
// a graph. All panic as fail.Must does, and package op turns that into errors.
package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
)

// Node is a value in a graph.
type Node = graph.Node

// ApplyIndexed applies an op that maps one-hot operands to one-hot results, or dense ones
// to dense. If define returns nil for one-hot operands it is asked again for their dense forms.
func ApplyIndexed(define func(in []array.Spec) *graph.Op, in ...*Node) []*Node {
	stored, specs, hot := make([]*Node, len(in)), make([]array.Spec, len(in)), true
	for i, n := range in {
		stored[i], specs[i] = graph.Operand(n)
		hot = hot && specs[i].Classes > 0
	}
	if hot {
		if op := define(specs); op != nil {
			classes := op.Out[0].Classes
			for i := range op.Out {
				op.Out[i].Classes = 0
			}
			out := graph.ApplyAll(op, stored...)
			for i, indices := range out {
				out[i] = graph.OneHot(indices, classes, in[0].Dtype())
			}
			return out
		}
	}
	for i, n := range in {
		specs[i] = graph.SpecOf(n)
	}
	return graph.ApplyAll(define(specs), in...)
}

// OrZeros returns grad, or zeros like n if grad is nil.
func OrZeros(grad, n *Node) *Node {
	if grad == nil {
		return graph.Full(n.Graph(), graph.SpecOf(n), 0)
	}
	return grad
}
