package onnxexport

import (
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func resample(c *call, op ops.ResampleOp) value {
	x, in, out, shifts := c.arg(0), c.spatial(op.In), c.spatial(op.Out), c.spatial(op.Shift)
	switch op.Sampling {
	case kernel.Linear, kernel.Corners:
		rule := []string{"half_pixel", "align_corners"}[flag(op.Sampling == kernel.Corners)]
		return c.with(attributes{"mode": "linear", "coordinate_transformation_mode": rule}, "Resize",
			x, 0, 0, c.ints(c.result().Shape...))
	case kernel.Reflect, kernel.Replicate:
		after := make([]int, len(in))
		for a := range after {
			after[a] = out[a] - in[a] - shifts[a]
		}
		mode, kept := []string{"edge", "reflect"}[flag(op.Sampling == kernel.Reflect)], []int{0, 0}
		return c.with(attributes{"mode": mode}, "Pad", x, c.ints(slices.Concat(kept, shifts, kept, after)...))
	}
	for a := range in {
		switch op.Sampling {
		case kernel.Reverse:
			x = c.flip(x, 2+a)
		case kernel.Circular:
			at := c.op("Mod", c.op("Sub", c.counting(c.whole(out[a])), c.whole(shifts[a])), c.whole(in[a]))
			x = c.idleIf(in[a] == out[a] && shifts[a] == 0, c.gather(x, 2+a, at))
		default: // Resize finds the nearest in floats, which may round to a neighbour
			at := c.op("Div", c.op("Mul", c.counting(c.whole(out[a])), c.whole(in[a])), c.whole(out[a]))
			x = c.idleIf(in[a] == out[a], c.gather(x, 2+a, at))
		}
	}
	return x
}

func gridSample(c *call, op interface{ Sampler() (kernel.Sampler, bool) }) value {
	s, plain := op.Sampler()
	if !plain {
		fail.With("it cannot be exported: it is part of a gradient")
	}
	return c.with(attributes{
		"mode": map[kernel.Interpolation]string{
			kernel.TwoTaps: "linear", kernel.NearestTap: "nearest", kernel.FourTaps: "cubic"}[s.How],
		"padding_mode": map[kernel.Outside]string{
			kernel.OutsideZeros: "zeros", kernel.OutsideReflect: "reflection", kernel.OutsideBorder: "border"}[s.Outside],
		"align_corners": flag(s.AlignCorners),
	}, "GridSample", c.arg(0), c.arg(1))
}
