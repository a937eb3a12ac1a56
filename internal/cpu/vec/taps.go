package vec

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
)

// TapBlock is how many samples a Tap has room for.
const TapBlock = 256

// Tap is one term of each of some samples: the offset that it reads, or -1 to read 0, and its weight.
type Tap[T Float] struct {
	At      [TapBlock]int32
	Weights [TapBlock]T
}

// AddAxis sets the first n samples of tap to those of outer, moved on to whole positions of one more
// axis and weighted by factors. n is a multiple of 8, and tap may be outer.
func (tap *Tap[T]) AddAxis(outer *Tap[T], positions, factors *[TapBlock]T, n, length int) {
	last := T(length - 1)
	if int(last) >= length { // it was rounded up, by less than this
		last *= 1 - 0x1p-23
	}
	if isa.Vector {
		addAxisVector(&tap.At[0], &tap.Weights[0], &outer.At[0], &outer.Weights[0], &positions[:n][0], &factors[0], n, length, last)
		return
	}
	for i, position := range positions[:n] {
		at := int32(-1)
		if outer.At[i] >= 0 && position >= 0 && position <= last {
			at = outer.At[i]*int32(length) + int32(position)
		}
		tap.At[i], tap.Weights[i] = at, outer.Weights[i]*factors[i]
	}
}

// SumTaps sets dst to the weighted sums of what the taps read in src. Their offsets are valid up to
// the next multiple of 8 samples.
func SumTaps[T Float](dst, src []T, taps []Tap[T]) {
	if isa.Vector {
		offsets := taps[0].At[:len(dst)]
		sumTapsVector(dst, &src[0], &offsets[0], &taps[0].Weights[0], len(taps), int(unsafe.Sizeof(taps[0])))
		return
	}
	clear(dst)
	for t := range taps {
		for i, at := range taps[t].At[:len(dst)] {
			var value T
			if at >= 0 {
				value = src[at]
			}
			dst[i] += value * taps[t].Weights[i]
		}
	}
}

// SpreadTaps is the transpose of SumTaps: it adds each weighted sample to dst.
func SpreadTaps[T Float](dst, samples []T, taps []Tap[T]) {
	for t := range taps {
		offsets, weights := taps[t].At[:len(samples)], taps[t].Weights[:len(samples)]
		for i, sample := range samples {
			if at := int(offsets[i]); uint(at) < uint(len(dst)) {
				dst[at] += sample * weights[i]
			}
		}
	}
}

// Cubic sets y to the polynomial of x whose coefficients, from the constant up, are c.
func Cubic[T Float](y, x []T, c *[4]float64) {
	c0, c1, c2, c3 := T(c[0]), T(c[1]), T(c[2]), T(c[3])
	x = x[:len(y)]
	if isa.Vector {
		cubicVector(y, x, c0, c1, c2, c3)
		return
	}
	for i, t := range x {
		y[i] = ((c3*t+c2)*t+c1)*t + c0
	}
}
