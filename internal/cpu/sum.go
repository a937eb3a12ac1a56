package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

const (
	sumColumns = 2048 // columns summed at a time, so that their sums stay in the first cache
	sumNarrow  = 32   // rows narrower than this fill too few vectors
	sumTiny    = 16   // elements that cost less to add than a call does
)

// sumWork has an item for each outer index, part of the middle axis and block of columns.
type sumWork[T kernel.Float] struct {
	dst, x                    []T // dst is [outer, parts, inner]
	len, inner, parts, blocks int
	divisor                   T
}

func sum[T kernel.Float](k kernel.Sum) error {
	sumMiddle(kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), k.Outer, k.Len, k.Inner, T(k.Divisor))
	return nil
}

// sumMiddle sets dst [outer, inner] to the sum of x [outer, n, inner] over n, divided by divisor.
func sumMiddle[T kernel.Float](dst, x []T, outer, n, inner int, divisor T) {
	work := sumWork[T]{dst, x, n, inner, 1, ints.CeilDiv(inner, sumColumns), divisor}
	items, size := outer*work.blocks, max(n*inner/work.blocks, 1)
	if want := pool.Parts(outer*n*inner, moveGrain); items < want && n >= 32 {
		work.parts = min(ints.CeilDiv(want, items), n/16)
		partial := pool.Borrow[T](outer * work.parts * inner)
		defer partial.Return()
		work.dst, work.divisor = partial.Data, 1
		split(items*work.parts, 1, work)
		work = sumWork[T]{dst, partial.Data, work.parts, inner, 1, work.blocks, divisor}
		size = work.len * inner / work.blocks
	}
	split(items, moveGrain/size, work)
}

func (k sumWork[T]) run(from, to int) {
	if k.parts == 1 && k.len*k.inner <= sumTiny {
		k.runTiny(from, to)
		return
	}
	if k.inner == 1 && k.parts == 1 {
		for o := from; o < to; o++ {
			k.dst[o] = vec.Sum(k.x[o*k.len:][:k.len]) / k.divisor
		}
		return
	}
	for item := from; item < to; item++ {
		line, col := item/k.blocks, item%k.blocks*sumColumns
		first, end := pool.Span(k.len, k.parts, line%k.parts)
		dst := k.dst[line*k.inner+col:][:min(sumColumns, k.inner-col)]
		sumRows(dst, k.x[(line/k.parts*k.len+first)*k.inner+col:], end-first, k.inner)
		if k.divisor != 1 {
			vec.BinaryScalar(kernel.Div, dst, dst, k.divisor)
		}
	}
}

func (k *sumWork[T]) runTiny(from, to int) {
	size := k.len * k.inner
	for o := from; o < to; o++ {
		x, dst := k.x[o*size:][:size], k.dst[o*k.inner:][:k.inner]
		for c := range dst {
			var total T
			for i := c; i < len(x); i += len(dst) {
				total += x[i]
			}
			dst[c] = total / k.divisor
		}
	}
}

// sumRows sets dst to the sum of the first rows rows of x, which start stride apart.
func sumRows[T kernel.Float](dst, x []T, rows, stride int) {
	switch {
	case stride == 1:
		dst[0] = vec.Sum(x[:rows])
	case stride < sumNarrow && rows >= 4*sumNarrow:
		// Several narrow rows side by side make one wide row.
		var folded [sumNarrow * sumNarrow]T
		wide := folded[:sumNarrow*stride]
		vec.SumColumns(wide, x, rows/sumNarrow, len(wide))
		vec.SumColumns(dst, wide, sumNarrow, stride)
		vec.AddColumnSums(dst, x[rows/sumNarrow*len(wide):], rows%sumNarrow, stride)
	default:
		vec.SumColumns(dst, x, rows, stride)
	}
}
