//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(indexTypes, func(q *queue, k kernel.CheckIndex) { q.checkIndices(k.Index, k.Limit) })
	implement(plainTypes, (*queue).gather)
	implement(plainTypes, (*queue).scatter)
	implement(floats, (*queue).scatterGrad)
}

// scatterCells is Cells in scatter.cu.
type scatterCells struct {
	indices         indices
	n, rows, stride int
	space           strided
}

func (q *queue) cells(l *kernel.Lines) scatterCells {
	c := scatterCells{indices: q.indices(l.Index), n: l.Index.Len, rows: l.Rows, stride: l.Stride}
	push := func(length, stride int) {
		if length > 1 {
			c.space.shape[c.space.rank], c.space.second[c.space.rank] = length, stride
			c.space.rank++
		}
	}
	along := l.Len
	for i, length := range l.Shape {
		if l.IndexStrides[i] < l.IndexStride {
			push(along, 0)
			along = 1
		}
		push(length, l.Strides[i])
	}
	push(along, 0)
	return c
}

// source is Source in scatter.cu.
type source struct {
	data kernel.Buffer
	step bool
}

func sourceOf(b kernel.Buffer) source { return source{b, b.Len > 1} }

// tally returns a zero for each cell.
func (q *queue) tally(cells int) kernel.Buffer {
	tally := q.scratch(tensor.Uint64, cells)
	q.fill(kernel.Fill{Dst: tally})
	return tally
}

func (q *queue) gather(k kernel.Gather) {
	q.launch("scatter.gather", wordFor(k.Elem()), q.flat(k.Dst.Len), k.Dst, k.X, q.cells(&k.Lines))
}

func (q *queue) scatter(k kernel.Scatter) {
	if k.X.IsZero() {
		q.fill(kernel.Fill{Dst: k.Dst})
	} else if k.X != k.Dst {
		q.copy(kernel.Copy{Dst: k.Dst, Src: k.X})
	}
	dt, size, c, src := k.Elem(), q.flat(k.Index.Len), q.cells(&k.Lines), sourceOf(k.Src)
	if dt == tensor.Int {
		dt = tensor.Int64
	}
	switch k.Combine {
	case kernel.CombineNone:
		tally := q.tally(k.Dst.Len)
		q.launch("scatter.scatter_mark_last", untyped, size, tally, c)
		q.launch("scatter.scatter_last", wordFor(dt), size, k.Dst, src, c, tally)
	case kernel.CombineMean:
		tally := q.tally(k.Dst.Len)
		q.launch("scatter.scatter_reduce", dt, size, k.Dst, src, c, k.Combine, tally)
		q.launch("scatter.scatter_divide", dt, q.flat(k.Dst.Len), k.Dst, tally, k.Dst.Len)
	default:
		q.launch("scatter.scatter_reduce", dt, size, k.Dst, src, c, k.Combine, kernel.Buffer{})
	}
}

// scatterBackward is Backward in scatter.cu.
type scatterBackward struct {
	dx, dsrc, x, y, dy, tally kernel.Buffer
	combine                   kernel.Combine
	src                       source
}

func (q *queue) scatterGrad(k kernel.ScatterGrad) {
	dt, size, c := k.Elem(), q.flat(k.Index.Len), q.cells(&k.Lines)
	b := scatterBackward{k.DX, k.DSrc, k.X, k.Y, k.DY, q.tally(k.DX.Len), k.Combine, sourceOf(k.Src)}
	if k.Combine == kernel.CombineProd {
		q.fill(kernel.Fill{Dst: k.DX, Value: 1})
	}
	if k.Combine == kernel.CombineNone {
		q.launch("scatter.scatter_mark_last", untyped, size, b.tally, c)
	} else {
		q.launch("scatter.scatter_tally", dt, size, b, c)
	}
	q.launch("scatter.scatter_grad_src", dt, size, b, c)
	q.launch("scatter.scatter_grad_x", dt, q.flat(k.DX.Len), b, k.DX.Len)
}
