package onnxops

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/ops"
)

func shapeVector(c *call) *node {
	shape := shapeOf(c.operand(0).node)
	from, to := clamped(c.int("start", 0), 0, len(shape)), clamped(c.int("end", len(shape)), 0, len(shape))
	return tabulate(c, tensor.Int64, func(i int) int { return shape[from+i] }, max(to-from, 0))
}

// clamped counts a negative position from n, and limits it to [low, low+n].
func clamped(at, low, n int) int {
	if at < 0 {
		at += n
	}
	return min(max(at, low), low+n)
}

func size(c *call) *node {
	return tabulate(c, tensor.Int64, func(int) int { return sizeOf(c.operand(0).node) })
}

func constantOfShape(c *call) *node {
	fill, shape := array.FromSlice([]float32{0}, 1), c.knownInts(0)
	if t := c.attribute("value", onnxpb.Attribute_TENSOR).GetT(); t != nil {
		fill = onnxfile.Decode(t)
	}
	fail.Check(array.CheckShape(shape))
	c.yielding(fill.Dtype)
	return ops.BroadcastTo(reshape(c.constant(fill)), shape)
}

func eyeLike(c *call) *node {
	_, shape := c.ranked(0, 2, 2)
	k, dt := c.int("k", 0), c.yielding(c.element("dtype", c.operand(0).declared))
	return tabulate(c, dt, func(i int) bool { return i%shape[1]-i/shape[1] == k }, shape...)
}

func rangeOf(c *call) *node {
	start, limit, step := c.knownFloat(0), c.knownFloat(1), c.knownFloat(2)
	dt := c.in(0).Dtype()
	count := max(math.Ceil((limit-start)/step), 0)
	if dt == tensor.Float32 {
		count = max(math.Ceil(float64(float32(limit-start)/float32(step))), 0)
	}
	if !(count <= maxTableLen) {
		fail.Shape.With("from %v to %v by %v is %v elements; the limit is %d", start, limit, step, count, maxTableLen)
	}
	if dtype.IsInteger(dt) {
		first, by := c.knownInt(0), c.knownInt(2)
		return tabulate(c, dt, func(i int) int { return first + i*by }, int(count))
	}
	return tabulate(c, dt, func(i int) float64 { return start + float64(i)*step }, int(count))
}

func oneHot(c *call) *node {
	index, depth, values := ops.Convert(c.in(0), tensor.Int64), c.knownInt(1), reshape(c.in(2), 2)
	axis := axisOf(c.int("axis", -1), array.Append(shapeOf(index), depth))
	classes := along(counting(c, depth), axis, index.Dims()+1)
	if c.Opset >= 11 {
		index = fromEnd(index, number(index, float64(depth)))
	}
	c.yielding(c.operand(2).declared)
	return ops.Where(equal(ops.Unsqueeze(index, axis), classes), ops.Select(values, 0, 1), ops.Select(values, 0, 0))
}
