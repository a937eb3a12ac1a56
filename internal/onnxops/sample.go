package onnxops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

func gridSample(c *call) *node {
	how := map[string]op.Interpolation{
		"linear": op.Bilinear, "bilinear": op.Bilinear, "nearest": op.Nearest, "cubic": op.Bicubic, "bicubic": op.Bicubic,
	}[c.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")]
	outside := map[string]op.Padding{
		"zeros": op.PadZeros, "border": op.PadReplicate, "reflection": op.PadReflect,
	}[c.choice("padding_mode", "zeros", "border", "reflection")]
	return fail.Must(op.GridSample(c.in(0), c.in(1), how, outside, c.flag("align_corners")))
}

// affineGrid maps the coordinates of each pixel, the last axis first and then a 1.
func affineGrid(c *call) *node {
	theta, shape := c.ranked(0, 3, 3)
	rank, target := shape[1], c.knownInts(1)
	if len(target) != rank+2 {
		fail.Shape.With("theta has shape %v, but the size is %v", shape, target)
	}
	sides, corners := target[2:], c.flag("align_corners")
	checkTable(sides...)
	points := tabulate(c, theta.Dtype(), func(i int) float64 {
		axis := rank - 1 - i%(rank+1)
		if axis < 0 {
			return 1
		}
		at, n := float64(positionOf(i/(rank+1), sides)[axis]), float64(sides[axis])
		if corners {
			return 2*at/max(n-1, 1) - 1
		}
		return (2*at+1)/n - 1
	}, array.Product(sides), rank+1)
	return reshape(ops.MatMul(points, permute(theta, 0, 2, 1)), slices.Concat(shape[:1], sides, []int{rank})...)
}

// deformConv samples the input at each tap's own position, and multiplies those columns by the weight.
func deformConv(c *call) *node {
	x, shape := c.ranked(0, 4, 5)
	weight, filters := c.ranked(1, len(shape), len(shape))
	sides, rank := spatialAxes(x), len(shape)-2
	w := fail.Must(sliding(c, spatialAxes(weight)).Over(sides))
	fail.Check(array.CheckShape(w.Out[:]))
	batch, taps, outs, skipped := shape[0], w.Kernel.Volume(), w.Out.Volume(), len(w.In)-rank
	groups, sets := c.int("group", 1), c.int("offset_group", 1)
	if min(groups, sets) < 1 || max(groups, sets) > shape[1] {
		fail.Shape.With("group is %d and offset_group %d, want from 1 to the %d channels", groups, sets, shape[1])
	}
	regular := tabulate(c, x.Dtype(), func(i int) int {
		at := positionOf(i, []int{taps, rank, outs})
		a := skipped + at[1]
		return w.Position(a, positionOf(at[2], w.Out[:])[a], positionOf(at[0], w.Kernel[:])[a])
	}, taps, rank, outs)
	pixel := tabulate(c, x.Dtype(), func(a int) float64 { return 2 / float64(sides[a]) }, rank, 1)
	grid := plus(mul(plus(add(reshape(c.in(2), batch*sets, taps, rank, outs), regular), 0.5), pixel), -1)
	grid = ops.Flip(permute(grid, 0, 1, 3, 2), []int{3}) // a point gives the last axis first
	grid = reshape(grid, slices.Concat([]int{batch * sets}, ones(rank-1), []int{taps * outs, rank})...)
	images := reshape(x, array.Append([]int{batch * sets, shape[1] / sets}, sides...)...)
	columns := fail.Must(op.GridSample(images, grid, op.Bilinear, op.PadZeros, false))
	if columns = reshape(columns, batch*sets, shape[1]/sets, taps*outs); c.has(4) {
		columns = mul(columns, reshape(c.in(4), batch*sets, 1, taps*outs))
	}
	y := ops.MatMul(reshape(weight, groups, -1, filters[1]*taps), reshape(columns, batch, groups, filters[1]*taps, outs))
	return plusChannels(reshape(y, array.Append([]int{batch, filters[0]}, w.Out[skipped:]...)...), c.optional(3))
}
