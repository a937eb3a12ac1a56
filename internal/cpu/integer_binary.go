package cpu

import (
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/integer"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

type integerBinaryWork[T dtype.Integers] struct {
	planes
	fn        kernel.IntegerOperator
	dst, a, b []T
}

func integerBinary[T dtype.Integers](k kernel.IntegerBinary) error {
	p := broadcastPlanes(k.Shape, k.AStrides, k.BStrides)
	work := integerBinaryWork[T]{p, k.Fn, kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B)}
	if k.Fn.Divides() && slices.Contains(work.b, 0) {
		return errors.New("integer divide by zero")
	}
	split(p.size(), moveGrain, work)
	return nil
}

func (k integerBinaryWork[T]) run(from, to int) {
	for from < to {
		a, b, rows, cols := k.block(from, to)
		for r := range rows {
			integer.Binary(k.fn, k.dst[from:][:cols], k.a[a+r*k.rows.a:], k.b[b+r*k.rows.b:], k.cols.a, k.cols.b)
			from += cols
		}
	}
}

func boolBinary(k kernel.IntegerBinary) error {
	asBytes := func(b kernel.Buffer) kernel.Buffer { return b.View(0, tensor.Uint8, b.Len) }
	k.Dst, k.A, k.B = asBytes(k.Dst), asBytes(k.A), asBytes(k.B)
	return integerBinary[uint8](k)
}
