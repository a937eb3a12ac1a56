package nn

import (
	"reflect"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Tensor copies Go numbers or bools into a new array of their type. values is one of them, or slices of
// them nested to any depth, such as [][]float32. A shape, in which one axis may be -1, replaces their own.
func Tensor(values any, shape ...int) (_ *tensor.Dense, err error) {
	defer fail.Guard("tensor", &err)
	own, elem := nestedShape(values)
	fail.Check(array.CheckShape(own))
	flat := flatten(reflect.MakeSlice(reflect.SliceOf(elem), 0, 0), reflect.ValueOf(values), own, nil)
	if shape != nil {
		own = fail.Must(array.Resolve(own, shape))
	}
	return array.Held(fail.Must(device.FromSlice(flat.Interface(), own...))).Dense(), nil
}

// nestedShape returns the lengths of the first slice at each depth, and the type of the elements.
func nestedShape(values any) (shape []int, elem reflect.Type) {
	v := reflect.ValueOf(values)
	for elem = reflect.TypeOf(values); elem != nil && isList(elem) && len(shape) <= kernel.MaxRank; elem = elem.Elem() {
		if !v.IsValid() || v.Len() == 0 {
			shape, v = append(shape, 0), reflect.Value{}
		} else {
			shape, v = append(shape, v.Len()), v.Index(0)
		}
	}
	if elem == nil || !dtype.IsPlain(tensor.Dtype{Type: elem}) {
		fail.Type.With("got a %T, want numbers or bools, in slices at most %d deep", values, kernel.MaxRank)
	}
	return shape, elem
}

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

// flatten appends the elements of v, which is at the given position and must have the given shape.
func flatten(flat, v reflect.Value, shape, at []int) reflect.Value {
	switch {
	case len(shape) == 0:
		return reflect.Append(flat, v)
	case v.Len() != shape[0]:
		fail.Shape.With("the slice at %v has %d elements, but the first at that depth has %d", at, v.Len(), shape[0])
	case len(shape) == 1 && v.Kind() == reflect.Slice:
		return reflect.AppendSlice(flat, v)
	}
	for i := range v.Len() {
		flat = flatten(flat, v.Index(i), shape[1:], append(at, i))
	}
	return flat
}

// Float32s returns a copy of the elements of v, from any device, in row-major order. It converts other real types.
func Float32s(v Value) ([]float32, error) { return elementsOf[float32](v) }

// Float64s is [Float32s] for float64.
func Float64s(v Value) ([]float64, error) { return elementsOf[float64](v) }

// Ints is [Float32s] for an array of integers or bools.
func Ints(v Value) ([]int, error) { return elementsOf[int](v) }

func elementsOf[T float32 | float64 | int](v Value) (_ []T, err error) {
	defer fail.Guard("elements", &err)
	a, want := fail.Must(fail.Must(array.Of(v)).On(array.Host)), dtype.Of[T]()
	if a.Classes > 0 {
		a = ops.Expanded(a, want, 1, 0)
	}
	if exact := dtype.IsInteger(a.Dtype) || a.Dtype == tensor.Bool; !exact && (!dtype.IsFloat(a.Dtype) || !dtype.IsFloat(want)) {
		fail.Type.With("the array is %v, which %v cannot hold", a.Spec, want)
	}
	elements := kernel.Elems[T](fail.Must(a.Convert(want)).Buffer)
	if unsigned := a.Dtype == tensor.Uint || a.Dtype == tensor.Uint64; unsigned && len(elements) > 0 && slices.Min(elements) < 0 {
		fail.Type.With("the array is %v, and has values that %v cannot hold", a.Spec, want)
	}
	return elements, nil
}
