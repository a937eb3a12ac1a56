package array

import "github.com/nn/nn/internal/kernel"

// Walk is a shape with the strides of two arrays along it.
type Walk struct{ Shape, A, B []int }

// NewWalk drops unit axes and merges neighbours that are contiguous in both arrays,
// so that kernels get few, long axes. At least one remains.
func NewWalk(shape, a, b []int) Walk {
	var w Walk
	for i, d := range shape {
		last := len(w.Shape) - 1
		switch {
		case d == 1:
		case last >= 0 && w.A[last] == a[i]*d && w.B[last] == b[i]*d:
			w.Shape[last], w.A[last], w.B[last] = w.Shape[last]*d, a[i], b[i]
		default:
			w.Shape, w.A, w.B = append(w.Shape, d), append(w.A, a[i]), append(w.B, b[i])
		}
	}
	if len(w.Shape) == 0 {
		return Walk{[]int{1}, []int{1}, []int{1}}
	}
	return w
}

// Copy copies src, along the strides B, to dst, along the strides A.
func (w Walk) Copy(b *kernel.Backend, dst, src kernel.Buffer) error {
	if dst.Len == 0 || src.Len == 0 {
		return nil
	}
	return kernel.Run(b, kernel.CopyStrided{Dst: dst, Src: src, Shape: w.Shape, DstStrides: w.A, SrcStrides: w.B})
}

// Permuted returns the shape whose axis i is shape[axes[i]], and the walk that copies into it.
func Permuted(shape, axes []int) ([]int, Walk) {
	strides := Strides(shape)
	to, from := make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		to[i], from[i] = shape[axis], strides[axis]
	}
	return to, NewWalk(to, Strides(to), from)
}

// Transpose returns a transposed copy of a matrix.
func (a Array) Transpose() (Array, error) {
	shape, walk := Permuted(a.Shape, []int{1, 0})
	t, err := New(a.Backend, a.WithShape(shape...))
	if err != nil {
		return Array{}, err
	}
	return t, walk.Copy(a.Backend, t.Buffer, a.Buffer)
}
