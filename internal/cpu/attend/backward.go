package attend

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Backward runs k, and computes each tile of weights again on the way.
func Backward[T kernel.Float](k kernel.AttendGrad, length func(sequence int) int) {
	p := newProblem[T](k.Attention, length)
	// Each part of a head but the first sums its gradients of keys and values apart.
	size := p.Keys * p.Depth
	apart := pool.Borrow[T](p.Batch * p.Heads * (p.parts - 1) * 2 * size)
	defer apart.Return()
	gradientsOf := func(h head[T], part int) gradients[T] {
		g := gradients[T]{head: h, dy: h.within(k.DY, p.Queries, p.Width())}
		if g.dq, g.dk, g.dv = h.split(k.DIn); part > 0 {
			own := apart.Data[(h.index*(p.parts-1)+part-1)*2*size:]
			g.dk, g.dv = gemm.Rows(own, p.Depth), gemm.Rows(own[size:], p.Depth)
		}
		return g
	}
	p.each(p.block*(3*p.Depth+2*tileKeys+1)+2*gemm.PackedLen[T](p.block, p.Depth), func(h head[T], part int, scratch []T) {
		g := gradientsOf(h, part)
		g.run(part, scratch)
	})
	if p.parts == 1 {
		return
	}
	p.each(0, func(h head[T], share int, _ []T) {
		sum := gradientsOf(h, 0)
		from, to := pool.Span(p.Keys, p.parts, share)
		for part := 1; part < p.parts; part++ {
			g := gradientsOf(h, part)
			for j := from; j < to; j++ {
				vec.Axpy(g.row(sum.dk, j), 1, g.row(g.dk, j))
				vec.Axpy(g.row(sum.dv, j), 1, g.row(g.dv, j))
			}
		}
	})
}

// gradients is one part of the backward pass of a head.
type gradients[T kernel.Float] struct {
	head[T]
	dy, dq, dk, dv gemm.Matrix[T]
}

func (h *head[T]) row(x gemm.Matrix[T], i int) []T { return x.Data[i*x.Stride:][:h.Depth] }

// run starts with the latest queries. They see every key that the others do, so they can set
// the gradients that the others add to.
func (g *gradients[T]) run(part int, scratch []T) {
	last := g.blocks() - 1 - part
	for j := g.firstTile(last).seen; j < g.Keys; j++ {
		clear(g.row(g.dk, j))
		clear(g.row(g.dv, j))
	}
	for block := last; block >= 0; block -= g.parts {
		g.backward(g.firstTile(block), block < last, scratch)
	}
}

func (g *gradients[T]) backward(t tile, accumulate bool, scratch []T) {
	queries := g.packQueries(carve(&scratch, g.block*g.Depth), g.q, t)
	dy := g.packQueries(carve(&scratch, g.block*g.Depth), g.dy, t)
	packRows := func(x gemm.Matrix[T]) gemm.Matrix[T] {
		return gemm.PackSerial(carve(&scratch, gemm.PackedLen[T](g.block, g.Depth)), x.From(t.query, 0), t.queries, g.Depth)
	}
	queryRows, dyRows := packRows(g.q), packRows(g.dy)
	mixed, weights, grads := carve(&scratch, g.block*g.Depth), carve(&scratch, g.block*tileKeys), carve(&scratch, g.block*tileKeys)

	// The mean of the gradients of a query's weights, under those weights, is dy·y.
	y, mean := g.within(g.Y, g.Queries, g.Width()), scratch[:t.queries]
	for i := range mean {
		mean[i] = vec.Dot(g.row(g.dy, t.query+i), g.row(y, t.query+i))
	}
	top, inverse := g.softmax(t)
	spread := func(dst gemm.Matrix[T], by []T, rows gemm.Matrix[T]) {
		gemm.Product[T]{M: t.keys, N: g.Depth, K: t.queries, A: gemm.Rows(by, t.queries), B: rows,
			C: dst.From(t.key, 0).Data, CStride: dst.Stride, Accumulate: accumulate}.RunSerial()
	}
	for ; t.keys > 0; t = g.next(t) {
		g.dots(weights, g.k, queries, t)
		g.dots(grads, g.v, dy, t)
		g.drop(grads, t)
		weighGrad(weights, grads, top, inverse, mean, t, g.scale)
		g.drop(weights, t)
		g.mix(mixed, g.k, grads, t)
		spread(g.dv, weights, dyRows)
		spread(g.dk, grads, queryRows)
	}
	g.storeQueries(g.dq, mixed, t)
}
