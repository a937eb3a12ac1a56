// Package element lets layers and ops compute with a type of your own, given its arithmetic:
// fractions, dual numbers, a semiring. Go's integer, float and complex types need none of this.
//
// Arrays of such a type are *device.Array values, from device.FromSlice, and work on the CPU only.
//
// When the operands of an op differ in type, the plainer ones are lifted: an integer to a wider
// integer, a float or a complex number; a float to a complex number at least as precise; and an
// integer or a float to a registered type. So a float32 model takes inputs of any registered type
// that has FromFloat. The option nn.Elements gives a model weights of such a type.
package element

import (
	"errors"
	"fmt"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/generic"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// Arithmetic is the operations on elements of type T. Zero, Add and Mul are required, and are
// enough for dense layers and convolution. An op that needs a func that is nil fails with an
// error that names it.
//
// No func may change an operand or keep a slice, and each must return a value that shares no
// mutable memory with any other. They run on the goroutine that runs the model or op, and a
// panic in one becomes that call's error. Gradients assume that Mul commutes.
type Arithmetic[T any] struct {
	// Zero returns the identity of Add, which need not be Go's zero value.
	// Padding, empty sums and absent gradients hold it.
	Zero func() T
	// Add and Mul return the sum and the product.
	Add, Mul func(a, b T) T

	// One returns the identity of Mul. It seeds a gradient.
	One func() T
	// Sub and Div serve the ops of those names. Means also need Div and FromFloat, and the
	// gradients of tanh and sigmoid need Sub and One.
	Sub, Div func(a, b T) T
	// FromFloat returns the element that stands for a plain number. It lifts float and integer operands.
	FromFloat func(x float64) T
	// FromInt lifts integers in its place, so that those past 2^53 are not rounded.
	FromInt func(n int64) T
	// ToFloat returns the nearest plain number. It gives the gradient of a lifted operand,
	// which has that operand's type, and the cost that an objective reports.
	ToFloat func(x T) float64
	// Less is the order for ReLU, max pooling and onehot.Cold.
	Less func(a, b T) bool
	// Tanh and Sigmoid serve the activations of those names.
	Tanh, Sigmoid func(x T) T

	// Copy returns an equal element. The default adds x to zero.
	Copy func(x T) T
	// IsNaN reports whether x wins every maximum and passes through ReLU. By default none does.
	IsNaN func(x T) bool
	// Sum adds any number of elements. The default calls Add.
	Sum func(x []T) T
	// Dot adds the products of two equally long slices. The default calls Add and Mul.
	// Nearly all the time goes here, so a faster one is worth writing.
	Dot func(a, b []T) T
}

// Funcs is the arithmetic of a type that is known only at run time.
type Funcs = Arithmetic[any]

// Register makes T an element type and returns its Dtype. T is not one of Go's own numbers, but
// may be defined as one. Registering T again replaces its arithmetic.
func Register[T any](a Arithmetic[T]) (_ tensor.Dtype, err error) {
	defer fail.Guard("element.Register", &err)
	dt := dtype.Of[T]()
	fail.Check(a.check())
	fail.Check(checkType(dt))
	generic.Register(array.Host, arith.Arithmetic[T](a))
	return dt, nil
}

// RegisterFuncs is [Register] without type parameters, which a notebook cell cannot use. The element
// type is that of the result of Zero, and arrays are slices of that type. It is several times slower.
func RegisterFuncs(f Funcs) (_ tensor.Dtype, err error) {
	defer fail.Guard("element.RegisterFuncs", &err)
	fail.Check(f.check())
	dt := tensor.Dtype{Type: reflect.TypeOf(f.Zero())}
	fail.Check(checkType(dt))
	generic.RegisterBoxed(array.Host, dt, arith.Arithmetic[any](f))
	return dt, nil
}

func (a Arithmetic[T]) check() error {
	if a.Zero == nil || a.Add == nil || a.Mul == nil {
		return errors.New("the arithmetic needs Zero, Add and Mul, but one is nil")
	}
	return nil
}

func checkType(dt tensor.Dtype) error {
	switch {
	case dt.Type == nil:
		return errors.New("the result of Zero is nil, which has no type")
	case dtype.IsPlain(dt):
		return fmt.Errorf("%v keeps Go's own arithmetic; wrap it in a struct to give it another", dt)
	case dt.Size() == 0:
		return fmt.Errorf("%v has size 0, so it cannot hold a number", dt.Type)
	}
	return nil
}

// Slice returns the elements of a dense host array in row-major order. It shares v's memory
// unless v is a strided view.
func Slice[T any](v device.Value) (_ []T, err error) {
	defer fail.Guard("element.Slice", &err)
	a, want := fail.Must(array.Of(v)), dtype.Of[T]()
	if a.Dtype != want || a.Classes > 0 || !a.Backend.OnHost {
		return nil, fmt.Errorf("got %v on %s, want elements of type %v on cpu", a.Spec, a.Backend.Name, want.Type)
	}
	return kernel.Elems[T](a.Buffer), nil
}
