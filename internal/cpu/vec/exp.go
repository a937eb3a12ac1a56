package vec

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
)

// Exp sets y = exp(x). Here and below, a result too small to be a normal number may be 0.
func Exp[T Float](y, x []T) { ScaledExp(y, x, 0, 1) }

// ScaledExp sets y = scale·exp(x - shift) and returns the sum of y.
func ScaledExp[T Float](y, x []T, shift, scale T) T {
	x = x[:len(y)]
	if half, ok := halve(len(y)); ok {
		return ScaledExp(y[:half], x, shift, scale) + ScaledExp(y[half:], x[half:], shift, scale)
	}
	if isa.Vector {
		return scaledExpVector(y, x, shift, scale)
	}
	for i, v := range x {
		y[i] = scale * T(math.Exp(float64(v-shift)))
	}
	return Sum(y)
}

// The functions on rows take x [len(shifts), width], and shifts that are at least the largest of each row.

// ScaledExpRows sets each row of y to scale·exp(x - shift).
func ScaledExpRows[T Float](y, x, shifts, scales []T, width int) {
	y, x, scales = y[:len(shifts)*width], x[:len(shifts)*width], scales[:len(shifts)]
	if isa.Vector {
		scaledExpRowsVector(y, x, shifts, scales, width)
		return
	}
	for r, shift := range shifts {
		ScaledExp(y[r*width:][:width], x[r*width:], shift, scales[r])
	}
}

// SumExpRows sets sums to the sum of exp(x - shift) over each row. It prefetches as many rows again.
func SumExpRows[T Float](sums, x, shifts []T, width int) {
	sums, x = sums[:len(shifts)], x[:len(shifts)*width]
	if _, long := halve(width); !long && isa.Vector {
		sumExpRowsVector(sums, x, shifts, width, len(x))
		return
	}
	for r, shift := range shifts {
		sums[r] = sumExp(x[r*width:][:width], shift, len(x))
	}
}

func sumExp[T Float](x []T, shift T, ahead int) T {
	if half, ok := halve(len(x)); ok {
		return sumExp(x[:half], shift, ahead) + sumExp(x[half:], shift, ahead)
	}
	if isa.Vector {
		var sum [1]T
		sumExpRowsVector(sum[:], x, []T{shift}, len(x), ahead)
		return sum[0]
	}
	sum := 0.0
	for _, v := range x {
		sum += math.Exp(float64(v - shift))
	}
	return T(sum)
}
