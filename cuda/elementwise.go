//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).binary)
	implement(floats, (*queue).sum)
	implement(floats, (*queue).dropout)
}

func (q *queue) binary(k kernel.Binary) {
	space := stridedOf(k.Shape, k.AStrides, k.BStrides)
	name := kernelFor(k.Fn.Row(), "elementwise.binary", "extra.extra_binary")
	q.launch(name, k.Elem(), q.flat(space.size()), k.Dst, k.A, k.B, space.size(), k.Fn, space)
}

// sum takes two passes where there are too few outputs to fill the device, or too many terms for one thread.
func (q *queue) sum(k kernel.Sum) {
	const fewTerms, manyTerms, sector = 32, 4096, 8 // the first two for one thread; a sector is 32 bytes of floats
	outputs := k.Outer * k.Inner
	lanes := min(ceilPower(ints.CeilDiv(k.Len, 4)), block)
	if k.Inner > 1 {
		together := min(ceilPower(k.Inner), warp)
		if outputs < warp*q.processors {
			together = min(together, sector)
		}
		lanes = min(lanes, block/together)
	}
	blocks, terms := ints.CeilDiv(outputs*lanes, block), ints.CeilDiv(k.Len, lanes)
	parts := max(min(8*q.processors/blocks, terms/fewTerms), ints.CeilDiv(terms, manyTerms))
	size, dst, divisor := q.blocks(blocks), k.Dst, k.Divisor
	if parts = min(parts, 1<<16-1); parts > 1 {
		size.blocks[1], dst, divisor = parts, q.scratch(k.Elem(), outputs*parts), 1
	}
	q.launch("elementwise.sum", k.Elem(), size, dst, k.X, k.Outer, k.Len, k.Inner, lanes, divisor)
	if parts > 1 {
		k.X, k.Len = dst, parts
		q.sum(k)
	}
}

func (q *queue) dropout(k kernel.Dropout) {
	q.launch("elementwise.dropout", k.Elem(), q.flat(k.Y.Len), k.Y, k.X, k.Y.Len, k.Key, k.Salt, uint32(k.Rate*(1<<32)), 1/(1-k.Rate))
}
