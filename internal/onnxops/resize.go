package onnxops

import (
	"cmp"
	"math"
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// stretch is the resizing of one axis.
type stretch struct {
	axis, in, out int
	scale         float64
	width         float64 // the length whose corners are aligned with the input's
	from, to      float64 // the part that is cropped, from 0 to 1
}

// resizer is the attributes of Resize, or of Upsample.
type resizer struct {
	*call
	mode, coordinates, rounding string
}

func resize(c *call) *node {
	r := resizer{c, c.choice("mode", "nearest", "linear", "cubic", "bilinear"), "asymmetric", "old"}
	if r.mode == "bilinear" {
		r.mode = "linear"
	}
	if c.Opset >= 11 {
		r.coordinates = c.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
			"align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
		r.rounding = c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
	}
	stretches := slices.DeleteFunc(r.stretches(), func(s stretch) bool {
		return s.in == s.out && s.scale == 1 && s.from == 0 && s.to == 1
	})
	all := func(x *node) *node {
		if g, ok := r.asKernel(x, stretches); ok {
			return graph.Apply(ops.ResampleOp{ResampleGeometry: g}, x)
		}
		for _, s := range slices.Backward(stretches) {
			x = r.interpolate(x, s)
		}
		return r.extrapolate(x, stretches)
	}
	if r.mode == "nearest" {
		return all(c.in(0))
	}
	return inFloats(c.in(0), all)
}

func (r resizer) stretches() []stretch {
	shape := shapeOf(r.in(0))
	axes := axesOf(r.ints("axes"), shape)
	scales, sizes := r.floats("scales"), []int(nil)
	switch {
	case r.Opset < 11 && r.has(1):
		scales = r.knownFloats(1)
	case r.has(3) && sizeOf(r.in(3)) > 0:
		sizes = r.knownInts(3)
	case r.has(2):
		scales = r.knownFloats(2)
	}
	if len(scales)+len(sizes) != len(axes) || len(scales) > 0 && len(sizes) > 0 {
		fail.Shape.With("there are %d scales and %d sizes for %d axes", len(scales), len(sizes), len(axes))
	}
	all := make([]stretch, len(axes))
	for i, axis := range axes {
		s := stretch{axis: axis, in: shape[axis], scale: 1, to: 1}
		switch {
		case sizes == nil:
			s.scale, s.out = scales[i], int(min(float32(scales[i])*float32(s.in), 2*maxTableLen))
		case s.in > 0 || sizes[i] != 0:
			s.scale, s.out = float64(sizes[i])/float64(s.in), sizes[i]
		}
		if !(s.scale > 0) || math.IsInf(s.scale, 0) {
			fail.Shape.With("axis %d of shape %v cannot be resized by %v", axis, shape, s.scale)
		}
		checkTable(s.out)
		all[i] = s
	}
	if sizes != nil {
		r.keepAspect(all)
	}
	if r.coordinates == "tf_crop_and_resize" {
		r.crop(all)
	}
	r.setWidths(all)
	return all
}

// setWidths settles what a scale means that gives a fractional length. PyTorch and ONNX Runtime take the whole
// length, and copy an array whose shape stays. ONNX's own cases, whose scales are inputs, keep the fraction.
func (r resizer) setWidths(all []stretch) {
	fed := r.has(2) && sizeOf(r.in(2)) > 0 && !r.operand(2).constant
	stays := !slices.ContainsFunc(all, func(s stretch) bool { return s.in != s.out })
	for i, s := range all {
		all[i].width = float64(s.out)
		if fed {
			all[i].width = s.scale * float64(s.in)
		} else if stays {
			all[i].scale = 1
		}
	}
}

func (r resizer) keepAspect(all []stretch) {
	byScale := func(a, b stretch) int { return cmp.Compare(a.scale, b.scale) }
	var scale float64
	switch r.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller") {
	case "not_larger":
		scale = slices.MinFunc(all, byScale).scale
	case "not_smaller":
		scale = slices.MaxFunc(all, byScale).scale
	default:
		return
	}
	for i, s := range all {
		all[i].scale, all[i].out = scale, int(scale*float64(s.in)+0.5)
	}
}

func (r resizer) crop(all []stretch) {
	region := r.knownFloats(1)
	if len(region) != 2*len(all) {
		fail.Shape.With("the region has %d numbers for %d axes, want 2 for each", len(region), len(all))
	}
	for i := range all {
		all[i].from, all[i].to = region[i], region[len(all)+i]
	}
}

// source returns where output o lies in the input.
func (r resizer) source(s stretch, o int) float64 {
	at, last := float64(o), float64(s.in-1)
	switch r.coordinates {
	case "asymmetric":
		return at / s.scale
	case "tf_half_pixel_for_nn":
		return (at + 0.5) / s.scale
	case "half_pixel_symmetric":
		return (float64(s.in)-float64(s.out)/s.scale)/2 + (at+0.5)/s.scale - 0.5
	case "align_corners":
		if s.out == 1 {
			return 0
		}
		return at * last / (s.width - 1)
	case "tf_crop_and_resize":
		if s.out == 1 {
			return (s.from + s.to) / 2 * last
		}
		return s.from*last + at*(s.to-s.from)*last/(s.width-1)
	case "pytorch_half_pixel":
		if s.out == 1 {
			return 0
		}
	}
	return (at+0.5)/s.scale - 0.5
}

// nearest rounds in float32, which hides the error of a scale such as 1/3.
func (r resizer) nearest(s stretch, o int) float64 {
	switch at := float64(float32(r.source(s, o))); {
	case r.rounding == "round_prefer_floor":
		return math.Ceil(at - 0.5)
	case r.rounding == "round_prefer_ceil":
		return math.Floor(at + 0.5)
	case r.rounding == "ceil" || r.rounding == "old" && s.scale < 1:
		return math.Ceil(at)
	default:
		return math.Floor(at)
	}
}

func (s stretch) inside(at float64) float64 {
	if !(at > 0) {
		return 0
	}
	return min(at, float64(s.in-1))
}

func (r resizer) smooths(s stretch) bool { return r.flag("antialias") && s.scale < 1 }
