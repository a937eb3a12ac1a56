//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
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
	indices               indices
	n, rows, stride       int
	length, inner, owners int
	space                 strided
}

func (q *queue) cells(l *kernel.Lines) scatterCells {
	c := scatterCells{indices: q.indices(l.Index), n: l.Index.Len, rows: l.Rows, stride: l.Stride}
	c.length, c.inner = l.Len, l.IndexStride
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

// inOrder has Cells.each keep the order of each cell's positions. Every owner reads the whole of its line.
func (q *queue) inOrder(c scatterCells) (scatterCells, grid) {
	if q.unordered {
		return c, q.flat(c.n)
	}
	lines := c.n / c.length
	c.owners = ceilPower(min(c.rows, c.length, ints.CeilDiv(block*q.processors, lines)))
	return c, q.flat(lines * c.owners)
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
		q.scatterReduce(&k, dt, c, tally)
		q.launch("scatter.scatter_divide", dt, q.flat(k.Dst.Len), k.Dst, tally, k.Dst.Len)
	default:
		q.scatterReduce(&k, dt, c, kernel.Buffer{})
	}
}

// maxWalkedLine is the longest line that a thread adds up alone.
const maxWalkedLine = 64

func (q *queue) scatterReduce(k *kernel.Scatter, dt kernel.Dtype, c scatterCells, tally kernel.Buffer) {
	size, src := q.flat(c.n), sourceOf(k.Src)
	switch {
	case !dtype.IsFloat(dt) || k.Combine == kernel.CombineMax || k.Combine == kernel.CombineMin: // nothing rounds
	case k.Combine == kernel.CombineProd || c.length <= maxWalkedLine:
		c, size = q.inOrder(c)
	default:
		q.addUp(k.Dst, c.length, func(dst sums) { q.launch("scatter.scatter_sum", dt, size, dst, src, c, tally) })
		return
	}
	q.launch("scatter.scatter_reduce", dt, size, k.Dst, src, c, k.Combine, tally)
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
	switch k.Combine {
	case kernel.CombineNone:
		q.launch("scatter.scatter_mark_last", untyped, size, b.tally, c)
	case kernel.CombineProd:
		q.fill(kernel.Fill{Dst: k.DX, Value: 1})
		ordered, owners := q.inOrder(c)
		q.launch("scatter.scatter_tally", dt, owners, b, ordered)
	default:
		q.launch("scatter.scatter_tally", dt, size, b, c)
	}
	q.launch("scatter.scatter_grad_src", dt, size, b, c)
	q.launch("scatter.scatter_grad_x", dt, q.flat(k.DX.Len), b, k.DX.Len)
}
