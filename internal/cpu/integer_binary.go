package cpu

import (
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/integer"
	"github.com/nn/nn/internal/cpu/vec"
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
	grain := moveGrain
	if k.Fn >= kernel.IntAnd && k.Fn <= kernel.IntXor { // their cost goes by the bytes
		grain = 8 * moveGrain / int(k.Dst.Dtype.Size())
	}
	split(p.size(), grain, work)
	return nil
}

func (k integerBinaryWork[T]) run(from, to int) {
	for from < to {
		a, b, rows, cols := k.block(from, to)
		for r := range rows {
			dst, x, y, done := k.dst[from:][:cols], k.a[a+r*k.rows.a:], k.b[b+r*k.rows.b:], 0
			if k.cols.a == 1 {
				done = vec.Bitwise(k.fn, dst, x, y, k.cols.b)
			}
			integer.Binary(k.fn, dst[done:], x[done:], y[done*k.cols.b:], k.cols.a, k.cols.b)
			from += cols
		}
	}
}

func boolBinary(k kernel.IntegerBinary) error {
	asBytes := func(b kernel.Buffer) kernel.Buffer { return b.View(0, tensor.Uint8, b.Len) }
	k.Dst, k.A, k.B = asBytes(k.Dst), asBytes(k.A), asBytes(k.B)
	return integerBinary[uint8](k)
}
