package eightbit

import (
	"math"
	"sync"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

const (
	floatGrain   = byteGrain / 4
	cachedFloats = 4096
)

func rangesIn(b kernel.Buffer) []kernel.Range { return unsafe.Slice((*kernel.Range)(b.Host), b.Len/2) }

func quantise(k kernel.Quantise) error {
	y, x, ranges := kernel.Elems[uint8](k.Y), kernel.Elems[float32](k.X), rangesIn(k.Ranges)
	rangeOf, round := kernel.RangeOf, rounding(multiplyAndRound)
	if k.Exact {
		rangeOf, round = kernel.ExactRangeOf, divideAndRound
	}
	if len(ranges) == 0 {
		round.shared(y, x, k.Range)
		return nil
	}
	n := len(x) / len(ranges)
	if n >= 2*floatGrain && len(ranges) < 2*pool.Workers() {
		for i := range ranges {
			ranges[i] = rangeOf(extentShared(x[i*n:][:n]))
			round.shared(y[i*n:][:n], x[i*n:][:n], ranges[i])
		}
		return nil
	}
	pool.For(len(ranges), floatGrain/n, func(from, to int) {
		// Short rows go several at a time, so that none waits for its own range.
		for group := max(cachedFloats/n, 1); from < to; from += group {
			for i := from; i < min(from+group, to); i++ {
				ranges[i] = rangeOf(extent(x[i*n:][:n]))
			}
			for i := from; i < min(from+group, to); i++ {
				round(y[i*n:][:n], x[i*n:][:n], ranges[i])
			}
		}
	})
	return nil
}

type rounding func(y []uint8, x []float32, r kernel.Range)

func (round rounding) shared(y []uint8, x []float32, r kernel.Range) {
	pool.For(len(x), floatGrain, func(from, to int) { round(y[from:to], x[from:to], r) })
}

func extentShared(x []float32) (low, high float32) {
	var lock sync.Mutex
	pool.For(len(x), floatGrain, func(from, to int) {
		least, most := extent(x[from:to])
		lock.Lock()
		defer lock.Unlock()
		low, high = min(low, least), max(high, most)
	})
	return low, high
}

// extent returns the least and the largest of x and 0. One is not finite if an element is not.
func extent(x []float32) (low, high float32) {
	if isa.Vector {
		var bounds [2]float32
		extentVector(&bounds[0], x)
		return bounds[0], bounds[1]
	}
	for _, v := range x {
		low, high = min(low, v), max(high, v)
	}
	return low, high
}

func multiplyAndRound(y []uint8, x []float32, r kernel.Range) {
	if gain := 1 / r.Scale; !byPanels(roundVector, y, x, gain, r.Zero) {
		for i, v := range x {
			y[i] = toByte(mulAdd(v, gain, r.Zero))
		}
	}
}

func divideAndRound(y []uint8, x []float32, r kernel.Range) {
	if !byPanels(divideVector, y, x, r.Scale, r.Zero) {
		for i, v := range x {
			y[i] = toByte(float32(math.RoundToEven(float64(v/r.Scale))) + r.Zero)
		}
	}
}

// byPanels runs a vector kernel, and reports whether it could.
func byPanels(vector func(y *uint8, x []float32, a, b float32), y []uint8, x []float32, a, b float32) bool {
	if !isa.Vector || len(x) < panel {
		return false
	}
	vector(&y[0], x, a, b)
	if last := len(x) - panel; len(x)%panel != 0 {
		vector(&y[last], x[last:], a, b)
	}
	return true
}

func toByte(v float32) uint8 {
	if !(v > 0) {
		return 0
	}
	return uint8(math.RoundToEven(float64(min(v, math.MaxUint8))))
}
