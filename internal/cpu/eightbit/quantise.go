package eightbit

import (
	"math"
	"sync"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

const floatGrain = byteGrain / 4

func rangesIn(b kernel.Buffer) []kernel.Range { return unsafe.Slice((*kernel.Range)(b.Host), b.Len/2) }

func quantise(k kernel.Quantise) error {
	y, x, ranges := kernel.Elems[uint8](k.Y), kernel.Elems[float32](k.X), rangesIn(k.Ranges)
	if len(ranges) == 0 {
		roundShared(y, x, k.Range)
		return nil
	}
	n := len(x) / len(ranges)
	if n >= 2*floatGrain && len(ranges) < 2*pool.Workers() {
		for i := range ranges {
			ranges[i] = rangeShared(x[i*n:][:n])
			roundShared(y[i*n:][:n], x[i*n:][:n], ranges[i])
		}
		return nil
	}
	pool.For(len(ranges), floatGrain/n, func(from, to int) {
		for i := from; i < to; i++ {
			ranges[i] = kernel.RangeOf(extent(x[i*n:][:n]))
			round(y[i*n:][:n], x[i*n:][:n], ranges[i])
		}
	})
	return nil
}

func roundShared(y []uint8, x []float32, r kernel.Range) {
	pool.For(len(x), floatGrain, func(from, to int) { round(y[from:to], x[from:to], r) })
}

func rangeShared(x []float32) kernel.Range {
	var lock sync.Mutex
	var low, high float32
	pool.For(len(x), floatGrain, func(from, to int) {
		least, most := extent(x[from:to])
		lock.Lock()
		defer lock.Unlock()
		low, high = min(low, least), max(high, most)
	})
	return kernel.RangeOf(low, high)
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

func round(y []uint8, x []float32, r kernel.Range) {
	gain := 1 / r.Scale
	if !isa.Vector || len(x) < panel {
		for i, v := range x {
			y[i] = toByte(mulAdd(v, gain, r.Zero))
		}
		return
	}
	roundVector(&y[0], x, gain, r.Zero)
	if last := len(x) - panel; len(x)%panel != 0 {
		roundVector(&y[last], x[last:], gain, r.Zero)
	}
}

func toByte(v float32) uint8 {
	if !(v > 0) {
		return 0
	}
	return uint8(math.RoundToEven(float64(min(v, math.MaxUint8))))
}
