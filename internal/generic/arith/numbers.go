package arith

import (
	"math"
	"math/cmplx"

	"github.com/nn/nn/internal/fail"
)

// Integer is Go's integer types.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Float is Go's floating-point types.
type Float interface{ ~float32 | ~float64 }

// Complex is Go's complex types.
type Complex interface{ ~complex64 | ~complex128 }

// Integers returns Go's own arithmetic, complete: it wraps on overflow, and Div and
// FromFloat truncate. Div panics, as fail.Must does, on a zero divisor.
func Integers[T Integer]() Arithmetic[T] {
	a := numbers[T]()
	a.Div = func(x, y T) T {
		if y == 0 {
			fail.With("integer divide by zero")
		}
		return x / y
	}
	a.FromFloat = func(x float64) T { return T(x) }
	a.Less = func(x, y T) bool { return x < y }
	return a
}

// Floats returns IEEE arithmetic, complete.
func Floats[T Float]() Arithmetic[T] {
	a := numbers[T]()
	a.FromFloat = func(x float64) T { return T(x) }
	a.Less = func(x, y T) bool { return x < y }
	a.Tanh = func(x T) T { return T(math.Tanh(float64(x))) }
	a.Sigmoid = func(x T) T { return T(1 / (1 + math.Exp(-float64(x)))) }
	a.IsNaN = func(x T) bool { return math.IsNaN(float64(x)) }
	return a
}

// Complexes returns complex arithmetic, complete. It has no order, and conjugates nothing.
func Complexes[T Complex]() Arithmetic[T] {
	a := numbers[T]()
	a.FromFloat = func(x float64) T { return T(complex(x, 0)) }
	a.Tanh = func(x T) T { return T(cmplx.Tanh(complex128(x))) }
	a.Sigmoid = func(x T) T { return T(1 / (1 + cmplx.Exp(-complex128(x)))) }
	return a
}

func numbers[T Integer | Float | Complex]() Arithmetic[T] {
	return Arithmetic[T]{
		Zero: func() T { return 0 },
		One:  func() T { return 1 },
		Add:  func(a, b T) T { return a + b },
		Sub:  func(a, b T) T { return a - b },
		Mul:  func(a, b T) T { return a * b },
		Div:  func(a, b T) T { return a / b },
		Copy: func(x T) T { return x },
		Sum:  sum[T],
		Dot:  dot[T],
	}.Complete()
}

// sum adds by halves, so that rounding error grows with the logarithm of the length.
func sum[T Integer | Float | Complex](x []T) T {
	if len(x) > 64 {
		return sum(x[:len(x)/2]) + sum(x[len(x)/2:])
	}
	var s T
	for _, v := range x {
		s += v
	}
	return s
}

// dot keeps four sums, so that each addition need not wait for the last.
func dot[T Integer | Float | Complex](a, b []T) T {
	var s0, s1, s2, s3 T
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0 += a[0] * b[0]
		s1 += a[1] * b[1]
		s2 += a[2] * b[2]
		s3 += a[3] * b[3]
	}
	for i, v := range a {
		s0 += v * b[i]
	}
	return (s0 + s1) + (s2 + s3)
}
