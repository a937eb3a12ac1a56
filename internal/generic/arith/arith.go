// Package arith describes the arithmetic of an element type, which is all that the
// generic kernels know of it.
package arith

import (
	"fmt"
	"reflect"

	"github.com/nn/nn/internal/fail"
)

// Arithmetic is the operations on elements of type T. Zero, Add and Mul are required.
//
// No func changes an operand or keeps a slice, and no result shares mutable memory with
// an operand or an earlier result. Kernels in turn store only results of these funcs,
// never an operand itself, and never read an output that they have not written: the zero
// of the arithmetic need not be Go's zero value, which may be a nil pointer.
// Funcs are called on the goroutine that runs the kernel.
type Arithmetic[T any] struct {
	Zero     func() T // the identity of Add
	Add, Mul func(a, b T) T

	// Optional. A kernel that needs one that is nil returns Missing.
	One           func() T // the identity of Mul
	Sub, Div      func(a, b T) T
	FromFloat     func(x float64) T // the element that stands for a plain number
	FromInt       func(n int64) T   // the same, where a float64 would round it
	ToFloat       func(x T) float64 // the plain number nearest to an element
	Less          func(a, b T) bool // the order for ReLU and maxima
	Tanh, Sigmoid func(x T) T

	// Optional. Complete fills in those that are nil, so kernels may always call them.
	Copy  func(x T) T
	IsNaN func(x T) bool   // such an element wins a maximum and passes through ReLU
	Sum   func(x []T) T    // Zero if x is empty
	Dot   func(a, b []T) T // Σ Mul(a[i], b[i]) over equal lengths; Zero if they are empty
}

// Complete returns a with defaults for Copy, IsNaN, Sum and Dot. Inner loops should gather
// their operands and call Dot or Sum: that is one indirect call for Go's numbers, and one
// allocation for types whose elements grow as they are added.
func (a Arithmetic[T]) Complete() Arithmetic[T] {
	zero, add, mul := a.Zero, a.Add, a.Mul
	if a.Copy == nil {
		a.Copy = func(x T) T { return add(zero(), x) }
	}
	if a.IsNaN == nil {
		a.IsNaN = func(T) bool { return false }
	}
	if a.Sum == nil {
		a.Sum = func(x []T) T {
			sum := zero()
			for _, v := range x {
				sum = add(sum, v)
			}
			return sum
		}
	}
	if a.Dot == nil {
		a.Dot = func(x, y []T) T {
			sum := zero()
			for i, v := range x {
				sum = add(sum, mul(v, y[i]))
			}
			return sum
		}
	}
	return a
}

// Beats reports whether x replaces best in a running maximum: the first of a tie stays,
// and NaN wins. It needs Less and a completed arithmetic.
func (a *Arithmetic[T]) Beats(x, best T) bool {
	return a.Less(best, x) || a.IsNaN(x) && !a.IsNaN(best)
}

// Missing returns the error for an operation, such as "max pooling", that needs the
// optional func called name.
func Missing[T any](operation, name string) error {
	return &MissingError{operation, name, reflect.TypeFor[T]()}
}

// MissingError reports an operation that an element type's arithmetic cannot express.
type MissingError struct {
	Operation, Func string
	Type            reflect.Type
}

// Unwrap gives the error its kind.
func (e *MissingError) Unwrap() error { return fail.Type.Err }

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s needs %s, which the arithmetic of %v does not have", e.Operation, e.Func, e.Type)
}
