package onnxops

import (
	"cmp"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// asKernel finds the sampling of our own kernel that reads what the stretches do, if there is one.
func (r resizer) asKernel(x *node, stretches []stretch) (g kernel.ResampleGeometry, ok bool) {
	shape := shapeOf(x)
	if len(shape) < 3 || len(shape) > 5 || !isFloat(x) || sizeOf(x) == 0 || r.mode == "cubic" ||
		r.coordinates == "tf_crop_and_resize" {
		return g, false
	}
	g.Planes, g.In = shape[0]*shape[1], kernel.SpatialOf(1, shape[2:])
	g.Out = g.In
	spatial := func(s stretch) int { return s.axis + len(g.In) - len(shape) }
	for _, s := range stretches {
		if s.axis < 2 || s.out == 0 || r.smooths(s) {
			return g, false
		}
		g.Out[spatial(s)] = s.out
	}
	samplings, want := []kernel.Sampling{kernel.Linear, kernel.Corners}, r.source
	if r.mode == "nearest" {
		samplings, want = []kernel.Sampling{kernel.Nearest}, r.nearest
	}
	differs := func(s stretch) bool {
		for o := range s.out {
			if at, next := g.Source(spatial(s), o); math.Abs(float64(at)+next-s.inside(want(s, o))) > 1e-6 {
				return true
			}
		}
		return false
	}
	for _, g.Sampling = range samplings {
		if !slices.ContainsFunc(stretches, differs) {
			return g, true
		}
	}
	return g, false
}

// interpolate resizes one axis: each output is a weighted sum of the inputs around it.
func (r resizer) interpolate(x *node, s stretch) *node {
	if r.mode == "nearest" {
		at := tabulate(r.call, tensor.Int64, func(o int) float64 { return s.inside(r.nearest(s, o)) }, s.out)
		return ops.IndexSelect(x, s.axis, at)
	}
	filter, reach := r.filter()
	narrowing := 1.0
	if r.smooths(s) {
		narrowing = s.scale
	}
	half := int(math.Ceil(min(reach/narrowing, maxTableLen)))
	taps := 2 * half
	checkTable(s.out, taps)
	at, weights, excludes := make([]float64, s.out*taps), make([]float64, s.out*taps), r.flag("exclude_outside")
	totals := make([]float64, s.out)
	for i := range at {
		centre := r.source(s, i/taps)
		tap := math.Floor(centre) + float64(i%taps-half+1)
		if at[i] = s.inside(tap); at[i] == tap || !excludes {
			weights[i] = filter(math.Abs(tap-centre) * narrowing)
		}
		totals[i/taps] += weights[i]
	}
	read := ops.IndexSelect(x, s.axis, tabulate(r.call, tensor.Int64, func(i int) float64 { return at[i] }, s.out, taps))
	shares := tabulate(r.call, x.Dtype(), func(i int) float64 { return weights[i] / cmp.Or(totals[i/taps], 1) },
		array.Append([]int{s.out, taps}, ones(x.Dims()-1-s.axis)...)...)
	return sum(mul(read, shares), []int{s.axis + 1})
}

// filter returns the weight of an input at some distance, and the distance from which that is 0.
func (r resizer) filter() (weight func(distance float64) float64, reach float64) {
	if r.mode == "linear" {
		return func(d float64) float64 { return max(1-d, 0) }, 1
	}
	a := r.float("cubic_coeff_a", -0.75)
	return func(d float64) float64 {
		switch {
		case d <= 1:
			return ((a+2)*d-(a+3))*d*d + 1
		case d < 2:
			return a * (d - 1) * (d - 2) * (d - 2)
		}
		return 0
	}, 2
}

// extrapolate fills the outputs that a crop takes from outside the input.
func (r resizer) extrapolate(x *node, stretches []stretch) *node {
	if r.coordinates != "tf_crop_and_resize" {
		return x
	}
	for _, s := range stretches {
		inside := tabulate(r.call, tensor.Bool, func(o int) bool { return s.inside(r.source(s, o)) == r.source(s, o) }, s.out)
		x = ops.Where(along(inside, s.axis, x.Dims()), x, number(x, r.float("extrapolation_value", 0)))
	}
	return x
}
