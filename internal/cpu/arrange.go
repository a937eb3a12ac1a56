package cpu

import (
	"sync/atomic"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	for _, dt := range dtype.All(dtype.Plain) {
		kernel.Implement(Backend, dt, band)
	}
	kernel.Implement(Backend, tensor.Float32, product[float32])
	kernel.Implement(Backend, tensor.Float64, product[float64])
	kernel.Implement(Backend, tensor.Float32, rowSquares[float32])
	kernel.Implement(Backend, tensor.Float64, rowSquares[float64])
}

// bandWork has an item for each row.
type bandWork kernel.Band

func band(k kernel.Band) error {
	split(k.Dst.Len/k.Columns, moveGrain/k.Columns, bandWork(k))
	return nil
}

func (k bandWork) run(from, to int) {
	dst, src, size := k.Dst.Bytes(), k.Src.Bytes(), int(k.Dst.Dtype.Size())
	for row := from % k.Rows; from < to; from++ {
		start := from * k.Columns
		edge := func(column int) int { return (start + min(max(column, 0), k.Columns)) * size }
		first, end := edge(row+k.Low), edge(row+max(k.Low, k.High+1))
		clear(dst[start*size : first])
		copy(dst[first:end], src[first:end])
		clear(dst[end:edge(k.Columns)])
		row++
		if row == k.Rows {
			row = 0
		}
	}
}

// ravelWork has an item for each tuple.
type ravelWork[I kernel.Index] struct {
	dst     []int64
	index   []I
	shape   []int
	outside *atomic.Bool // whether some index is
}

func ravel[I kernel.Index](k kernel.Ravel) error {
	work := ravelWork[I]{kernel.Elems[int64](k.Dst), kernel.Elems[I](k.Index), k.Shape, new(atomic.Bool)}
	split(k.Dst.Len, mathGrain, work)
	for i := 0; work.outside.Load() && i < len(work.index); i++ {
		if index, limit := work.index[i], k.Shape[i%len(k.Shape)]; uint64(index) >= uint64(limit) {
			return &kernel.IndexError{Index: int64(index), Position: i, Limit: limit}
		}
	}
	return nil
}

func (k ravelWork[I]) run(from, to int) {
	rank := len(k.shape)
	for ; from < to; from++ {
		var position int64
		for axis, index := range k.index[from*rank:][:rank] {
			if uint64(index) >= uint64(k.shape[axis]) {
				k.outside.Store(true)
				return
			}
			position = position*int64(k.shape[axis]) + int64(index)
		}
		k.dst[from] = position
	}
}

// productWork has an item for each outer index and block of columns.
type productWork[T kernel.Float] struct {
	kernel.Product
	columns int // in a block
}

func product[T kernel.Float](k kernel.Product) error {
	columns := min(sumColumns, ints.CeilDiv(k.Inner, 64*ints.CeilDiv(pool.Workers(), k.Outer))*64)
	items := k.Outer * ints.CeilDiv(k.Inner, columns)
	split(items, moveGrain/(k.X.Len/items), productWork[T]{k, columns})
	return nil
}

func (k productWork[T]) run(from, to int) {
	dst, x := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X)
	if k.Inner == 1 {
		vec.ProductRows(dst[from:to], x[from*k.Len:], k.Len)
		return
	}
	blocks := ints.CeilDiv(k.Inner, k.columns)
	for item := from; item < to; item++ {
		outer, column := item/blocks, item%blocks*k.columns
		vec.ProductColumns(dst[outer*k.Inner+column:][:min(k.columns, k.Inner-column)],
			x[outer*k.Len*k.Inner+column:], k.Len, k.Inner)
	}
}

// rowSquaresWork has an item for each row.
type rowSquaresWork[T kernel.Float] kernel.RowSquares

func rowSquares[T kernel.Float](k kernel.RowSquares) error {
	split(k.Dst.Len, 2*moveGrain/k.Len, rowSquaresWork[T](k))
	return nil
}

func (k rowSquaresWork[T]) run(from, to int) {
	dst, x := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X)
	for r := from; r < to; r++ {
		row := x[r*k.Len:][:k.Len]
		dst[r] = vec.Dot(row, row)
	}
}
