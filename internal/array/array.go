package array

import (
	"slices"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Host is the backend of Go's own memory.
var Host = kernel.Host

// Array is dense, row-major elements, or the indices of a one-hot array, on one backend.
// Copies share the elements. Nothing writes to Shape.
type Array struct {
	Spec
	Backend *kernel.Backend
	Buffer  kernel.Buffer
}

// New allocates an array with unspecified contents.
func New(b *kernel.Backend, s Spec) (Array, error) {
	if err := CheckShape(s.Shape); err != nil {
		return Array{}, err
	}
	if s.IsZero() {
		return Array{}, fail.Type.Errorf("the element type is the zero Dtype")
	}
	if err := b.Holds(s.Dtype); err != nil {
		return Array{}, err
	}
	buffer, err := b.Alloc(s.Dtype, s.Len())
	s.Shape = slices.Clone(s.Shape)
	return Array{s, b, buffer}, err
}

// Unfilled is New on the host for plain elements, all of which the caller then reads from a file.
// It does not clear the memory first.
func Unfilled(s Spec) Array {
	fail.Check(CheckShape(s.Shape))
	fail.Check(pool.CheckMemory(s.Len(), s.Dtype.Size()))
	s.Shape = slices.Clone(s.Shape)
	return Array{s, Host, kernel.HostBuffer(pool.Uncleared(s.Len()*int(s.Dtype.Size()))).View(0, s.Dtype, s.Len())}
}

// Zeros allocates an array of zeros.
func Zeros(b *kernel.Backend, s Spec) (Array, error) {
	a, err := New(b, s)
	if err != nil {
		return Array{}, err
	}
	return a, kernel.Run(b, kernel.Fill{Dst: a.Buffer})
}

// FromSlice returns a host array that shares the memory of elems, whose length shape must match.
func FromSlice[T any](elems []T, shape ...int) Array {
	if elems == nil { // empty, not absent
		elems = []T{}
	}
	return Array{Spec{Dtype: dtype.Of[T](), Shape: shape}, Host, kernel.HostBuffer(elems)}
}

// FromFloats converts values to a new host array.
func FromFloats(s Spec, values []float64) (Array, error) {
	if err := CheckShape(s.Shape); err != nil {
		return Array{}, err
	}
	if s.Len() != len(values) {
		return Array{}, fail.Shape.Errorf("shape %v needs %d values, got %d", s.Shape, s.Len(), len(values))
	}
	return FromSlice(values, s.Shape...).Convert(s.Dtype)
}

// Floats returns a copy of the elements on the host.
func (a Array) Floats() ([]float64, error) {
	host, err := a.On(Host)
	if err != nil {
		return nil, err
	}
	host, err = host.Convert(dtype.Of[float64]())
	return kernel.Elems[float64](host.Buffer), err
}

// Convert returns a copy with elements of type dt.
func (a Array) Convert(dt kernel.Dtype) (Array, error) {
	if dt == a.Dtype {
		return a.CopyTo(a.Backend)
	}
	c, err := New(a.Backend, Spec{dt, a.Shape, a.Classes})
	if err != nil {
		return Array{}, err
	}
	return c, kernel.Run(a.Backend, kernel.Convert{Dst: c.Buffer, Src: a.Buffer})
}

// On returns a itself if it is on b, and otherwise a copy there.
func (a Array) On(b *kernel.Backend) (Array, error) {
	if a.Backend == b {
		return a, nil
	}
	return a.CopyTo(b)
}

// CopyTo returns a new copy of a on b.
func (a Array) CopyTo(b *kernel.Backend) (Array, error) {
	c, err := New(b, a.Spec)
	if err != nil {
		return Array{}, err
	}
	return c, Copy(c, a)
}

// Copy copies the elements of src to dst, which has their type and number, on any backends.
func Copy(dst, src Array) error {
	switch {
	case dst.Backend == src.Backend:
		return kernel.Run(dst.Backend, kernel.Copy{Dst: dst.Buffer, Src: src.Buffer})
	case src.Backend.OnHost:
		return dst.Backend.Upload(dst.Buffer, src.Buffer)
	case dst.Backend.OnHost:
		return src.Backend.Download(dst.Buffer, src.Buffer)
	}
	host, err := src.CopyTo(Host)
	if err != nil {
		return err
	}
	return Copy(dst, host)
}

// Free releases device memory without waiting for the garbage collector.
func (a Array) Free() {
	if a.Backend != nil {
		a.Backend.Free(a.Buffer)
	}
}
