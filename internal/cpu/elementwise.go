package cpu

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

func grainOf(e *formula.Expr) int {
	if e.Costly {
		return mathGrain
	}
	return moveGrain
}

type mapWork[T kernel.Float] struct {
	f    kernel.Formula
	y, x []T
}

func mapFunction[T kernel.Float](k kernel.Map) error {
	split(k.Y.Len, grainOf(k.Fn.Row().Value), mapWork[T]{k.Formula, kernel.Elems[T](k.Y), kernel.Elems[T](k.X)})
	return nil
}

func (k mapWork[T]) run(from, to int) { vec.Map(k.f, k.y[from:to], k.x[from:to]) }

type mapGradWork[T kernel.Float] struct {
	f          kernel.Formula
	dx, dy, at []T
}

func mapGrad[T kernel.Float](k kernel.MapGrad) error {
	work := mapGradWork[T]{k.Formula, kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), kernel.Elems[T](k.At)}
	split(k.DX.Len, grainOf(k.Fn.Row().Gradient), work)
	return nil
}

func (k mapGradWork[T]) run(from, to int) {
	vec.MapGrad(k.f, k.dx[from:to], k.dy[from:to], k.at[from:to])
}

type binaryWork[T kernel.Float] struct {
	planes
	fn        kernel.Operator
	dst, a, b []T
}

func broadcastPlanes(shape, aStrides, bStrides []int) planes {
	var loops nest
	for i, n := range shape {
		loops.push(axis{n, aStrides[i], bStrides[i]})
	}
	return loops.planes()
}

func binary[T kernel.Float](k kernel.Binary) error {
	p := broadcastPlanes(k.Shape, k.AStrides, k.BStrides)
	work := binaryWork[T]{p, k.Fn, kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B)}
	split(p.size(), grainOf(k.Fn.Row().Value), work)
	return nil
}

func (k binaryWork[T]) run(from, to int) {
	for from < to {
		a, b, rows, cols := k.block(from, to)
		vec.BinaryRows(k.fn, k.dst[from:], rows, cols,
			vec.Operand[T]{Data: k.a[a:], Stride: k.rows.a, Step: k.cols.a},
			vec.Operand[T]{Data: k.b[b:], Stride: k.rows.b, Step: k.cols.b})
		from += rows * cols
	}
}

type dropoutWork[T kernel.Float] kernel.Dropout

func dropout[T kernel.Float](k kernel.Dropout) error {
	split(k.Y.Len, 2*mathGrain, dropoutWork[T](k))
	return nil
}

func (k dropoutWork[T]) run(from, to int) {
	seed := kernel.DropoutSeed(kernel.Elems[int64](k.Key), k.Salt)
	vec.Dropout(kernel.Elems[T](k.Y)[from:to], kernel.Elems[T](k.X)[from:to], seed, from, k.Rate, T(1/(1-k.Rate)))
}
