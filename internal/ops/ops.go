// Package ops defines the ops, and the rules that rewrite graphs of them. XOp is an op's struct, and
// X checks nodes and applies it. NewXOp checks specs, for an op that also runs on values.
// All panic as fail.Must does, and the public packages turn that into errors.
package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
)

// Node is a value in a graph.
type Node = graph.Node

// ApplyIndexed applies an op that maps one-hot operands to one-hot results, or dense ones
// to dense. If define returns nil for one-hot operands it is asked again for their dense forms.
func ApplyIndexed(define func(in []array.Spec) graph.Op, in ...*Node) []*Node {
	stored, specs, hot := make([]*Node, len(in)), make([]array.Spec, len(in)), true
	for i, n := range in {
		stored[i], specs[i] = graph.Operand(n)
		hot = hot && specs[i].Classes > 0
	}
	if hot {
		if op := define(specs); op != nil {
			out := graph.ApplyAll(op, stored...)
			for i, indices := range out {
				out[i] = graph.OneHot(indices, specs[0].Classes, in[0].Dtype())
			}
			return out
		}
	}
	return graph.ApplyAll(define(graph.SpecsOf(in)), in...)
}

// OrZeros returns grad, or zeros like n if grad is nil.
func OrZeros(grad, n *Node) *Node {
	if grad == nil {
		return graph.Full(n.Graph(), graph.SpecOf(n), 0)
	}
	return grad
}

// shaped returns the outputs of an op that has one: x, one-hot or not, with other stored axes.
func shaped(x array.Spec, shape []int) []array.Spec {
	x.Shape = shape
	return graph.Specs(x)
}
