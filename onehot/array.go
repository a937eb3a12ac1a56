// Package onehot has an array whose rows each hold a single 1, stored as the positions of those ones.
//
// An [Array] has any rank, with the class axis last. Layers, losses and ops take one wherever
// they take a dense array: those with an index path never expand it, and the rest get its
// dense form. Every operation works on a GPU too, and leaves its result there.
package onehot

import (
	"errors"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Value is a *tensor.Dense, a *device.Array or an [*Array].
type Value = device.Value

type holder = array.Holder

// Array is a one-hot array of shape [..., classes] that stores only its indices, [...].
// No method changes it, so goroutines may share one.
type Array struct{ holder }

func wrap(a array.Array) *Array { return array.Wrap[Array](a) }

// stored returns the array inside v, and panics as fail.Must does if there is none.
func stored(v Value) array.Array { return fail.Must(array.Of(v)) }

// onHost is stored for an array whose elements Go is about to read.
func onHost(x *Array) array.Array {
	a := stored(x)
	if !a.Backend.OnHost {
		fail.With("the array is on %s; copy it to the host with To(device.CPU())", a.Backend.Name)
	}
	return a
}

// plain returns the indices of a one-hot array as a dense array that shares their memory.
func plain(a array.Array) array.Array {
	a.Classes = 0
	return a
}

// Shape returns the length of each axis, the class axis last.
func (x *Array) Shape() tensor.Shape { return array.Held(x).FullShape() }

// Dtype returns the type of the stored indices.
func (x *Array) Dtype() tensor.Dtype { return array.Held(x).Dtype }

// Classes returns the length of the class axis.
func (x *Array) Classes() int { return array.Held(x).Classes }

// Len returns the number of stored indices.
func (x *Array) Len() int { return array.Held(x).Buffer.Len }

// MemSize returns the size of the stored indices in bytes.
func (x *Array) MemSize() uintptr {
	if x.Len() == 0 {
		return 0
	}
	return uintptr(array.Held(x).Buffer.Size())
}

// Device returns where the array is.
func (x *Array) Device() *device.Device {
	if b := array.Held(x).Backend; b != nil {
		return b.Device.(*device.Device)
	}
	return nil
}

// To returns the array on d: x itself if it is there, and otherwise a copy of its indices.
func (x *Array) To(d *device.Device) (_ *Array, err error) {
	defer fail.Guard("move one-hot array", &err)
	a := stored(x)
	switch {
	case d == nil || kernel.Of(d) == nil:
		return nil, errors.New("the device is nil; use device.CPU() or cuda.Open")
	case a.Backend == kernel.Of(d):
		return x, nil
	}
	return wrap(fail.Must(a.CopyTo(kernel.Of(d)))), nil
}

// Indices returns a copy of the stored indices, [...] of type [Array.Dtype]:
// a *tensor.Dense, or on a GPU a *device.Array.
func (x *Array) Indices() (_ gorgonia.Value, err error) {
	defer fail.Guard("one-hot indices", &err)
	a := plain(stored(x))
	return graph.Value(fail.Must(a.CopyTo(a.Backend))), nil
}
