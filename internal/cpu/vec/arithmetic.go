// Package vec is single-threaded vector routines, in generated assembly where the
// processor allows and in portable Go elsewhere.
//
// The first slice sets the length, which may be 0, and the others must be at least as long.
// A destination may be one of the operands but must not overlap it otherwise. NaN propagates.
package vec

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// Float is the element types.
type Float = kernel.Float

// Fill sets every element of dst to value, bit for bit.
func Fill[T Float](dst []T, value T) {
	if isa.Vector {
		fillVector(dst, value)
		return
	}
	for i := range dst {
		dst[i] = value
	}
}

// Add sets dst = a + b.
func Add[T Float](dst, a, b []T) { Binary(kernel.Add, dst, a, b) }

// Mul sets dst = a·b.
func Mul[T Float](dst, a, b []T) { Binary(kernel.Mul, dst, a, b) }

// Scale sets dst = a·x.
func Scale[T Float](dst []T, a T, x []T) { BinaryScalar(kernel.Mul, dst, x, a) }

// Axpy adds a·x to y.
func Axpy[T Float](y []T, a T, x []T) {
	x = x[:len(y)]
	if isa.Vector {
		axpyVector(y, a, x)
		return
	}
	for i := range y {
		y[i] += a * x[i]
	}
}

// Binary sets dst[i] = fn(a[i], b[i]).
func Binary[T Float](fn kernel.Operator, dst, a, b []T) {
	BinaryRows(fn, dst, 1, len(dst), Operand[T]{a, 0, 1}, Operand[T]{b, 0, 1})
}

// BinaryScalar sets dst[i] = fn(a[i], b).
func BinaryScalar[T Float](fn kernel.Operator, dst, a []T, b T) {
	BinaryRows(fn, dst, 1, len(dst), Operand[T]{a, 0, 1}, Operand[T]{[]T{b}, 0, 0})
}

// Operand is a matrix whose element (r, c) is Data[r·Stride + c·Step]. Step is 0 or 1.
type Operand[T Float] struct {
	Data         []T
	Stride, Step int
}

// BinaryRows sets dst [rows, width] = fn(a, b).
func BinaryRows[T Float](fn kernel.Operator, dst []T, rows, width int, a, b Operand[T]) {
	if rows == 0 || width == 0 {
		return
	}
	_, _, _ = dst[rows*width-1], a.Data[(rows-1)*a.Stride+(width-1)*a.Step], b.Data[(rows-1)*b.Stride+(width-1)*b.Step]
	if isa.Vector && fn.Row().Extra {
		binaryExtra(fn, dst, rows, width, a, b)
		return
	}
	if isa.Vector {
		binaryVector(int(fn)<<2|a.Step<<1|b.Step, &dst[0], &a.Data[0], &b.Data[0], rows, width, a.Stride, b.Stride)
		return
	}
	for r := range rows {
		binaryPortable(fn, dst[r*width:][:width], a.Data[r*a.Stride:], b.Data[r*b.Stride:], a.Step, b.Step)
	}
}
