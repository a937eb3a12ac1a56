package generic

import (
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// cells returns the position in the array that each element of the index addresses. Elements with
// the same cell lie on one line, so they come in the order of the axis.
func cells(l kernel.Lines) ([]int, error) {
	at, err := indices(l.Index, l.Rows)
	if err != nil {
		return nil, err
	}
	walk(l.Shape, l.IndexStrides, l.Strides, 0, 0, func(first, start int) {
		for i := range l.Len {
			at[first+i*l.IndexStride] = start + at[first+i*l.IndexStride]*l.Stride
		}
	})
	return at, nil
}

func (g *kernels[T]) gather(k kernel.Gather) error {
	from, err := cells(k.Lines)
	dst, x := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X)
	for at, cell := range from {
		dst[at] = g.Copy(x[cell])
	}
	return err
}

// scatter overwrites or adds.
func (g *kernels[T]) scatter(k kernel.Scatter) error {
	to, err := cells(k.Lines)
	switch {
	case err != nil:
	case k.X.IsZero():
		err = g.fill(kernel.Fill{Dst: k.Dst})
	default:
		err = g.copy(kernel.Copy{Dst: k.Dst, Src: k.X})
	}
	if err != nil {
		return err
	}
	dst, src := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)
	for at, cell := range to {
		if x := src[at%len(src)]; k.Combine == kernel.CombineSum {
			dst[cell] = g.Add(dst[cell], x)
		} else {
			dst[cell] = g.Copy(x)
		}
	}
	return nil
}

// scatterGrad lets the last source of each cell take its gradient, which leaves none for the others.
func (g *kernels[T]) scatterGrad(k kernel.ScatterGrad) error {
	if k.Combine != kernel.CombineNone {
		return fail.Type.Errorf("the gradient of a reduction other than a sum needs floats")
	}
	to, err := cells(k.Lines)
	if err != nil {
		return err
	}
	dx, dsrc := kernel.Elems[T](k.DX), kernel.Elems[T](k.DSrc)
	err = g.copy(kernel.Copy{Dst: k.DX, Src: k.DY})
	for at, cell := range slices.Backward(to) {
		dsrc[at], dx[cell] = dx[cell], g.Zero()
	}
	return err
}
