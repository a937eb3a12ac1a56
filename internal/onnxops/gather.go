package onnxops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// fromEnd counts the negative ones among int64 positions from length.
func fromEnd(index, length *node) *node {
	return ops.Where(less(index, number(index, 0)), add(index, length), index)
}

// positions returns an operand as positions from 0. The lengths of their axes repeat along its last axis.
func positions(c *call, operand int, lengths ...int) *node {
	index := ops.Indices(c.in(operand))
	if c.isFolded(operand) {
		at := c.knownInts(operand)
		if !slices.ContainsFunc(at, func(i int) bool { return i < 0 }) {
			return ops.Indices(c.settled(c.operand(operand)))
		}
		return tabulate(c, tensor.Int64, func(i int) int {
			if n := lengths[i%len(lengths)]; -n <= at[i] && at[i] < 0 {
				return at[i] + n
			}
			return at[i]
		}, shapeOf(index)...)
	}
	var shape []int
	if len(lengths) > 1 {
		shape = []int{len(lengths)}
	}
	return fromEnd(ops.Convert(index, tensor.Int64), tabulate(c, tensor.Int64, func(i int) int { return lengths[i] }, shape...))
}

func gather(c *call) *node {
	x, axis := c.in(0), c.axis(0)
	if index := c.operand(1); index.constant && index.node.Dims() == 0 && dtype.IsInteger(index.declared) {
		return ops.Select(x, axis, c.knownInt(1))
	}
	return ops.IndexSelect(x, axis, positions(c, 1, shapeOf(x)[axis]))
}

func gatherElements(c *call) *node {
	x, axis := c.in(0), c.axis(0)
	return ops.Gather(x, axis, positions(c, 1, shapeOf(x)[axis]))
}

// tuples returns operand 1 as positions along the axes of operand 0 that follow the first `skipped`.
func tuples(c *call, skipped int) *node {
	shape := shapeOf(c.in(0))
	_, at := c.ranked(1, 1, anyRank)
	k := at[len(at)-1]
	if skipped < 0 || skipped >= len(at) || k < 1 || skipped+k > len(shape) || !slices.Equal(at[:skipped], shape[:skipped]) {
		fail.Shape.With("indices of shape %v do not suit data of shape %v with %d batch axes", at, shape, skipped)
	}
	return positions(c, 1, shape[skipped:skipped+k]...)
}

func gatherND(c *call) *node {
	x, batchAxes := c.in(0), c.int("batch_dims", 0)
	index := tuples(c, batchAxes)
	each := array.Append(shapeOf(index)[:index.Dims()-1], 1)
	var parts []*node
	for axis, n := range shapeOf(x)[:batchAxes] {
		parts = append(parts, expanded(along(counting(c, n), axis, len(each)), each))
	}
	return ops.GatherND(x, ops.Concat(-1, append(parts, index)...))
}

// scattered calls scatter with the reduction, and with operands 0 and 2 in a type that this takes.
func scattered(c *call, scatter func(x, updates *node, how kernel.Combine) *node) *node {
	how := map[string]kernel.Combine{"none": kernel.CombineNone, "add": kernel.CombineSum, "mul": kernel.CombineProd,
		"max": kernel.CombineMax, "min": kernel.CombineMin}[c.choice("reduction", "none", "add", "mul", "max", "min")]
	x, dt := c.in(0), c.in(0).Dtype()
	if how != kernel.CombineNone && !isFloat(x) && !dtype.IsIndex(dt) {
		dt = tensor.Int64
	}
	return ops.Convert(scatter(ops.Convert(x, dt), ops.Convert(c.in(2), dt), how), x.Dtype())
}

func scatterElements(c *call) *node {
	axis := c.axis(0)
	return scattered(c, func(x, updates *node, how kernel.Combine) *node {
		return ops.Scatter(x, axis, positions(c, 1, shapeOf(x)[axis]), updates, how)
	})
}

func scatterND(c *call) *node {
	return scattered(c, func(x, updates *node, how kernel.Combine) *node { return ops.ScatterND(x, tuples(c, 0), updates, how) })
}

func tensorScatter(c *call) *node {
	cache, axis := c.in(0), c.axis(-2)
	update, shape := c.ranked(1, cache.Dims(), cache.Dims())
	index := along(counting(c, shape[axis]), axis, len(shape))
	if c.has(2) {
		index = add(index, along(c.in(2), 0, len(shape)))
	}
	if c.choice("mode", "linear", "circular") == "circular" {
		index = fail.Must(op.Mod(index, number(index, float64(shapeOf(cache)[axis]))))
	}
	return ops.Scatter(cache, axis, expanded(index, shape), update, kernel.CombineNone)
}

func reverseSequence(c *call) *node {
	x, shape := c.ranked(0, 2, anyRank)
	axes := axesOf([]int{c.int("time_axis", 0), c.int("batch_axis", 1)}, shape)
	step, length := along(counting(c, shape[axes[0]]), axes[0], len(shape)), along(c.in(1), axes[1], len(shape))
	index := ops.Where(less(step, length), plus(sub(length, step), -1), step)
	return ops.Gather(x, axes[0], expanded(index, shape))
}
