package attend

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Forward runs k.
func Forward[T kernel.Float](k kernel.Attend, extent func(sequence int) Extent) {
	p := newProblem[T](k.Attention, extent)
	if p.hasFewQueries() {
		p.queryByQuery()
		return
	}
	heads := p.Batch * p.Heads
	parts := p.parts(heads, p.blocks())
	p.each(heads, parts, p.block*(p.Depth+p.ValueDepth+2*tileKeys+2), func(index, part int, scratch []T) {
		h := p.head(index)
		for block := part; block < p.blocks(); block += parts {
			h.forward(h.firstTile(block), scratch)
		}
	})
}

func (h *head[T]) forward(t tile, scratch []T) {
	h.spare = carve(&scratch, h.pairingRoom)
	queries := h.packQueries(&scratch, h.q, h.Depth, t)
	mixed, scores := carve(&scratch, h.block*h.ValueDepth), carve(&scratch, h.block*tileKeys)
	top, total := carve(&scratch, h.block)[:t.queries], carve(&scratch, h.block)[:t.queries]
	vec.Fill(top, lowest[T]())
	clear(total)
	// Without dropout's factor the largest weight is 1, which rounding leaves alone.
	scaleFirst, scaleLast := h.keptScale(), T(1)
	if h.rounds() && h.Rate < 1 {
		scaleFirst, scaleLast = 1, scaleFirst
	}
	for ; t.keys > 0; t = h.next(t) {
		h.score(scores, queries, t, scratch)
		weigh(scores, top, total, mixed, min(t.key-t.from, 1)*h.ValueDepth, t, h.sharpness)
		h.drop(scores, t, scaleFirst)
		h.mix(mixed, h.v, scores, h.ValueDepth, t, h.roundsValues(t))
	}
	if scaleLast != 1 {
		vec.Scale(mixed, scaleLast, mixed)
	}
	for i, sum := range total {
		if sum == 0 {
			top[i] = 0
		} else {
			total[i] = 1 / sum
		}
	}
	vec.BinaryRows(kernel.Mul, mixed, h.ValueDepth, t.queries,
		vec.Operand[T]{Data: mixed, Stride: t.queries, Step: 1}, vec.Operand[T]{Data: total, Step: 1})
	storeQueries(h.own(h.Output(h.Y)), mixed, h.ValueDepth, t)
	if !h.Softmax.IsZero() {
		savedTop, savedInverse := h.softmax(t)
		copy(savedTop, top)
		copy(savedInverse, total)
	}
}
