package onnxexport

import (
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

// The operands of an ops.AttentionOp.
const (
	attendQuery = iota
	attendKey
	attendValue
	attendBias
	attendLengths
	attendStarts
	attendOffsets
)

// attend spells attention out, as few runtimes have ONNX's own op.
func attend(c *call, op ops.AttentionOp) value {
	if op.Cached {
		fail.With("it cannot be exported: it reads a stream's cache")
	}
	q, k, v := c.headed(op)
	scores := c.plus(c.op("Mul", c.op("MatMul", q, k), c.scalar(op.Scale)), c.arg(attendBias))
	hidden, zero := c.scalar(math.Inf(-1)), c.scalar(0)
	present, reached := c.seenKeys(op)
	if present != 0 { // the padding may hold NaN
		v = c.op("Where", c.permute(present, 0, 1, 3, 2), v, zero)
	}
	if seen := c.both(present, reached); seen != 0 {
		scores = c.op("Where", seen, scores, hidden)
	}
	weights := c.with(attributes{"axis": -1}, "Softmax", scores)
	if present != 0 || c.has(attendBias) || reached != 0 && (c.has(attendKey) || c.has(attendOffsets)) {
		seesNone := c.op("Equal", c.reduce("ReduceMax", scores, -1), hidden)
		weights = c.op("Where", seesNone, zero, weights)
	}
	if op.Rate > 0 {
		weights = c.dropped(weights, []int{op.Batch, op.Heads, op.Queries, op.Keys}, op.Rate, op.Salt)
	}
	c.largest = max(c.largest, op.Batch*op.Heads*op.Queries*op.Keys)
	return c.reshape(c.permute(c.op("MatMul", weights, v), 0, 2, 1, 3), 0, 0, op.Heads*op.ValueDepth)
}

// headed returns the queries and values as [batch, heads, steps, depth], and the keys with the last two swapped.
func (c *call) headed(op ops.AttentionOp) (q, k, v value) {
	parts := []value{c.arg(attendQuery), c.arg(attendKey), c.arg(attendValue)}
	if !c.has(attendKey) {
		in := []value{parts[0], c.ints(op.Heads*op.Depth, op.Groups*op.Depth, op.Groups*op.ValueDepth)}
		parts = c.add(&item{op: "Split", in: in, attrs: attributes{"axis": 2}}, 3)
	}
	apart := func(x value, heads, depth int) value {
		if x = c.reshape(x, 0, 0, heads, depth); heads == op.Heads {
			return x
		}
		group := make([]int, op.Heads)
		for head := range group {
			group[head] = head / (op.Heads / heads)
		}
		return c.gather(x, 2, c.ints(group...))
	}
	return c.permute(apart(parts[0], op.Heads, op.Depth), 0, 2, 1, 3),
		c.permute(apart(parts[1], op.Groups, op.Depth), 0, 2, 3, 1),
		c.permute(apart(parts[2], op.Groups, op.ValueDepth), 0, 2, 1, 3)
}

// seenKeys returns which keys are not padding, as [batch, 1, 1, keys], and which each query reaches from its place.
// Either is 0 for all.
func (c *call) seenKeys(op ops.AttentionOp) (present, reached value) {
	perSequence := func(operand int) value { return c.reshape(c.indices(operand), -1, 1, 1, 1) }
	keys := c.counting(c.whole(op.Keys))
	if c.has(attendLengths) {
		present = c.op("Less", keys, perSequence(attendLengths))
	}
	if c.has(attendStarts) {
		present = c.both(present, c.op("LessOrEqual", perSequence(attendStarts), keys))
	}
	place := c.unsqueeze(c.counting(c.whole(op.Queries)), 1)
	if place = c.idleIf(op.Shift == 0, c.op("Add", place, c.whole(op.Shift))); c.has(attendOffsets) {
		place = c.op("Add", place, perSequence(attendOffsets))
	}
	if op.Causal {
		reached = c.op("LessOrEqual", keys, place)
	}
	if op.Window > 0 {
		reached = c.both(reached, c.op("Less", c.op("Abs", c.op("Sub", place, keys)), c.whole(op.Window)))
	}
	return present, reached
}

// both is And, where an absent operand is true.
func (d *draft) both(a, b value) value {
	if a == 0 || b == 0 {
		return a + b
	}
	return d.op("And", a, b)
}

func rotate(c *call, op ops.RotateOp) value {
	cos, sin := c.unsqueeze(c.arg(1), -2), c.unsqueeze(c.arg(2), -2)
	if op.Back {
		sin = c.op("Neg", sin)
	}
	turning := op.Heads * op.Depth
	heads := c.reshape(c.idleIf(turning == op.Width, c.slice(c.arg(0), 2, 0, turning)), 0, 0, op.Heads, op.Depth)
	pairs, axis := []int{0, 0, 0, 2, op.Pairs}, 3
	if op.Interleaved {
		pairs, axis = []int{0, 0, 0, op.Pairs, 2}, 4
	}
	paired := c.reshape(c.idleIf(2*op.Pairs == op.Depth, c.slice(heads, 3, 0, 2*op.Pairs)), pairs...)
	a, b := c.gather(paired, axis, c.whole(0)), c.gather(paired, axis, c.whole(1))
	first := c.op("Sub", c.op("Mul", a, cos), c.op("Mul", b, sin))
	second := c.op("Add", c.op("Mul", b, cos), c.op("Mul", a, sin))
	y := c.reshape(c.concat(axis, c.unsqueeze(first, axis), c.unsqueeze(second, axis)), 0, 0, 0, 2*op.Pairs)
	if 2*op.Pairs < op.Depth {
		y = c.concat(3, y, c.slice(heads, 3, 2*op.Pairs, op.Depth))
	}
	if y = c.reshape(y, 0, 0, turning); turning < op.Width {
		return c.concat(2, y, c.slice(c.arg(0), 2, turning, op.Width))
	}
	return y
}
