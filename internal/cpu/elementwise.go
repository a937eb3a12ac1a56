package cpu

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

func activationGrain(fn kernel.Activation) int {
	if fn == kernel.Tanh || fn == kernel.Sigmoid {
		return mathGrain
	}
	return moveGrain
}

type activateWork[T kernel.Float] kernel.Activate

func activate[T kernel.Float](k kernel.Activate) error {
	split(k.Y.Len, activationGrain(k.Fn), activateWork[T](k))
	return nil
}

func (k activateWork[T]) run(from, to int) {
	vec.Activate(k.Fn, kernel.Elems[T](k.Y)[from:to], kernel.Elems[T](k.X)[from:to])
}

type activateGradWork[T kernel.Float] kernel.ActivateGrad

func activateGrad[T kernel.Float](k kernel.ActivateGrad) error {
	split(k.DX.Len, moveGrain, activateGradWork[T](k))
	return nil
}

func (k activateGradWork[T]) run(from, to int) {
	vec.ActivateGrad(k.Fn, kernel.Elems[T](k.DX)[from:to], kernel.Elems[T](k.DY)[from:to], kernel.Elems[T](k.Y)[from:to])
}

type binaryWork[T kernel.Float] struct {
	planes
	fn        kernel.Operator
	dst, a, b []T
}

func binary[T kernel.Float](k kernel.Binary) error {
	var loops nest
	for i, n := range k.Shape {
		loops.push(axis{n, k.AStrides[i], k.BStrides[i]})
	}
	p := loops.planes()
	split(p.size(), moveGrain, binaryWork[T]{p, k.Fn, kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B)})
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
	vec.Dropout(kernel.Elems[T](k.Y)[from:to], kernel.Elems[T](k.X)[from:to], seed, from, k.Rate)
}
