package onnxops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

func reshapeTo(c *call) *node {
	x, shape := c.in(0), c.list("shape", 1)
	if shape == nil {
		fail.With("it has no shape")
	}
	for i, n := range shape {
		if n == 0 && !c.flag("allowzero") {
			shape[i] = shapeOf(x)[axisOf(i, shapeOf(x))]
		}
	}
	return reshape(x, shape...)
}

func flatten(c *call) *node {
	x := c.in(0)
	shape, axis := shapeOf(x), c.int("axis", 1)
	if axis != len(shape) {
		axis = axisOf(axis, shape)
	}
	return reshape(x, array.Product(shape[:axis]), array.Product(shape[axis:]))
}

func squeeze(c *call) *node {
	x, given := c.in(0), c.list("axes", 1)
	shape := shapeOf(x)
	axes := axesOf(given, shape)
	var kept []int
	for axis, n := range shape {
		switch named := slices.Contains(axes, axis); {
		case n == 1 && (named || len(given) == 0):
		case named && len(given) > 0:
			fail.Shape.With("axis %d of shape %v is not of length 1", axis, shape)
		default:
			kept = append(kept, n)
		}
	}
	return reshape(x, kept...)
}

func unsqueeze(c *call) *node {
	x, axes := c.in(0), c.list("axes", 1)
	if axes == nil {
		fail.With("it has no axes")
	}
	shape, rest := ones(x.Dims()+len(axes)), shapeOf(x)
	fail.Check(array.CheckShape(shape))
	axes = axesOf(axes, shape)
	for axis := range shape {
		if !slices.Contains(axes, axis) {
			shape[axis], rest = rest[0], rest[1:]
		}
	}
	return reshape(x, shape...)
}

func transpose(c *call) *node {
	x, axes := c.in(0), c.ints("perm")
	if axes == nil {
		axes = span(0, x.Dims())
		slices.Reverse(axes)
	}
	return permute(x, axes...)
}

func concat(c *call) *node {
	c.require("axis")
	parts := c.all()
	// PyTorch takes an empty vector beside arrays of any shape.
	filled := slices.DeleteFunc(slices.Clone(parts), func(x *node) bool { return slices.Equal(shapeOf(x), []int{0}) })
	if len(filled) > 0 {
		parts = filled
	}
	return ops.Concat(c.int("axis", 0), parts...)
}

func expand(c *call) *node {
	x, to := c.in(0), c.knownInts(1)
	fail.Check(array.CheckShape(to))
	return expanded(x, ops.BroadcastShape(shapeOf(x), to))
}

func expanded(x *node, shape []int) *node {
	if slices.Equal(shapeOf(x), shape) {
		return x
	}
	fail.Check(array.CheckShape(shape))
	return ops.Expand(x, shape)
}

func tile(c *call) *node {
	x, times := c.in(0), c.knownInts(1)
	if len(times) != x.Dims() {
		fail.Shape.With("there are %d repeats for shape %v, want one for each axis", len(times), shapeOf(x))
	}
	return ops.Repeat(x, times)
}

func depthToSpace(c *call) *node {
	x, s := c.ranked(0, 4, 4)
	b := c.count("blocksize")
	if c.choice("mode", "DCR", "CRD") == "CRD" {
		return ops.PixelShuffle(x, b)
	}
	blocks := reshape(x, s[0], b, b, s[1]/(b*b), s[2], s[3])
	return reshape(permute(blocks, 0, 3, 4, 1, 5, 2), s[0], s[1]/(b*b), s[2]*b, s[3]*b)
}

func spaceToDepth(c *call) *node {
	x, s := c.ranked(0, 4, 4)
	b := c.count("blocksize")
	blocks := reshape(x, s[0], s[1], s[2]/b, b, s[3]/b, b)
	return reshape(permute(blocks, 0, 3, 5, 1, 2, 4), s[0], s[1]*b*b, s[2]/b, s[3]/b)
}
