package norm

import (
	"math"
	"unsafe"

	"github.com/nn/nn/internal/kernel"
)

// The kernels square deviations and scales, so they need both to be moderate. Other sets are measured
// on a copy that is multiplied by a power of two, its unit, and are standardised before the kernels see them.

// limits returns the largest moderate scale, and the unit that brings any larger one back.
func limits[T kernel.Float]() (largest, unit float64) {
	if unsafe.Sizeof(T(0)) == 4 {
		return 0x1p30, 0x1p80
	}
	return 0x1p200, 0x1p600
}

func isModerate[T kernel.Float](scale T) bool {
	largest, _ := limits[T]()
	return scale >= T(1/largest) && scale <= T(largest)
}

// isExtreme is false for NaN, which any kernel passes on.
func isExtreme[T kernel.Float](scale T) bool { return !isModerate(scale) && scale >= 0 }

// unitFor returns the unit that a set needs, given its unscaled moments, or 1.
func unitFor[T kernel.Float](mean, variance, epsilon float64) float64 {
	switch largest, unit := limits[T](); {
	case !(variance <= largest*largest):
		return 1 / unit
	case variance+epsilon < 1/(largest*largest) && math.Abs(mean) < 1:
		return unit
	}
	return 1
}

// scaleOf returns the scale of a set whose copy has the given variance.
func scaleOf(variance, unit, epsilon float64) float64 {
	if unit == 1 {
		return 1 / math.Sqrt(variance+epsilon)
	}
	return 1 / math.Hypot(math.Sqrt(variance)/unit, math.Sqrt(epsilon))
}

// standardise sets dst = (x - mean)·scale. Halving keeps the difference finite.
func standardise[T kernel.Float](dst, x []T, mean, scale T) {
	for i := range dst {
		dst[i] = (x[i]/2 - mean/2) * scale * 2
	}
}
