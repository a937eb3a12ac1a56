package pointwise

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// shortAxis is the longest that a softmax takes with one lane of a vector for each set.
const shortAxis = 128

// columnKernel sets dst from a and b, which are all [rows, columns] with rows stride apart.
type columnKernel[T kernel.Float] func(dst, a, b []T, rows, columns, stride, log int)

// alongShortAxis runs a kernel over arrays [outer, width, inner], of which b is optional, if that pays.
func alongShortAxis[T kernel.Float](run columnKernel[T], dst, a, b []T, width, inner int, log bool) bool {
	mode, lanes := 0, isa.Lanes[T]()
	if log {
		mode = 1
	}
	switch sets := len(dst) / width; {
	case !isa.Vector || width > shortAxis || sets < lanes:
		return false
	case inner > 1:
		forStrips(len(dst), width, inner, func(s strip) {
			var second []T
			if b != nil {
				second = rowOf(b, s, 0)
			}
			run(rowOf(dst, s, 0), rowOf(a, s, 0), second, width, s.columns, inner, mode)
		})
	default:
		together := ints.RoundUp(ints.CeilDiv(1024, width), 2*lanes)
		pool.For(sets, mathGrain/width, func(from, to int) {
			loan := pool.Borrow[T](2 * together * width)
			defer loan.Return()
			first, second := loan.Data[:together*width], loan.Data[together*width:]
			for ; from < to; from += together {
				n := min(together, to-from)
				if vec.Transpose(first, together, a[from*width:], width, n, width); b != nil {
					vec.Transpose(second, together, b[from*width:], width, n, width)
				}
				run(first, first, second, width, n, together, mode)
				vec.Transpose(dst[from*width:], width, first, together, width, n)
			}
		})
	}
	return true
}
