package onnxops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
)

// call is one node being translated.
type call struct {
	*tracer
	*onnxfile.Node
	operands             []*value
	isConstant, isStatic bool         // whether all of those are
	yields               tensor.Dtype // the declared type of float results, if it is not that of an operand
}

func (c *call) has(i int) bool { return i < len(c.operands) && c.operands[i] != nil }

// wants reports whether result i has a name.
func (c *call) wants(i int) bool { return i < len(c.Out) && c.Out[i] != nil }

func (c *call) operand(i int) *value {
	if !c.has(i) {
		fail.With("operand %d is missing", i)
	}
	return c.operands[i]
}

// in returns an operand that must be there.
func (c *call) in(i int) *node {
	v := c.operand(i)
	if c.isConstant || c.isStatic && !v.constant {
		return v.node
	}
	return c.settled(v)
}

// optional returns nil for an operand that is left out.
func (c *call) optional(i int) *node {
	if !c.has(i) {
		return nil
	}
	return c.in(i)
}

// all returns the operands, of which there is at least one.
func (c *call) all() []*node {
	all := make([]*node, max(len(c.operands), 1))
	for i := range all {
		all[i] = c.in(i)
	}
	return all
}

// ranked returns an operand and its shape, which has from least to most axes.
func (c *call) ranked(i, least, most int) (*node, []int) {
	x := c.in(i)
	shape := shapeOf(x)
	switch {
	case least == most && len(shape) != least:
		fail.Shape.With("operand %d has shape %v, want %d axes", i, shape, least)
	case len(shape) < least || len(shape) > most:
		fail.Shape.With("operand %d has shape %v, want %d to %d axes", i, shape, least, most)
	}
	return x, shape
}

const anyRank = kernel.MaxRank

// declaredFor returns the file's type for a result that is computed in dt.
func (c *call) declaredFor(dt tensor.Dtype) tensor.Dtype {
	if !dtype.IsFloat(dt) {
		return dt
	}
	if c.yields.Type != nil {
		return c.yields
	}
	for _, v := range c.operands {
		if v != nil && v.node.Dtype() == dt {
			return v.declared
		}
	}
	return dt
}

// yielding declares the type of the results, and returns that in which they are computed.
func (c *call) yielding(declared tensor.Dtype) tensor.Dtype {
	c.yields = declared
	return c.working(declared)
}

// derived returns what build makes from the given operands alone. A frozen model computes it once if they are stored.
func (c *call) derived(name string, build func() *node, operands ...int) *node {
	if slices.ContainsFunc(operands, func(i int) bool { return c.has(i) && !c.operands[i].static }) {
		return build()
	}
	type key struct {
		*onnxfile.Node
		name string
	}
	return c.scope.Derived(key{c.Node, name}, build)
}

// maxSteeringLen is the most elements of an input whose values steer the graph.
const maxSteeringLen = 1024

func isSmall(s array.Spec) bool { return s.Len() <= maxSteeringLen }

// known returns the elements of an operand that steers the translation, as its row of the table says.
func (c *call) known(i int) array.Array {
	v := c.operand(i)
	if v.constant {
		c.settled(v)
	}
	a, ok := c.scope.Known(v.node, isSmall)
	if !ok {
		onnxfile.Unsupported.With("operand %d sets a shape or a setting, so it may depend only on shapes, constants "+
			"and a model's own inputs of up to %d elements, but it depends on more", i, maxSteeringLen)
	}
	return a
}

func (c *call) knownInts(i int) []int {
	return onnxfile.Ints(kernel.Elems[int64](fail.Must(c.known(i).Convert(tensor.Int64)).Buffer))
}

func (c *call) knownFloats(i int) []float64 { return fail.Must(c.known(i).Floats()) }

func (c *call) knownInt(i int) int       { return only(i, c.knownInts(i)) }
func (c *call) knownFloat(i int) float64 { return only(i, c.knownFloats(i)) }

func only[T any](operand int, elements []T) T {
	if len(elements) != 1 {
		fail.Shape.With("operand %d has %d elements, want 1", operand, len(elements))
	}
	return elements[0]
}

// isNumber reports whether an operand is a constant of one element, whose shape adds no axis to operand 0.
func (c *call) isNumber(i int) bool {
	v := c.operand(i)
	return v.constant && sizeOf(v.node) == 1 && v.node.Dims() <= c.operand(0).node.Dims()
}

// isFolded reports whether an operand has become a literal. In an export, what follows from shapes does not.
func (c *call) isFolded(i int) bool {
	v := c.operand(i)
	if !v.constant {
		return false
	}
	_, literal := graph.MadeBy[graph.ConstantOp](c.settled(v))
	return literal != nil
}

// list returns integers that older opsets have as an attribute and newer ones as an operand, or nil.
func (c *call) list(attribute string, operand int) []int {
	if c.has(operand) {
		return c.knownInts(operand)
	}
	return c.ints(attribute)
}
