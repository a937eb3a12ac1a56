package integer

import (
	"math"
	"math/bits"
	"slices"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// reduce gives line each run of X if Inner is 1. Otherwise it gives columns up to blockLen
// neighbouring results, and the elements from their first row to their last, which lie Inner apart.
func reduce[D, S any](k kernel.Max, line func(x []S) D, columns func(dst []D, x []S, stride int)) error {
	dst, x, n, inner := kernel.Elems[D](k.Dst), kernel.Elems[S](k.X), k.Len, k.Inner
	if inner == 1 {
		pool.For(len(dst), grain/n, func(from, to int) {
			for o := from; o < to; o++ {
				dst[o] = line(x[o*n:][:n])
			}
		})
		return nil
	}
	const fewestColumns = 64 // whole cache lines
	pool.For(len(dst), max(grain/n, fewestColumns), func(from, to int) {
		for from < to {
			column := from % inner
			width := min(to-from, inner-column, blockLen)
			columns(dst[from:][:width], x[(from-column)*n+column:][:(n-1)*inner+width], inner)
			from += width
		}
	})
	return nil
}

func sum[D, S dtype.Integers](k kernel.Sum) error {
	line := func(x []S) (total D) {
		for ; len(x) >= 4; x = x[4:] {
			total += D(x[0]) + D(x[1]) + D(x[2]) + D(x[3])
		}
		for _, v := range x {
			total += D(v)
		}
		return total
	}
	return reduce(kernel.Max{Dst: k.Dst, X: k.X, Len: k.Len, Inner: k.Inner}, line, func(dst []D, x []S, stride int) {
		clear(dst)
		for at := 0; at < len(x); at += stride {
			for i, v := range x[at:][:len(dst)] {
				dst[i] += D(v)
			}
		}
	})
}

func largest[T dtype.Integers](k kernel.Max) error { return extreme[T](k, 0) }

// smallest uses that flipping every bit reverses the order.
func smallest[T dtype.Integers](k kernel.Min) error { return extreme[T](kernel.Max(k), math.MaxUint64) }

// extreme finds the element that is largest as a uint64 once the bits in flip are flipped.
// Bytes compared as bytes would take a branch each.
func extreme[T dtype.Integers](k kernel.Max, flip uint64) error {
	if signed := ^T(0) < 0; signed {
		flip ^= 1 << 63
	}
	line := func(x []T) T {
		var best uint64
		for ; len(x) >= 4; x = x[4:] {
			best = max(best, max(max(uint64(x[0])^flip, uint64(x[1])^flip), max(uint64(x[2])^flip, uint64(x[3])^flip)))
		}
		for _, v := range x {
			best = max(best, uint64(v)^flip)
		}
		return T(best ^ flip)
	}
	return reduce(k, line, func(dst, x []T, stride int) {
		copy(dst, x)
		for at := stride; at < len(x); at += stride {
			for i, v := range x[at:][:len(dst)] {
				dst[i] = T(max(uint64(dst[i])^flip, uint64(v)^flip) ^ flip)
			}
		}
	})
}

// total is a sum in 128 bits, which no array can overflow.
type total struct{ low, high uint64 }

func plus[T dtype.Integers](t total, v T) total {
	low, carry := bits.Add64(t.low, uint64(v), 0)
	return total{low, t.high + carry - uint64(bit(v < 0))}
}

// over divides the sum of n terms by n, towards zero.
func (t total) over(n int) uint64 {
	if int64(t.high) < 0 {
		return -total{-t.low, ^t.high + uint64(bit(t.low == 0))}.over(n)
	}
	quotient, _ := bits.Div64(t.high, t.low, uint64(n))
	return quotient
}

func mean[T dtype.Integers](k kernel.Mean) error {
	n := k.Len
	line := func(x []T) T {
		var t total
		for _, v := range x {
			t = plus(t, v)
		}
		return T(t.over(n))
	}
	return reduce(kernel.Max(k), line, func(dst, x []T, stride int) {
		var totals [blockLen]total
		for at := 0; at < len(x); at += stride {
			for i, v := range x[at:][:len(dst)] {
				totals[i] = plus(totals[i], v)
			}
		}
		for i := range dst {
			dst[i] = T(totals[i].over(n))
		}
	})
}

func argMax[T dtype.Integers](k kernel.ArgMax) error {
	best, x, n := pool.Borrow[int](k.Index.Len), kernel.Elems[T](k.X), k.Classes
	defer best.Return()
	pool.For(len(best.Data), grain/n, func(from, to int) {
		for r := from; r < to; r++ {
			row := x[r*n:][:n]
			best.Data[r] = slices.Index(row, slices.Max(row))
		}
	})
	dtype.Convert(k.Index.Dtype, k.Index.Host, dtype.Of[int](), kernel.HostBuffer(best.Data).Host, k.Index.Len)
	return nil
}
