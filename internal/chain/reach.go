package chain

import (
	"slices"

	"github.com/nn/nn/internal/kernel"
)

// reach says which element of an operand goes with the flat position i of a result: the one at
// i % inner in row i / from % (to / from). It is the same under any reshape of the result.
type reach struct{ inner, from, to int }

func everyElement(n int) reach { return reach{n, n, n} }

// reachOf returns the reach of an operand that is broadcast to a shape. It fails if the axes
// that the operand has are scattered.
func reachOf(operand, shape []int) (r reach, ok bool) {
	r = reach{1, 1, 1}
	stride := 1
	for axis, length := range slices.Backward(shape) {
		own, next := axis-len(shape)+len(operand), stride*length
		switch {
		case own < 0 || operand[own] == 1:
		case stride == r.inner:
			r = everyElement(next)
		case r.from == r.to:
			r.from, r.to = stride, next
		case stride == r.to:
			r.to = next
		default:
			return r, false
		}
		stride = next
	}
	return r, true
}

// width returns the longest rows into which the operand lets a result of n elements be cut, or 0 for any.
func (r reach) width(n int) int {
	switch {
	case r.inner == n || r.to == 1:
		return 0
	case r.inner > 1:
		return r.inner
	}
	return r.from
}

// spread restates the reach for rows of a width.
func (r reach) spread(width int) (kernel.Spread, bool) {
	switch {
	case r.to == 1:
		return kernel.Spread{Every: 1, Count: 1}, true
	case r.from == r.to:
		return kernel.Spread{Wide: true, Every: 1, Count: r.inner / width}, r.inner%width == 0
	}
	wide := r.inner > 1
	return kernel.Spread{Wide: wide, Every: r.from / width, Count: r.to / r.from},
		r.from%width == 0 && (!wide || r.inner == width)
}
