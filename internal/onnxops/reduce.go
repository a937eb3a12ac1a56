package onnxops

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// reducer drops the given axes of x, of which there is at least one.
type reducer func(x *node, axes []int) *node

func sum(x *node, axes []int) *node  { return ops.Sum(x, axes, false) }
func mean(x *node, axes []int) *node { return ops.Sum(x, axes, true) }

// keeping gives the reduced axes back, with length 1.
func keeping(f reducer, x *node, axes []int) *node {
	kept, _ := ops.Reduced(shapeOf(x), axes)
	return reshape(f(x, axes), kept...)
}

func reduction(f reducer) translator {
	return one(func(c *call) *node {
		x, axes := c.in(0), c.list("axes", 1)
		if len(axes) == 0 && (c.flag("noop_with_empty_axes") || x.Dims() == 0) {
			return reshape(f(reshape(x, sizeOf(x), 1), []int{1}), shapeOf(x)...)
		}
		if len(axes) == 0 {
			axes = nil
		}
		axes = axesOf(axes, shapeOf(x))
		if c.int("keepdims", 1) != 0 {
			return keeping(f, x, axes)
		}
		return f(x, axes)
	}, anything, steering)
}

func floatReduction(f reducer) translator {
	return reduction(func(x *node, axes []int) *node { return inFloats(x, func(x *node) *node { return f(x, axes) }) })
}

// extreme gives the extreme of nothing the type's last value on the side of sign.
func extreme(f reducer, sign int) reducer {
	return func(x *node, axes []int) *node {
		if sizeOf(x) > 0 {
			return f(x, axes)
		}
		_, shape := ops.Reduced(shapeOf(x), axes)
		return expanded(graph.Constant(x.Graph(), endOf(x.Dtype(), sign)), shape)
	}
}

// endOf returns the largest value of a type if sign is 1, and the smallest if it is -1.
func endOf(dt tensor.Dtype, sign int) array.Array {
	var end array.Array
	switch signed := dtype.Is(dt, dtype.Signed); {
	case dtype.IsFloat(dt):
		end = array.FromSlice([]float64{math.Inf(sign)})
	case signed && sign > 0:
		end = array.FromSlice([]int64{math.MaxInt64 >> (64 - dt.Bits())})
	case signed:
		end = array.FromSlice([]int64{math.MinInt64 >> (64 - dt.Bits())})
	default:
		end = array.FromSlice([]int64{-int64(max(sign, 0))}) // -1 has all bits set
	}
	return fail.Must(end.Convert(dt))
}

func position(f reducer) translator {
	return one(func(c *call) *node {
		x, axes := c.in(0), []int{c.axis(0)}
		find := f
		if c.flag("select_last_index") {
			find = func(x *node, axes []int) *node {
				first := f(ops.Flip(x, axes), axes)
				return sub(number(first, float64(shapeOf(x)[axes[0]]-1)), first)
			}
		}
		if c.int("keepdims", 1) != 0 {
			return keeping(find, x, axes)
		}
		return find(x, axes)
	})
}

func cumulative(f func(x *node, axis int) *node, identity float64) translator {
	return one(func(c *call) *node {
		x := c.in(0)
		axis := axisOf(c.knownInt(1), shapeOf(x))
		reversed := func(x *node) *node {
			if c.flag("reverse") {
				return ops.Flip(x, []int{axis})
			}
			return x
		}
		if x = reversed(x); c.flag("exclusive") && sizeOf(x) > 0 {
			before, after := make([]int, x.Dims()), make([]int, x.Dims())
			before[axis], after[axis] = 1, -1
			x = padded(x, identity, before, after)
		}
		return reversed(f(x, axis))
	}, anything, steering)
}

func topK(c *call) []*node {
	k := c.int("k", 0)
	if c.Opset >= 10 {
		k = c.knownInt(1)
	}
	values, indices := ops.SortFirst(c.in(0), c.axis(-1), k, c.int("largest", 1) != 0)
	return []*node{values, indices}
}
