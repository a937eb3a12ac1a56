package onehot

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// ints returns a copy of the elements of an index array on any device.
func ints(a array.Array) []int {
	host := fail.Must(plain(a).On(array.Host))
	return kernel.Elems[int](fail.Must(host.Convert(tensor.Int)).Buffer)
}

// intsIn returns elements [from, to) of an index array.
func intsIn(a array.Array, from, to int) []int {
	a.Shape, a.Buffer = []int{to - from}, a.Buffer.Slice(from, to)
	return ints(a)
}

// Ints returns the class of every row of a host array, in row-major order.
func (x *Array) Ints() (_ []int, err error) {
	defer fail.Guard("one-hot indices", &err)
	return ints(onHost(x)), nil
}

// Class returns the class of one row of a host array, given a position on each batch axis.
func (x *Array) Class(position ...int) (_ int, err error) {
	defer fail.Guard("one-hot class", &err)
	return classAt(onHost(x), position), nil
}

// IsHot reports whether one element of a host array is 1, given a position on each axis, the class last.
func (x *Array) IsHot(position ...int) (_ bool, err error) {
	defer fail.Guard("one-hot element", &err)
	a := onHost(x)
	if len(position) != a.Rank()+1 {
		fail.Shape.With("position %v has %d axes but the array has shape %v", position, len(position), a.FullShape())
	}
	offset(position, a.FullShape())
	return classAt(a, position[:a.Rank()]) == position[a.Rank()], nil
}

func classAt(a array.Array, position []int) int {
	if len(position) != a.Rank() {
		fail.Shape.With("position %v has %d axes but shape %v has %d batch axes", position, len(position), a.FullShape(), a.Rank())
	}
	at := offset(position, a.Shape)
	return intsIn(a, at, at+1)[0]
}

// offset returns the row-major number of a position on the first axes of shape.
func offset(position, shape []int) int {
	flat := 0
	for axis, at := range position {
		if at < 0 || at >= shape[axis] {
			fail.Index.With("position %d is outside axis %d, which has length %d", at, axis, shape[axis])
		}
		flat = flat*shape[axis] + at
	}
	return flat
}

// Equal reports whether other, one-hot or dense, has the shape and elements of x.
// Element types and devices may differ; an array on a GPU is downloaded whole.
func (x *Array) Equal(other Value) (_ bool, err error) {
	defer fail.Guard("equal", &err)
	a, b := stored(x), stored(other)
	switch {
	case !slices.Equal(a.FullShape(), b.FullShape()):
		return false, nil
	case b.Classes > 0:
		return slices.Equal(ints(a), ints(b)), nil
	}
	elems := fail.Must(b.Floats())
	for row, class := range ints(a) {
		elems[row*a.Classes+class]--
	}
	return !slices.ContainsFunc(elems, func(e float64) bool { return e != 0 }), nil
}
