//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).mapFunction)
	implement(floats, (*queue).mapGrad)
	implement(floats, (*queue).compare)
	implement(floats, (*queue).where)
	implement(floats, (*queue).maximum)
	implement(floats, (*queue).softmax)
	implement(floats, (*queue).softmaxGrad)
	implement(floats, (*queue).mixRows)
}

func kernelFor(row *formula.Row, common, extra string) string {
	if row.Extra {
		return extra
	}
	return common
}

func (q *queue) mapFunction(k kernel.Map) {
	if k.Fn.Row().Activation {
		q.launch("elementwise.activate", k.Elem(), q.flat(k.Y.Len), k.Y, k.X, k.Y.Len, k.Fn)
		return
	}
	q.launch(kernelFor(k.Fn.Row(), "pointwise.map", "extra.extra_map"), k.Elem(), q.flat(k.Y.Len), k.Y, k.X, k.Y.Len, k.Formula)
}

func (q *queue) mapGrad(k kernel.MapGrad) {
	if k.Fn.Row().Activation {
		q.launch("elementwise.activate_grad", k.Elem(), q.flat(k.DX.Len), k.DX, k.DY, k.At, k.DX.Len, k.Fn)
		return
	}
	name := kernelFor(k.Fn.Row(), "pointwise.map_grad", "extra.extra_map_grad")
	q.launch(name, k.Elem(), q.flat(k.DX.Len), k.DX, k.DY, k.At, k.DX.Len, k.Formula)
}

func (q *queue) compare(k kernel.Compare) {
	q.launch("pointwise.compare", k.Elem(), q.flat(k.Dst.Len), k.Dst, k.A, k.B, k.Dst.Len, k.Relation)
}

func (q *queue) where(k kernel.Where) {
	q.launch("pointwise.where", k.Elem(), q.flat(k.Dst.Len), k.Dst, k.Condition, k.Yes, k.No, k.Dst.Len)
}

// maximum shortens the axis by a fixed factor in each pass, so that many threads read neighbouring memory.
func (q *queue) maximum(k kernel.Max) {
	const termsToAThread = 64
	parts, dst := ints.CeilDiv(k.Len, termsToAThread), k.Dst
	if parts > 1 {
		dst = q.scratch(k.Elem(), k.Dst.Len*parts)
	}
	q.launch("pointwise.partial_max", k.Elem(), q.flat(dst.Len), dst, k.X, k.Outer, k.Len, k.Inner, parts)
	if parts > 1 {
		k.X, k.Len = dst, parts
		q.maximum(k)
	}
}

// eachLine is the grid for for_each_line.
func (q *queue) eachLine(lines, width, inner int) grid {
	if inner == 1 {
		return q.rows(lines, width)
	}
	return q.flat(lines)
}

func (q *queue) softmax(k kernel.Softmax) {
	lines := k.Y.Len / k.Width
	q.launch("pointwise.softmax", k.Elem(), q.eachLine(lines, k.Width, k.Inner), k.Y, k.X, lines, k.Width, k.Inner, k.Log)
}

func (q *queue) softmaxGrad(k kernel.SoftmaxGrad) {
	lines := k.Y.Len / k.Width
	q.launch("pointwise.softmax_grad", k.Elem(), q.eachLine(lines, k.Width, k.Inner), k.DX, k.DY, k.Y, lines, k.Width, k.Inner, k.Log)
}

func (q *queue) mixRows(k kernel.MixRows) {
	q.launch("pointwise.mix_rows", k.Elem(), q.flat(k.Dst.Len), k.Dst, k.Table, q.indices(k.Index), k.Share,
		k.Dst.Len, k.Table.Len/k.Width, k.Bag, k.Width)
}
