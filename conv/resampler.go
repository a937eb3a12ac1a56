package conv

import (
	"math"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Resampler is pooling or upsampling: a layer without parameters that maps each channel of
// [batch, channels, size...] to a new size. A channel has fewer than 2³¹ elements, before and after.
type Resampler struct {
	name   string
	define func(x array.Spec) graph.Op
}

// Params implements nn.Layer.
func (*Resampler) Params() []nn.NamedParam { return []nn.NamedParam{} }

// Forward implements nn.Layer.
func (r *Resampler) Forward(_ *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(r.define != nil, "conv.MaxPool2D or the like")
	graph.Require(x)
	return graph.Apply(r.define(graph.SpecOf(x)), x), nil
}

// Apply adds the layer's op to any graph.
func (r *Resampler) Apply(x *nn.Node) (_ *nn.Node, err error) {
	defer fail.GuardOp(r.name, &err)
	return r.Forward(nil, x)
}

// Eval is [Resampler.Apply] on a value, with dst as in [Eval].
func (r *Resampler) Eval(dst, x nn.Value) (_ nn.Value, err error) {
	defer fail.Guard(r.name, &err)
	fail.UnlessMade(r.define != nil, "conv.MaxPool2D or the like")
	in := dense("x", x)
	return graph.EvalValue(r.define(in.Spec), dst, in), nil
}

// String names the layer in errors and summaries: "MaxPool 2x2".
func (r *Resampler) String() string { return r.name }

// Interpolation is how upsampling finds the values between those of its input.
type Interpolation int

const (
	// Nearest gives output o the input ⌊o·size/size'⌋.
	Nearest Interpolation = iota
	// Linear is linear, bilinear or trilinear, with the outer edges of input and output aligned.
	Linear
	// LinearCorners aligns the centres of their corner elements, as PyTorch's align_corners does.
	LinearCorners
)

var interpolationSampling = map[Interpolation]kernel.Sampling{Nearest: kernel.Nearest, Linear: kernel.Linear, LinearCorners: kernel.Corners}

// Upsample multiplies the length of each spatial axis by a factor: one for all, or one for each.
func Upsample(how Interpolation, factors ...int) *Resampler {
	factors = slices.Clone(factors)
	return &Resampler{"Upsample " + sizeName(factors), func(x array.Spec) graph.Op {
		size := sizeFor("factor", factors, x)
		for a, n := range x.Shape[2:] {
			size[a] *= n
		}
		return interpolateOp(x, how, size)
	}}
}

// Resize interpolates to the given size, larger or smaller: one length for all spatial axes, or one for each.
func Resize(how Interpolation, size ...int) *Resampler {
	size = slices.Clone(size)
	return &Resampler{"Resize " + sizeName(size), func(x array.Spec) graph.Op {
		return interpolateOp(x, how, sizeFor("size", size, x))
	}}
}

// sizeFor returns a positive number for each spatial axis of x.
func sizeFor(name string, values []int, x array.Spec) []int {
	rank := len(spatial("x", x))
	size := perAxis(values, rank)
	if len(size) != rank || slices.Min(size) < 1 || slices.Max(size) > math.MaxInt32 {
		fail.Shape.With("%s is %v for x of shape %v; want 1 or %d numbers from 1 to %d",
			name, values, x.Shape, rank, math.MaxInt32)
	}
	return size
}

// checkResize checks the limits on x and on x with new spatial axes.
func checkResize(x array.Spec, size []int) {
	for _, shape := range [][]int{x.Shape, array.Append(x.Shape[:2], size...)} {
		fail.Check(array.CheckShape(shape))
		if array.Product(shape[2:]) > math.MaxInt32 {
			fail.Shape.With("shape %v has more than %d elements in a channel, which is the limit", shape, math.MaxInt32)
		}
	}
}

func interpolateOp(x array.Spec, how Interpolation, size []int) graph.Op {
	sampling, ok := interpolationSampling[how]
	if !ok {
		fail.With("interpolation %d is not Nearest, Linear or LinearCorners", how)
	}
	if sampling.Interpolates() && dtype.IsInteger(x.Dtype) {
		fail.Type.With("x is %v, and linear interpolation needs fractions", x)
	}
	return resampleOp(x, sampling, size, kernel.Spatial{})
}

func resampleOp(x array.Spec, sampling kernel.Sampling, size []int, shift kernel.Spatial) graph.Op {
	checkResize(x, size)
	return ops.ResampleOp{ResampleGeometry: kernel.ResampleGeometry{Sampling: sampling, Planes: x.Shape[0] * x.Shape[1],
		In: kernel.SpatialOf(1, x.Shape[2:]), Out: kernel.SpatialOf(1, size), Shift: shift}}
}
