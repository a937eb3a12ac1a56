package onnxops

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

func slice(c *call) *node {
	x, starts, ends, axes := c.in(0), c.list("starts", 1), c.list("ends", 2), c.list("axes", 3)
	steps := ones(len(starts))
	if c.has(4) {
		steps = c.knownInts(4)
	}
	if axes == nil {
		axes = span(0, len(starts))
	}
	if n := len(starts); len(ends) != n || len(axes) != n || len(steps) != n || slices.Contains(steps, 0) {
		fail.Shape.With("starts %v, ends %v, axes %v and steps %v must be as many, and no step 0", starts, ends, axes, steps)
	}
	for i, axis := range axesOf(axes, shapeOf(x))[:len(starts)] {
		x = stepped(x, axis, starts[i], ends[i], steps[i])
	}
	return x
}

func stepped(x *node, axis, start, end, step int) *node {
	n := shapeOf(x)[axis]
	from, to := clamped(start, 0, n), clamped(end, 0, n)
	if step < 0 { // the same positions of the flipped axis
		from, to = n-1-min(from, n-1), n-1-clamped(end, -1, n)
		x, step = ops.Flip(x, []int{axis}), -max(step, -math.MaxInt)
	}
	if to = max(from, to); step == 1 {
		return sliced(x, axis, from, to)
	}
	return ops.SliceStep(x, axis, from, to, step)
}

func split(c *call) []*node {
	x, axis, lengths := c.in(0), c.axis(0), c.list("split", 1)
	if len(lengths) == 0 {
		left := shapeOf(x)[axis]
		each := ints.CeilDiv(left, max(len(c.Out), 1))
		for range c.Out {
			lengths, left = append(lengths, min(each, left)), max(left-each, 0)
		}
	}
	if len(lengths) != len(c.Out) {
		fail.Shape.With("there are %d lengths for %d results", len(lengths), len(c.Out))
	}
	ops.Split(x, axis, lengths...) // checks them; slices may be views, and only those that are read run
	parts, from := make([]*node, len(lengths)), 0
	for i, n := range lengths {
		parts[i], from = sliced(x, axis, from, from+n), from+n
	}
	return parts
}

func pad(c *call) *node {
	x, pads := c.in(0), c.list("pads", 1)
	shape := shapeOf(x)
	axes := axesOf(c.list("axes", 3), shape)
	if len(pads) != 2*len(axes) {
		fail.Shape.With("there are %d pads for %d axes, want 2 for each", len(pads), len(axes))
	}
	if !slices.ContainsFunc(pads, func(n int) bool { return n != 0 }) {
		return x
	}
	before, after := make([]int, len(shape)), make([]int, len(shape))
	for i, axis := range axes {
		before[axis], after[axis] = pads[i], pads[len(axes)+i]
	}
	mode := c.choice("mode", "constant", "reflect", "edge", "wrap")
	if mode == "constant" {
		return padWithValue(c, before, after)
	}
	how := map[string]kernel.Sampling{"reflect": kernel.Reflect, "edge": kernel.Replicate, "wrap": kernel.Circular}[mode]
	for _, axis := range axes {
		x = extended(c, x, how, axis, before[axis], after[axis])
	}
	return x
}

func padWithValue(c *call, before, after []int) *node {
	x := c.in(0)
	switch {
	case !c.has(2) || sizeOf(c.in(2)) == 0:
		return padded(x, c.float("value", 0), before, after)
	case c.operand(2).constant && (isFloat(x) || math.Abs(c.knownFloat(2)) < 1<<53):
		return padded(x, c.knownFloat(2), before, after)
	}
	inside := padded(ops.Full(x.Graph(), tensor.Bool, 1, shapeOf(x)), 0, before, after)
	return ops.Where(inside, padded(x, 0, before, after), reshape(c.in(2)))
}

// extended pads one axis with its own elements, after any cropping. The margins may be wider than the axis.
func extended(c *call, x *node, how kernel.Sampling, axis, before, after int) *node {
	checkTable(max(before, 0))
	checkTable(max(after, 0))
	x = sliced(x, axis, -min(before, 0), shapeOf(x)[axis]+min(after, 0))
	n, before, after := shapeOf(x)[axis], max(before, 0), max(after, 0)
	if before+after == 0 {
		return x
	}
	if n == 0 {
		fail.Shape.With("axis %d of shape %v is empty, so it has no edge", axis, shapeOf(x))
	}
	g := kernel.ResampleGeometry{Sampling: how, In: kernel.Spatial{n}, Shift: kernel.Spatial{before}}
	margin := func(first, length int) *node {
		return ops.IndexSelect(x, axis, tabulate(c, tensor.Int64, func(i int) int {
			at, _ := g.Source(0, first+i)
			return at
		}, length))
	}
	return ops.Concat(axis, margin(0, before), x, margin(before+n, after))
}

func centerCropPad(c *call) *node {
	x, lengths := c.in(0), c.knownInts(1)
	shape := shapeOf(x)
	axes := axesOf(c.ints("axes"), shape)
	fail.Check(array.CheckShape(lengths))
	if len(lengths) != len(axes) {
		fail.Shape.With("there are %d lengths for %d axes", len(lengths), len(axes))
	}
	before, after := make([]int, len(shape)), make([]int, len(shape))
	for i, axis := range axes {
		more := lengths[i] - shape[axis]
		before[axis], after[axis] = more/2, more-more/2
	}
	return padded(x, 0, before, after)
}

func trilu(c *call) *node {
	diagonal := 0
	if c.has(1) {
		diagonal = c.knownInt(1)
	}
	if c.int("upper", 1) != 0 {
		return fail.Must(op.Triu(c.in(0), diagonal))
	}
	return fail.Must(op.Tril(c.in(0), diagonal))
}
