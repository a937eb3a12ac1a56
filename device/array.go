package device

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Value is an array that models and ops accept: a *tensor.Dense, an [*Array],
// a *onehot.Array or a Gorgonia scalar.
type Value interface {
	Shape() tensor.Shape
	Dtype() tensor.Dtype
}

type holder = array.Holder

// Array is a dense, row-major array on a device. It carries what a *tensor.Dense cannot:
// GPU memory, and host elements that hold pointers. It is a gorgonia.Value.
type Array struct{ holder }

func wrap(a array.Array) *Array { return array.Wrap[Array](a) }

// Upload returns a copy of a dense array on the device.
func (d *Device) Upload(v Value) (*Array, error) {
	b, err := d.opened()
	if err != nil {
		return nil, fmt.Errorf("upload: %w", err)
	}
	a, err := array.Of(v)
	if err == nil && a.Classes > 0 {
		err = errors.New("a one-hot array moves with its own To method")
	}
	if err == nil {
		a, err = a.CopyTo(b)
	}
	if err != nil {
		return nil, fmt.Errorf("upload to %v: %w", d, err)
	}
	return wrap(a), nil
}

// Zeros returns a new array of zeros on the device.
func (d *Device) Zeros(dt tensor.Dtype, shape ...int) (*Array, error) {
	b, err := d.opened()
	if err != nil {
		return nil, fmt.Errorf("zeros: %w", err)
	}
	a, err := array.Zeros(b, array.Spec{Dtype: dt, Shape: shape})
	if err != nil {
		return nil, fmt.Errorf("zeros on %v: %w", d, err)
	}
	return wrap(a), nil
}

// FromSlice returns a host array that shares the memory of elems, a slice of any type.
func FromSlice(elems any, shape ...int) (*Array, error) {
	s := reflect.ValueOf(elems)
	if s.Kind() != reflect.Slice {
		return nil, fmt.Errorf("device.FromSlice: got a %T, want a slice", elems)
	}
	if err := array.CheckShape(shape); err != nil {
		return nil, fmt.Errorf("device.FromSlice: %w", err)
	}
	spec := array.Spec{Dtype: tensor.Dtype{Type: s.Type().Elem()}, Shape: slices.Clone(shape)}
	if spec.Len() != s.Len() {
		return nil, fmt.Errorf("device.FromSlice: shape %v needs %d elements, got %d", shape, spec.Len(), s.Len())
	}
	buffer := kernel.Buffer{Dtype: spec.Dtype, Len: s.Len(), Host: s.UnsafePointer()}
	return wrap(array.Array{Spec: spec, Backend: array.Host, Buffer: buffer}), nil
}

// Download returns a copy in host memory.
func (a *Array) Download() (*tensor.Dense, error) {
	held, err := array.Of(a)
	if err == nil && !dtype.IsPlain(held.Dtype) {
		err = fmt.Errorf("a tensor cannot hold elements of type %v; use Data", held.Dtype.Type)
	}
	if err == nil {
		held, err = held.CopyTo(array.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	return held.Dense(), nil
}

// At returns one element of a host array.
func (a *Array) At(index ...int) (any, error) {
	held, err := array.Of(a)
	if err != nil {
		return nil, err
	}
	if !held.Backend.OnHost {
		return nil, fmt.Errorf("cannot read one element of an array on %s; copy it to the host with Download", held.Backend.Name)
	}
	flat, inside := 0, len(index) == held.Rank()
	for axis := 0; inside && axis < len(index); axis++ {
		inside = index[axis] >= 0 && index[axis] < held.Shape[axis]
		flat = flat*held.Shape[axis] + index[axis]
	}
	if !inside {
		return nil, fmt.Errorf("index %v is outside shape %v", index, held.Shape)
	}
	return reflect.ValueOf(held.Slice()).Index(flat).Interface(), nil
}

// Device returns where the array is, or nil for the zero Array.
func (a *Array) Device() *Device {
	if b := array.Held(a).Backend; b != nil {
		return b.Device.(*Device)
	}
	return nil
}

// Shape returns the length of each axis.
func (a *Array) Shape() tensor.Shape { return array.Held(a).FullShape() }

// Dtype returns the element type.
func (a *Array) Dtype() tensor.Dtype { return array.Held(a).Dtype }

// Size returns the number of elements.
func (a *Array) Size() int { return array.Held(a).Buffer.Len }

// Data returns the elements of a host array as a slice that shares its memory.
// On a GPU it returns nil.
func (a *Array) Data() any {
	if a.Device() != host {
		return nil
	}
	return array.Held(a).Slice()
}

// Format prints the type, and the elements of a host array.
func (a *Array) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, "%v on %v", array.Held(a).Spec, a.Device())
	if elems := a.Data(); elems != nil {
		_, _ = fmt.Fprintf(f, " "+fmt.FormatString(f, verb), elems)
	}
}

// Uintptr returns the address of a host array, for gorgonia.Value.
func (a *Array) Uintptr() uintptr { return uintptr(array.Held(a).Buffer.Host) }

// MemSize returns the size in bytes, for gorgonia.Value.
func (a *Array) MemSize() uintptr { return uintptr(array.Held(a).Buffer.Size()) }

// Type returns the array's type in a Gorgonia graph.
func (a *Array) Type() hm.Type {
	if rank := array.Held(a).Rank(); rank > 0 {
		return gorgonia.TensorType{Dims: rank, Of: a.Dtype()}
	}
	return a.Dtype()
}

// Clone returns a copy on the same device, as an *Array.
func (a *Array) Clone() (any, error) {
	held, err := array.Of(a)
	if err != nil {
		return nil, err
	}
	held, err = held.CopyTo(held.Backend)
	return wrap(held), err
}

// CopyTo copies the elements into dst, a [Value] of the same shape and type on any device.
func (a *Array) CopyTo(dst any) error {
	src, err := array.Of(a)
	if err != nil {
		return err
	}
	v, _ := dst.(Value)
	to, err := array.Destination(v)
	if err != nil {
		return err
	}
	if !to.Equal(src.Spec) {
		return fmt.Errorf("cannot copy %v into %v", src.Spec, to.Spec)
	}
	return array.Copy(to, src)
}
