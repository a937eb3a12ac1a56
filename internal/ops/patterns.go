package ops

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The patterns that the rules for spelled-out formulas share.

// either returns the pattern that matches as the first of the options that can.
func either(options ...*pattern) *pattern { return &pattern{options: options} }

// perhaps returns the pattern of inner, with or without a T after it.
func perhaps[T any](when func(T, *graph.Step) bool, inner *pattern) *pattern {
	return either(stepOf(when, inner).pattern, inner)
}

// perhapsAsIs is inner, with or without a broadcast that leaves its shape as it is.
func perhapsAsIs(inner *pattern) *pattern {
	return perhaps(func(op BroadcastOp, s *graph.Step) bool { return slices.Equal(op.Shape, s.In[0].Shape()) }, inner)
}

func binaryOf(fn kernel.Operator, x, y *pattern) *pattern {
	return stepOf(func(op BinaryOp, s *graph.Step) bool { return op.Fn == fn && dtype.IsFloat(s.Specs[0].Dtype) }, x, y).pattern
}

func sumOf(x, y *pattern) *pattern      { return binaryOf(kernel.Add, x, y) }
func productOf(x, y *pattern) *pattern  { return binaryOf(kernel.Mul, x, y) }
func quotientOf(x, y *pattern) *pattern { return binaryOf(kernel.Div, x, y) }

func mapOf(x *pattern, fn kernel.Function, constants ...float64) *pattern {
	want := kernel.NewFormula(fn, constants...)
	return stepOf(func(op MapOp, _ *graph.Step) bool { return op.Formula == want }, x).pattern
}

// scaledBy returns the pattern of x times a constant, or over its reciprocal.
func scaledBy(x *pattern, factor float64) *pattern {
	return either(productOf(x, numberNear(factor)), quotientOf(x, numberNear(1/factor)))
}

// numberIn returns the value of a float constant that has one, however often that is repeated.
func numberIn(n *Node) (value float64, ok bool) {
	_, s := graph.MadeBy[graph.Op](n)
	if s == nil || !dtype.IsFloat(n.Dtype()) {
		return 0, false
	}
	switch op := s.Op.(type) {
	case BroadcastOp:
		return numberIn(s.In[0])
	case graph.FullOp:
		return op.Value, true
	case graph.ConstantOp:
		if op.Value.Len() == 1 {
			return fail.Must(op.Value.Floats())[0], true
		}
	}
	return 0, false
}

// numberThat returns a pattern that names a constant, which other steps may read too.
func numberThat(holds func(float64) bool) *pattern {
	return &pattern{holds: func(n *Node) bool {
		value, ok := numberIn(n)
		return ok && holds(value)
	}}
}

// numberNear allows for the last digits, in which exporters differ.
func numberNear(want float64) *pattern {
	return &pattern{holds: func(n *Node) bool {
		value, ok := numberIn(n)
		tolerance := 1e-14
		if ok && n.Dtype() == tensor.Float32 {
			tolerance = 3e-7
		}
		return ok && math.Abs(value-want) <= tolerance*math.Abs(want)
	}}
}

// has reports whether p is among the options that were taken.
func (m *match) has(p *pattern) bool { return m.first(p) >= 0 }

// number returns the value of the constant that p has matched.
func (m *match) number(p *pattern) float64 {
	value, _ := numberIn(m.node(p))
	return value
}

// keepsShape reports whether the root has the shape of what p has matched, so that no constant has added axes.
func (m *match) keepsShape(p *pattern) bool {
	return graph.SpecOf(m.found[0].node).Equal(graph.SpecOf(m.node(p)))
}

// isRow reports whether n varies only along the last axis of x, over all of it, and adds no axis to x.
func isRow(n, x *Node) bool {
	row, whole := graph.SpecOf(n), graph.SpecOf(x)
	if row.Rank() == 0 || row.Rank() > whole.Rank() {
		return false
	}
	width := whole.Shape[whole.Rank()-1]
	return row.Len() == width && row.Shape[row.Rank()-1] == width
}

func asVector(n *Node) *Node {
	if n.Dims() == 1 {
		return n
	}
	return Reshape(n, -1)
}
