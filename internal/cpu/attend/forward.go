package attend

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Forward runs k on sequences that have length(sequence) keys.
func Forward[T kernel.Float](k kernel.Attend, length func(sequence int) int) {
	p := newProblem[T](k.Attention, length)
	p.each(p.block*(2*p.Depth+tileKeys+2), func(h head[T], part int, scratch []T) {
		for block := part; block < p.blocks(); block += p.parts {
			h.forward(h.firstTile(block), scratch)
		}
	})
}

func (h *head[T]) forward(t tile, scratch []T) {
	queries := h.packQueries(carve(&scratch, h.block*h.Depth), h.q, t)
	mixed, scores := carve(&scratch, h.block*h.Depth), carve(&scratch, h.block*tileKeys)
	top, total := carve(&scratch, h.block)[:t.queries], scratch[:t.queries]
	vec.Fill(top, lowest[T]())
	clear(total)
	for ; t.keys > 0; t = h.next(t) {
		h.dots(scores, h.k, queries, t)
		weigh(scores, top, total, mixed, min(t.key, 1)*h.Depth, t, h.scale)
		h.drop(scores, t)
		h.mix(mixed, h.v, scores, t)
	}
	if t.seen == 0 {
		clear(top)
	} else {
		inverse := vec.Operand[T]{Data: total, Step: 1}
		vec.BinaryRows(kernel.Div, total, 1, t.queries, vec.Operand[T]{Data: []T{1}}, inverse)
		vec.BinaryRows(kernel.Mul, mixed, h.Depth, t.queries, vec.Operand[T]{Data: mixed, Stride: t.queries, Step: 1}, inverse)
	}
	h.storeQueries(h.within(h.Y, h.Queries, h.Width()), mixed, t)
	if !h.Softmax.IsZero() {
		savedTop, savedInverse := h.softmax(t)
		copy(savedTop, top)
		copy(savedInverse, total)
	}
}
