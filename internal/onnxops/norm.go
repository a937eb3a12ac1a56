package onnxops

import (
	"slices"

	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func epsilon(c *call) float64 { return c.float("epsilon", 1e-5) }

// moments keeps the axes, with length 1.
func moments(x *node, axes []int) (centre, variance *node) {
	centre = keeping(mean, x, axes)
	return centre, keeping(mean, ops.Pow(sub(x, centre), 2), axes)
}

// batchNorm keeps to the mode of the file, so fine-tuning leaves the statistics as they are.
func batchNorm(c *call) []*node {
	x, shape := c.ranked(0, 2, anyRank)
	like := func(i int) *node { return ops.Convert(c.in(i), x.Dtype()) }
	if c.Opset < 9 && c.int("spatial", 1) == 0 { // each position has its own statistics
		flat := func(i int) *node { return reshape(like(i), -1) }
		rows := reshape(x, shape[0], array.Product(shape[1:]))
		return []*node{reshape(ops.BatchNormWith(rows, flat(3), flat(4), flat(1), flat(2), epsilon(c)), shape...)}
	}
	if !c.flag("training_mode") && !c.wants(1) {
		return []*node{ops.BatchNormWith(x, like(3), like(4), like(1), like(2), epsilon(c))}
	}
	y, _ := ops.BatchNorm(x, like(1), like(2), epsilon(c), ops.Running{}, 0)
	centre, variance := moments(x, slices.Delete(span(0, len(shape)), 1, 2))
	momentum := c.float("momentum", 0.9)
	moved := func(old, now *node) *node {
		return add(ops.Scale(old, momentum), ops.Scale(reshape(now, -1), 1-momentum))
	}
	return []*node{y, moved(like(3), centre), moved(like(4), variance)}
}

func instanceNorm(c *call) *node {
	x, shape := c.ranked(0, 2, anyRank)
	return ops.GroupNorm(x, shape[1], c.in(1), c.in(2), epsilon(c))
}

// groupNorm has a scale for each group before opset 21, and then for each channel.
func groupNorm(c *call) *node {
	x, shape := c.ranked(0, 2, anyRank)
	groups := c.count("num_groups")
	perChannel := func(v *node) *node {
		if c.Opset < 21 && sizeOf(v) == groups {
			return ops.RepeatInterleave(v, 0, shape[1]/groups)
		}
		return v
	}
	return ops.GroupNorm(x, groups, perChannel(c.in(1)), perChannel(c.in(2)), epsilon(c))
}

func rowNorm(c *call, rms bool) *node {
	x, weight, bias := c.in(0), c.in(1), c.optional(2)
	row := shapeOf(x)[c.axis(-1):]
	if slices.Equal(shapeOf(weight), row) && (bias == nil || slices.Equal(shapeOf(bias), row)) {
		return ops.RowNorm(x, row, weight, bias, epsilon(c), rms)
	}
	return plusAny(mul(ops.RowNorm(x, row, nil, nil, epsilon(c), rms), weight), bias)
}

func layerNorm(c *call) []*node {
	y := rowNorm(c, false)
	if len(c.Out) < 2 {
		return []*node{y}
	}
	centre, variance := moments(c.in(0), span(c.axis(-1), y.Dims()))
	return []*node{y, centre, apply(kernel.Rsqrt, plus(variance, epsilon(c)))}
}

func lpNorm(c *call) *node {
	x := c.in(0)
	norm := keeping(func(x *node, axes []int) *node { return ops.Norm(x, order(c), axes) }, x, []int{c.axis(-1)})
	return div(x, ops.Where(norm, norm, number(x, 1)))
}

func meanVarianceNorm(c *call) *node {
	x, axes := c.in(0), c.ints("axes")
	if axes == nil {
		axes = []int{0, 2, 3}
	}
	centre, variance := moments(x, axes)
	return div(sub(x, centre), plus(apply(kernel.Sqrt, variance), 1e-9))
}

// localResponseNorm pools the squares along the channels.
func localResponseNorm(c *call) *node {
	x, shape := c.ranked(0, 3, anyRank)
	n := c.count("size")
	before, after := share(n-1, true)
	pool := conv.AvgPool([]int{n, 1}, conv.Stride(1), conv.PaddingSides([]int{before, 0}, []int{after, 0}))
	squares := reshape(mul(x, x), shape[0], 1, shape[1], array.Product(shape[2:]))
	means := reshape(fail.Must(pool.Apply(squares)), shape...)
	return mul(x, ops.Pow(plus(ops.Scale(means, c.float("alpha", 1e-4)), c.float("bias", 1)), -c.float("beta", 0.75)))
}
