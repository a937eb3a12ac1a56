package conv

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// MaxPool takes the largest element of each window, which has a spatial axis for each length in
// kernel. Sizes are as in [Apply], but the default stride is the kernel. NaN counts as largest, and
// the first of a tie gets the gradient. A window that is all padding gives -Inf, or zero if the
// elements are not floats.
func MaxPool(kernel []int, options ...PoolOption) *Resampler {
	return windowed("MaxPool", maxPoolOp, kernel, newSettings(kernel, options, PoolOption.setMaxPool))
}

// MaxPool1D is [MaxPool] on [batch, channels, length].
func MaxPool1D(kernel int, options ...PoolOption) *Resampler {
	return MaxPool([]int{kernel}, options...)
}

// MaxPool2D is [MaxPool] with a square window, on [batch, channels, h, w].
func MaxPool2D(kernel int, options ...PoolOption) *Resampler {
	return MaxPool([]int{kernel, kernel}, options...)
}

// MaxPool3D is [MaxPool] with a cubic window, on [batch, channels, d, h, w].
func MaxPool3D(kernel int, options ...PoolOption) *Resampler {
	return MaxPool([]int{kernel, kernel, kernel}, options...)
}

// AvgPool takes the mean of each window of [MaxPool]. Padding counts as zeros unless
// [ExcludePadding] is given; the overhang that [Ceil] allows never counts.
func AvgPool(kernel []int, options ...AvgPoolOption) *Resampler {
	s := newSettings(kernel, options, AvgPoolOption.setAvgPool)
	return windowed("AvgPool", avgPoolOp(!s.excludePadding), kernel, s)
}

// AvgPool1D is [AvgPool] on [batch, channels, length].
func AvgPool1D(kernel int, options ...AvgPoolOption) *Resampler {
	return AvgPool([]int{kernel}, options...)
}

// AvgPool2D is [AvgPool] with a square window, on [batch, channels, h, w].
func AvgPool2D(kernel int, options ...AvgPoolOption) *Resampler {
	return AvgPool([]int{kernel, kernel}, options...)
}

// AvgPool3D is [AvgPool] with a cubic window, on [batch, channels, d, h, w].
func AvgPool3D(kernel int, options ...AvgPoolOption) *Resampler {
	return AvgPool([]int{kernel, kernel, kernel}, options...)
}

// AdaptiveAvgPool averages down to the given size, whatever the input's: one length for all
// spatial axes, or one for each. Output o of m covers inputs ⌊o·n/m⌋ up to ⌈(o+1)·n/m⌉ of n.
func AdaptiveAvgPool(size ...int) *Resampler {
	return adaptive("AdaptiveAvgPool "+sizeName(size), avgPoolOp(false), size...)
}

// AdaptiveMaxPool takes the largest element of each window of [AdaptiveAvgPool].
func AdaptiveMaxPool(size ...int) *Resampler {
	return adaptive("AdaptiveMaxPool "+sizeName(size), maxPoolOp, size...)
}

// GlobalAvgPool averages each channel, and leaves spatial axes of length 1.
func GlobalAvgPool() *Resampler { return adaptive("GlobalAvgPool", avgPoolOp(false), 1) }

// GlobalMaxPool takes the largest element of each channel, and leaves spatial axes of length 1.
func GlobalMaxPool() *Resampler { return adaptive("GlobalMaxPool", maxPoolOp, 1) }

// poolOp makes the op for a checked geometry.
type poolOp func(kernel.PoolGeometry) graph.Op

func windowed(name string, pool poolOp, size []int, s settings) *Resampler {
	size = slices.Clone(size)
	return &Resampler{name + " " + sizeName(size), func(x array.Spec) graph.Op {
		if x.Rank() != 2+len(size) {
			fail.Shape.With("input has shape %v, want a batch axis, channels and %d spatial axes", x.Shape, len(size))
		}
		w := s.over(spatial("x", x), size)
		fail.Check(array.CheckShape(size))
		checkResize(x, w.Out[len(w.Out)-len(size):])
		return pool(kernel.PoolGeometry{Window: w, Planes: x.Shape[0] * x.Shape[1]})
	}}
}

func adaptive(name string, pool poolOp, size ...int) *Resampler {
	size = slices.Clone(size)
	return &Resampler{name, func(x array.Spec) graph.Op {
		out := sizeFor("size", size, x)
		checkResize(x, out)
		g := kernel.PoolGeometry{Planes: x.Shape[0] * x.Shape[1]}
		g.In, g.Out, g.Dilation = kernel.SpatialOf(1, x.Shape[2:]), kernel.SpatialOf(1, out), kernel.Spatial{1, 1, 1}
		for a, in := range g.In { // windows that tile the input are plain ones, which are faster
			g.Kernel[a], g.Stride[a] = in/g.Out[a], in/g.Out[a]
			g.Adaptive = g.Adaptive || in%g.Out[a] != 0
		}
		g.Fitted = true
		return pool(g)
	}}
}

func maxPoolOp(g kernel.PoolGeometry) graph.Op { return ops.MaxPoolOp{PoolGeometry: g} }

func avgPoolOp(countPad bool) poolOp {
	return func(g kernel.PoolGeometry) graph.Op { return ops.AvgPoolOp{PoolGeometry: g, CountPad: countPad} }
}
