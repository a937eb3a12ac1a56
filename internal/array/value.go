package array

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// Value is what users pass as an array.
type Value interface {
	Shape() tensor.Shape
	Dtype() tensor.Dtype
}

// Holder gives a public type that embeds it an Array that only this module can reach.
type Holder struct{ array Array }

func (h *Holder) held() *Array { return &h.array }

// Holding is a pointer to a type that embeds a Holder.
type Holding interface{ held() *Array }

// Held returns the array inside h, to read or set.
func Held(h Holding) *Array { return h.held() }

// Wrap returns a new T that holds a.
func Wrap[T any, P interface {
	*T
	Holding
}](a Array) P {
	h := P(new(T))
	*h.held() = a
	return h
}

// IsNil reports whether v is nil or a nil pointer.
func IsNil(v any) bool {
	r := reflect.ValueOf(v)
	return !r.IsValid() || r.Kind() == reflect.Pointer && r.IsNil()
}

// Of returns the array that v holds. It shares v's memory unless v is a strided view.
func Of(v Value) (Array, error) { return of(v, true) }

// Destination is Of for a value that will be written, so it refuses a strided view.
func Destination(v Value) (Array, error) { return of(v, false) }

func of(v Value, mayCopy bool) (Array, error) {
	if IsNil(v) {
		return Array{}, errors.New("the array is nil")
	}
	switch v := v.(type) {
	case *tensor.Dense:
		return ofDense(v, mayCopy)
	case Holding:
		if a := v.held(); a.Backend != nil {
			return *a, nil
		}
		return Array{}, fmt.Errorf("the %T is empty: it was not made by its package", v)
	case gorgonia.Scalar:
		dt := v.Dtype()
		return Array{Spec{Dtype: dt}, Host, kernel.Buffer{Dtype: dt, Len: 1, Host: reflect.ValueOf(v).UnsafePointer()}}, nil
	}
	return Array{}, fmt.Errorf("a %T is not a *tensor.Dense, *onehot.Array, *device.Array or Gorgonia scalar", v)
}

func ofDense(t *tensor.Dense, mayCopy bool) (Array, error) {
	spec := Spec{Dtype: t.Dtype(), Shape: slices.Clone([]int(t.Shape()))}
	if err := CheckShape(spec.Shape); err != nil {
		return Array{}, err
	}
	switch {
	case !spec.IsZero() && spec.IsEmpty():
		return Array{spec, Host, kernel.Buffer{Dtype: spec.Dtype}}, nil
	case spec.IsZero() || len(t.Raw) == 0:
		return Array{}, errors.New("the tensor has no elements")
	case t.IsMasked():
		return Array{}, errors.New("the tensor is masked; fill it in first")
	}
	all := kernel.Buffer{Dtype: spec.Dtype, Len: len(t.Raw) / int(spec.Dtype.Size()), Host: unsafe.Pointer(&t.Raw[0])}
	strides := t.Strides()
	if len(strides) != spec.Rank() { // a vector may have one stride, whatever its rank
		if len(strides) > 0 {
			strides = slices.Repeat(strides[:1], spec.Rank())
		} else {
			strides = Strides(spec.Shape)
		}
	}
	reach, size, rowMajor := 1, 1, true
	for i, d := range slices.Backward(spec.Shape) {
		rowMajor = rowMajor && (d == 1 || strides[i] == size)
		reach, size = reach+(d-1)*strides[i], size*d
	}
	switch {
	case reach > all.Len:
		return Array{}, fmt.Errorf("a tensor of shape %v and strides %v reaches past its %d elements", spec.Shape, strides, all.Len)
	case rowMajor:
		all.Len = size
		return Array{spec, Host, all}, nil
	case !mayCopy:
		return Array{}, fmt.Errorf("a destination cannot be a strided view (shape %v, strides %v)", spec.Shape, strides)
	}
	a, err := New(Host, spec)
	if err != nil {
		return Array{}, err
	}
	return a, NewWalk(spec.Shape, Strides(spec.Shape), strides).Copy(Host, a.Buffer, all)
}

// Slice returns the elements of a host array as a []T that shares its memory.
func (a Array) Slice() any {
	return reflect.SliceAt(a.Dtype.Type, a.Buffer.Host, a.Buffer.Len).Interface()
}

// Dense returns a new tensor header over the memory of a host array of a plain type.
func (a Array) Dense() *tensor.Dense {
	elems := a.Slice()
	defer runtime.KeepAlive(elems) // WithBacking passes the address through a uintptr
	return tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(elems))
}
