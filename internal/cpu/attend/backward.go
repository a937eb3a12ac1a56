package attend

import (
	"slices"

	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Backward runs k, and computes each tile of weights again on the way.
func Backward[T kernel.Float](k kernel.AttendGrad, extent func(sequence int) Extent) {
	p := newProblem[T](k.Attention, extent)
	groups := p.Batch * p.Groups
	parts := p.parts(groups, p.blocks())
	// Each part of a group but the first sums its gradients of keys and values apart.
	size := p.Keys * (p.Depth + p.ValueDepth)
	apart := pool.Borrow[T](groups * (parts - 1) * size)
	defer apart.Return()
	dq, dk, dv := p.Apart(k.DIn)
	sumsOf := func(group, part int) (ofKeys, ofValues gemm.Matrix[T]) {
		if part == 0 {
			h := p.head(group * p.share)
			return h.shared(dk), h.shared(dv)
		}
		own := apart.Data[(group*(parts-1)+part-1)*size:]
		return gemm.Rows(own, p.Depth), gemm.Rows(own[p.Keys*p.Depth:], p.ValueDepth)
	}
	room := p.recomputingRoom() + p.block*p.Depth + gemm.PackedLen[T](p.block, p.Depth) + gemm.PackedLen[T](p.block, p.ValueDepth)
	p.each(groups, parts, room, func(group, part int, scratch []T) {
		ofKeys, ofValues := sumsOf(group, part)
		for j := range p.Keys {
			clear(row(ofKeys, j, p.Depth))
			clear(row(ofValues, j, p.ValueDepth))
		}
		for i := range p.share {
			h := p.head(group*p.share + i)
			for block := part; block < p.blocks(); block += parts {
				h.backward(h.firstTile(block), k.DY, h.own(dq), ofKeys, ofValues, scratch)
			}
		}
	})
	if parts == 1 {
		return
	}
	p.each(groups, parts, 0, func(group, share int, _ []T) {
		ofKeys, ofValues := sumsOf(group, 0)
		from, to := pool.Span(p.Keys, parts, share)
		for part := 1; part < parts; part++ {
			moreOfKeys, moreOfValues := sumsOf(group, part)
			for j := from; j < to; j++ {
				vec.Axpy(row(ofKeys, j, p.Depth), 1, row(moreOfKeys, j, p.Depth))
				vec.Axpy(row(ofValues, j, p.ValueDepth), 1, row(moreOfValues, j, p.ValueDepth))
			}
		}
	})
}

func (h *head[T]) backward(t tile, dy kernel.Buffer, dq, dk, dv gemm.Matrix[T], scratch []T) {
	h.spare = carve(&scratch, h.pairingRoom)
	packRows := func(x gemm.Matrix[T], depth int) gemm.Matrix[T] {
		return h.pack(carve(&scratch, gemm.PackedLen[T](h.block, depth)), x.From(t.query, 0), t.queries, depth)
	}
	queryRows, dyRows := packRows(h.q, h.Depth), packRows(h.own(h.Output(dy)), h.ValueDepth)
	mixed := carve(&scratch, h.block*h.Depth)
	spread := func(dst gemm.Matrix[T], by []T, rows gemm.Matrix[T], depth int) {
		gemm.Product[T]{M: t.keys, N: depth, K: t.queries, A: gemm.Rows(by, t.queries), B: rows,
			C: dst.From(t.key, 0).Data, CStride: dst.Stride, Accumulate: true, MayRound: h.rounds()}.RunSerialIn(h.spare)
	}
	for r := h.recomputing(t, dy, scratch); t.keys > 0; t = h.next(t) {
		h.recompute(&r, t)
		if !h.Bias.IsZero() {
			vec.Scale(r.grads[:t.keys*t.queries], T(h.Scale), r.grads[:t.keys*t.queries])
		}
		h.drop(r.weights, t, h.keptScale())
		h.mix(mixed, h.k, r.grads, h.Depth, t, h.rounds())
		spread(dv, r.weights, dyRows, h.ValueDepth)
		spread(dk, r.grads, queryRows, h.Depth)
	}
	storeQueries(dq, mixed, h.Depth, t)
}

// recomputed is a tile of weights and of the gradients of its scores, and what they follow from.
type recomputed[T kernel.Float] struct {
	weights, grads     []T
	queries, dy        gemm.Matrix[T]
	top, inverse, mean []T
}

func (p *problem[T]) recomputingRoom() int {
	room := p.block * (p.Depth + p.ValueDepth + 2*tileKeys + 2)
	if p.rounds() {
		room += gemm.RoundedLen(p.block, p.ValueDepth)
	}
	return room
}

// recomputing prepares for the tiles of a block of queries.
func (h *head[T]) recomputing(t tile, outputGrads kernel.Buffer, scratch []T) (r recomputed[T]) {
	y, dy := h.own(h.Output(h.Y)), h.own(h.Output(outputGrads))
	r.queries, r.dy = h.packQueries(&scratch, h.q, h.Depth, t), h.packQueries(&scratch, dy, h.ValueDepth, t)
	r.weights, r.grads = carve(&scratch, h.block*tileKeys), carve(&scratch, h.block*tileKeys)
	r.mean, r.inverse = carve(&scratch, h.block)[:t.queries], carve(&scratch, h.block)[:t.queries]
	dy = dy.From(t.query, 0)
	if r.dy.Layout == gemm.Pairs { // so that dy·y has the same dy as dy·v
		dy = gemm.Round(scratch, dy, t.queries, h.ValueDepth)
	}
	top, inverse := h.softmax(t)
	r.top = top
	for i := range r.mean {
		// The mean of the gradients of a query's weights, under those weights, is dy·y.
		own := row(dy, i, h.ValueDepth)
		r.mean[i], r.inverse[i] = vec.Dot(own, row(y, t.query+i, h.ValueDepth)), inverse[i]
		if !slices.ContainsFunc(own, func(v T) bool { return v != 0 }) { // padding, whose scores may have overflowed
			r.inverse[i] = 0
		}
	}
	return r
}

func (h *head[T]) recompute(r *recomputed[T], t tile) {
	h.score(r.weights, r.queries, t, r.grads)
	h.dots(r.grads, h.v, r.dy, h.ValueDepth, t, h.roundsValues(t))
	h.drop(r.grads, t, h.keptScale())
	weighGrad(r.weights, r.grads, r.top, r.inverse, r.mean, t, h.sharpness)
}
