// Package op has the ops that all layers share, as nodes of a Gorgonia graph.
//
// They mix freely with stock ops, under [Grad] or gorgonia.Grad, in a model or on a plain
// TapeMachine. Axes count from 0, or from the end if negative. Operands have one element
// type, or lift to one as package element describes.
// A one-hot operand is read by index where the op says so, and is otherwise expanded.
package op

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Node is a value in a graph.
type Node = gorgonia.Node

// build checks the operands, runs f and names the op in any error.
func build[T any](name string, f func() T, operands ...*Node) (_ T, err error) {
	defer fail.GuardOp(name, &err)
	graph.Require(operands...)
	return f(), nil
}

// Constant adds a copy of a dense or one-hot array to g. A one-hot constant expands to
// float32. Unlike gorgonia.NewConstant, it is never taken for another that prints alike.
func Constant(g *gorgonia.ExprGraph, v device.Value) (*Node, error) {
	return build("constant", func() *Node {
		a := fail.Must(array.Of(v))
		if a.Classes > 0 {
			return graph.OneHot(graph.Constant(g, a), a.Classes, gorgonia.Float32)
		}
		return graph.Constant(g, a)
	})
}

// Scalar returns a constant of rank 0 with the graph and element type of like.
// 0 and 1 stand for the type's own zero and one. An integer type must hold the value.
// A float type rounds it, to an infinity if it is too large.
func Scalar(like *Node, value float64) (*Node, error) {
	return build("scalar", func() *Node { return graph.Scalar(like, value) }, like)
}

// Identity returns x as a node of its own. Put a parameter through it before a stock op,
// and the parameter gets a gradient that it shares with nothing else.
func Identity(x *Node) (*Node, error) {
	return build("identity", func() *Node { return graph.Identity(x) }, x)
}
