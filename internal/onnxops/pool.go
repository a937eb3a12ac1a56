package onnxops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func poolGeometry(c *call, x *node) kernel.PoolGeometry {
	c.require("kernel_shape")
	w := fail.Must(slidingOver(c, x, c.ints("kernel_shape")).Over(spatialAxes(x)))
	return kernel.PoolGeometry{Window: w, Planes: shapeOf(x)[0] * shapeOf(x)[1]}
}

func averagePool(c *call) *node {
	return inFloats(c.in(0), func(x *node) *node {
		return graph.Apply(ops.AvgPoolOp{PoolGeometry: poolGeometry(c, x), CountPad: c.flag("count_include_pad")}, x)
	})
}

func order(c *call) float64 { return float64(c.int("p", 2)) }

func lpPool(c *call) *node {
	x := c.in(0)
	g := poolGeometry(c, x)
	for a := range g.PadEnd { // so that a window that overhangs the padding has as many taps as the others
		g.PadEnd[a] += g.Stride[a]
	}
	means := graph.Apply(ops.AvgPoolOp{PoolGeometry: g, CountPad: true}, ops.Pow(apply(kernel.Abs, x), order(c)))
	return ops.Pow(ops.Scale(means, float64(g.Kernel.Volume())), 1/order(c))
}

func globalPool(f func(c *call, x *node, axes []int) *node) translator {
	return one(func(c *call) *node {
		x, shape := c.ranked(0, 3, anyRank)
		return keeping(func(x *node, axes []int) *node { return f(c, x, axes) }, x, span(2, len(shape)))
	})
}

// maxPool counts the winners' positions through the whole array.
func maxPool(c *call) []*node {
	g := poolGeometry(c, c.in(0))
	var winners *node
	y := inFloats(c.in(0), func(x *node) *node {
		out := graph.ApplyAll(ops.MaxPoolOp{PoolGeometry: g}, x)
		winners = out[1]
		return out[0]
	})
	if !c.wants(1) {
		return []*node{y}
	}
	plane := g.In.Volume()
	if c.flag("storage_order") {
		winners = ops.IndexSelect(tabulate(c, tensor.Int64, func(i int) int {
			at := positionOf(i, g.In[:])
			return at[0] + g.In[0]*(at[1]+g.In[1]*at[2])
		}, plane), 0, winners)
	}
	starts := array.Append(shapeOf(y)[:2], ones(y.Dims()-2)...)
	return []*node{y, add(winners, tabulate(c, tensor.Int64, func(i int) int { return i * plane }, starts...))}
}

// maxUnpool counts the positions through output_shape, as MaxPool did. ONNX's own case, in which that is an input,
// counts them through the shape that the windows cover, and pads the result.
func maxUnpool(c *call) *node {
	c.require("kernel_shape")
	x := c.in(0)
	in := spatialAxes(x)
	w := fail.Must(sliding(c, c.ints("kernel_shape")).Onto(in, make([]int, len(in))))
	shape := array.Append(shapeOf(x)[:2], w.In[len(w.In)-len(in):]...)
	whole := shape
	if c.has(2) {
		if whole = c.knownInts(2); len(whole) != len(shape) {
			fail.Shape.With("output_shape is %v, but the input has shape %v", whole, shapeOf(x))
		}
		if c.operand(2).constant {
			shape = whole
		}
	}
	fail.Check(array.CheckShape(shape))
	zeros := ops.Full(x.Graph(), x.Dtype(), 0, []int{array.Product(shape)})
	y := reshape(ops.Scatter(zeros, 0, reshape(c.in(1), -1), reshape(x, -1), kernel.CombineNone), shape...)
	if slices.Equal(shape, whole) {
		return y
	}
	more := make([]int, len(shape))
	for axis, n := range shape {
		more[axis] = whole[axis] - n
	}
	return padded(y, 0, make([]int, len(shape)), more)
}
