package onnxops

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/ops"
	eightbit "github.com/nn/nn/internal/quantise"
)

// Quantised ops compute in floats, in which their sums are exact, but for the products that integerSums takes.

// spread lays a scale or a zero point over x: one for all, for each position of an axis, or for each block of it.
func spread(c *call, operand int, x *node, dt tensor.Dtype) *node {
	v := c.asFloats(operand, dt)
	switch {
	case sizeOf(v) == 1:
		return reshape(v)
	case c.int("block_size", 0) > 0:
		axis := c.axis(1)
		return ops.Slice(ops.RepeatInterleave(v, axis, c.count("block_size")), axis, 0, shapeOf(x)[axis])
	}
	return along(v, c.axis(1), x.Dims())
}

// saturated rounds x, moves it by the zero point unless that is nil, and limits it to an integer type.
func (c *call) saturated(x, zero *node, dt tensor.Dtype) *node {
	if !dtype.IsInteger(dt) || dt.Size() > 2 {
		fail.Type.With("it quantises to %v, want integers of 8 or 16 bits", dt)
	}
	low, high := fail.Must(endOf(dt, -1).Floats())[0], fail.Must(endOf(dt, 1).Floats())[0]
	var floats *node
	if c.takesBytes() && dt.Size() == 1 && x.Dtype() == tensor.Float32 {
		floats = c.bytes.Saturated(x, zero, low)
	}
	if floats == nil {
		floats = apply(kernel.Clamp, plusAny(apply(kernel.Round, x), zero), low, high)
	}
	integers := ops.Convert(floats, dt)
	c.saturatedFrom[integers] = floats
	return integers
}

// asFloats converts an operand. A result of saturated was floats already.
func (c *call) asFloats(operand int, dt tensor.Dtype) *node {
	x := c.in(operand)
	return ops.Convert(cmp.Or(c.saturatedFrom[x], x), dt)
}

func quantise(c *call) *node {
	x := ops.Convert(c.in(0), c.in(1).Dtype())
	dt := c.element("output_dtype", tensor.Uint8)
	var zero *node
	if c.has(2) {
		zero, dt = spread(c, 2, x, x.Dtype()), c.in(2).Dtype()
	}
	return c.saturated(div(x, spread(c, 1, x, x.Dtype())), zero, dt)
}

func dequantise(c *call) *node {
	dt := c.yielding(c.element("output_dtype", c.operand(1).declared))
	x := c.asFloats(0, dt)
	if c.has(2) {
		x = sub(x, spread(c, 2, x, dt))
	}
	return mul(x, spread(c, 1, x, dt))
}

func quantiseByRange(c *call) []*node {
	x := c.in(0)
	if c.takesBytes() && x.Dtype() == tensor.Float32 && sizeOf(x) > 0 {
		y, scale, zero := eightbit.ByRange(x)
		return []*node{y, scale, c.saturated(zero, nil, tensor.Uint8)}
	}
	low, high := minimum(ops.Min(x, nil), number(x, 0)), maximum(ops.Max(x, nil), number(x, 0))
	width := sub(high, low)
	scale := ops.Where(width, div(width, number(x, math.MaxUint8)), number(x, 1))
	zero := c.saturated(div(ops.Scale(low, -1), scale), nil, tensor.Uint8)
	return []*node{c.saturated(div(x, scale), c.saturatedFrom[zero], tensor.Uint8), scale, zero}
}

// perPosition lays an operand along an axis, counted from the end, unless it has one element or several axes.
func perPosition(c *call, operand, fromLast int, dt tensor.Dtype) *node {
	v := c.asFloats(operand, dt)
	switch {
	case sizeOf(v) == 1:
		return reshape(v)
	case v.Dims() == 1:
		return along(v, 0, 1+fromLast)
	}
	return v
}

// centred returns an operand less its zero point, as floats.
func centred(c *call, operand, zero, fromLast int, dt tensor.Dtype) *node {
	type key struct {
		x, zero  *node
		fromLast int
		dt       tensor.Dtype
	}
	build := func() *node {
		if c.has(zero) {
			return sub(c.asFloats(operand, dt), perPosition(c, zero, fromLast, dt))
		}
		return c.asFloats(operand, dt)
	}
	return c.scope.Shared(key{c.in(operand), c.optional(zero), fromLast, dt}, func() *node {
		return c.derived(strconv.Itoa(operand), build, operand, zero)
	})
}

// accumulated returns the int32 result of a product. It stays float32, which is twice as fast as float64
// but rounds sums past 2²⁴, if all its readers would round it so.
func accumulated(c *call, m multiplier, inFloats func(dt tensor.Dtype) *node) *node {
	keepsIntegers := func(reader *onnxfile.Node) bool {
		return reader.Op != "Cast" || reader.Attribute("to").GetI() != int64(onnxpb.Element_FLOAT)
	}
	if !c.wants(0) || len(c.Out[0].Readers) == 0 || slices.ContainsFunc(c.Out[0].Readers, keepsIntegers) {
		if sums := c.integerSums(m, quantised{c, 0, 2}, quantised{c, 1, 3}, tensor.Int32); sums != nil {
			return sums
		}
		return ops.Convert(inFloats(tensor.Float64), tensor.Int32)
	}
	c.yields = tensor.Int32
	if sums := c.integerSums(m, quantised{c, 0, 2}, quantised{c, 1, 3}, tensor.Float32); sums != nil {
		return sums
	}
	return inFloats(c.working(tensor.Float32))
}

func matMulInteger(c *call) *node {
	return accumulated(c, matrixProduct, func(dt tensor.Dtype) *node {
		return ops.MatMul(centred(c, 0, 2, 1, dt), centred(c, 1, 3, 0, dt))
	})
}

func convInteger(c *call) *node {
	filters := len(spatialAxes(c.in(1))) + 1
	return accumulated(c, c.convolver(), func(dt tensor.Dtype) *node {
		return convolve(c, centred(c, 0, 2, 0, dt), centred(c, 1, 3, filters, dt), nil)
	})
}

// requantised scales the sums of QLinearMatMul or QLinearConv. The axes of the scales are counted from the end.
func requantised(c *call, sums *node, first, second int) *node {
	dt := sums.Dtype()
	scale := div(mul(perPosition(c, 1, first, dt), perPosition(c, 4, second, dt)), perPosition(c, 6, first, dt))
	return c.saturated(mul(sums, scale), perPosition(c, 7, first, dt), c.in(7).Dtype())
}

func quantisedMatMul(c *call) *node {
	dt := c.working(tensor.Float32)
	sums := c.integerSums(matrixProduct, quantised{c, 0, 2}, quantised{c, 3, 5}, dt)
	if sums == nil {
		sums = ops.MatMul(centred(c, 0, 2, 1, dt), centred(c, 3, 5, 0, dt))
	}
	return requantised(c, sums, 1, 0)
}

func quantisedConv(c *call) *node {
	dt, rank, bias := c.working(tensor.Float32), len(spatialAxes(c.in(3))), c.optional(8)
	if sums := c.integerSums(c.convolver(), quantised{c, 0, 2}, quantised{c, 3, 5}, tensor.Int32); sums != nil {
		return requantised(c, ops.Convert(plusChannels(sums, bias), dt), 0, rank)
	}
	if bias != nil {
		bias = ops.Convert(bias, dt)
	}
	return requantised(c, convolve(c, centred(c, 0, 2, 0, dt), centred(c, 3, 5, rank+1, dt), bias), 0, rank)
}
