package convolve

import (
	"sync"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// widen replaces weights in bfloat16 by a copy in T, which it lends. It leaves any others alone.
func widen[T kernel.Float](w *kernel.Buffer) (loan pool.Loan[T]) {
	if w.IsBFloat16() {
		loan = pool.Borrow[T](w.Len)
		*w = kernel.HostBuffer(widenInto(loan.Data, *w))
	}
	return loan
}

func widenInto[T kernel.Float](dst []T, w kernel.Buffer) []T {
	pool.For(w.Len, sumGrain, func(from, to int) { vec.Widen(dst[from:to], kernel.Elems[dtype.BFloat16](w)[from:]) })
	return dst
}

// takeWeights gives the job w. If that is in bfloat16 and was packed beforehand, it is widened only on demand.
func (j *job[T]) takeWeights(w kernel.Buffer) {
	if w.IsBFloat16() && j.packedOnce {
		halves := w
		j.widened = sync.OnceValue(func() []T { return widenInto(pool.New[T](halves.Len), halves) })
		return
	}
	j.loan = widen[T](&w)
	j.w = kernel.Elems[T](w)
}

// filters returns the weights of a job that may have been packed beforehand.
func (j *job[T]) filters() []T {
	if j.widened != nil {
		return j.widened()
	}
	return j.w
}
