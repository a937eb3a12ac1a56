package op

//go:generate go run ../internal/exprgen

import (
	"errors"
	"fmt"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Expr is a node, or the first error on the way to it, so that a formula is one line:
//
//	kl := op.Of(mean).Square().Add(v.Exp()).Sub(v).Sub(1).Sum().Div(2)
//
// Its methods are the functions of this package whose first operand is a node. Each further
// operand may be a [Node], an Expr or a Go number, which takes the element type of the Expr.
type Expr struct {
	node *Node
	err  error
}

// Of starts a formula.
func Of(x *Node) Expr { return Expr{node: x} }

// From starts a formula from the results of a call, such as nn.Scope.Apply.
func From(x *Node, err error) Expr { return Expr{x, err} }

// Node returns the result of the formula, or its first error.
func (e Expr) Node() (*Node, error) {
	if e.err == nil && e.node == nil {
		return nil, errors.New("the expression has no node; start it with op.Of")
	}
	return e.node, e.err
}

// Square is x·x.
func Square(x *Node) (*Node, error) { return Pow(x, 2) }

// Where is [Where], with e as the condition. A number takes the element type of the other choice, if that has one.
func (e Expr) Where(yes, no any) Expr {
	like := e
	for _, choice := range []any{yes, no} {
		if !isNumber(choice) {
			like = e.operand(choice)
		}
	}
	return e.apply(func(in []*Node) (*Node, error) { return Where(e.node, in[0], in[1]) }, like.operand(yes), like.operand(no))
}

// Concat is [Concat] of e and then the others.
func (e Expr) Concat(axis int, others ...any) Expr { return e.join(Concat, axis, others) }

// Stack is [Stack] of e and then the others.
func (e Expr) Stack(axis int, others ...any) Expr { return e.join(Stack, axis, others) }

// Einsum is [Einsum] of e and then the others.
func (e Expr) Einsum(equation string, others ...any) Expr {
	return e.apply(func(in []*Node) (*Node, error) { return Einsum(e.node, equation, in...) }, others...)
}

func (e Expr) join(f func(int, ...*Node) (*Node, error), axis int, others []any) Expr {
	return e.apply(func(in []*Node) (*Node, error) { return f(axis, in...) }, append([]any{e}, others...)...)
}

// apply calls f with the nodes of the operands, unless e or one of them has an error.
func (e Expr) apply(f func(in []*Node) (*Node, error), operands ...any) Expr {
	if e.err != nil {
		return e
	}
	nodes := make([]*Node, len(operands))
	for i, operand := range operands {
		next := e.operand(operand)
		if next.err != nil {
			return next
		}
		nodes[i] = next.node
	}
	return From(f(nodes))
}

func isNumber(v any) bool {
	r := reflect.ValueOf(v)
	return r.CanInt() || r.CanUint() || r.CanFloat()
}

// operand converts what a method was passed. nil stands for an absent operand, such as a bias.
func (e Expr) operand(v any) Expr {
	switch v := v.(type) {
	case nil:
		return Expr{}
	case Expr:
		return From(v.Node())
	case *Node:
		return Of(v)
	}
	switch {
	case e.err != nil:
		return e
	case !isNumber(v):
		return From(nil, fail.Here().Mark(fail.Type.Errorf("an operand is a %T, want a node, an op.Expr or a number", v)))
	}
	return From(number(e.node, reflect.ValueOf(v)))
}

// number is [Scalar] that keeps every digit of a whole number for an integer operand.
func number(like *Node, v reflect.Value) (*Node, error) {
	return build("scalar", func() *Node {
		if v.CanFloat() || !dtype.IsInteger(like.Dtype()) {
			value := v.Convert(reflect.TypeFor[float64]()).Float()
			if dtype.Overflows(like.Dtype(), value) || like.Dtype() == tensor.Bool && value != 0 && value != 1 {
				fail.Type.With("the constant %v is not a value of type %v", v.Interface(), like.Dtype())
			}
			return graph.Scalar(like, value)
		}
		stored := reflect.New(like.Dtype().Type)
		stored.Elem().Set(v.Convert(like.Dtype().Type))
		if fmt.Sprintf("%d", stored.Elem().Interface()) != fmt.Sprintf("%d", v.Interface()) {
			fail.Type.With("the constant %d is not a value of type %v", v.Interface(), like.Dtype())
		}
		value := kernel.Buffer{Dtype: like.Dtype(), Len: 1, Host: stored.UnsafePointer()}
		return graph.Constant(like.Graph(), array.Array{Spec: array.Spec{Dtype: like.Dtype()}, Backend: array.Host, Buffer: value})
	}, like)
}
