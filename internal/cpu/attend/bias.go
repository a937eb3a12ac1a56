package attend

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// biasFrom returns the bias, or its gradient, from the head's element for a query and a key on.
func (h *head[T]) biasFrom(bias kernel.Buffer, query, key int) []T {
	s := &h.BiasStrides
	return kernel.Elems[T](bias)[h.index/h.Heads*s[0]+h.index%h.Heads*s[1]+query*s[2]+key*s[3]:]
}

// biasTile lays out the bias of a tile in dst.
func (h *head[T]) biasTile(dst []T, t tile) []T {
	bias, perQuery, perKey := h.biasFrom(h.Bias, t.query, t.key), h.BiasStrides[2], h.BiasStrides[3]
	switch {
	case perQuery == 0:
		for j := range t.keys {
			vec.Fill(dst[j*t.queries:][:t.queries], bias[j*perKey])
		}
	case perKey == 0:
		vec.CopyRows(dst, t.queries, bias, 0, t.keys, t.queries)
	default:
		vec.Transpose(dst, t.queries, bias, perQuery, t.queries, t.keys)
	}
	return dst
}

// addBias sets each score to scale·score + bias. A bias of -Inf stays so, whatever the score.
func addBias[T kernel.Float](scores, bias []T, scale T) {
	if isa.Vector {
		addBiasVector(scores, bias[:len(scores)], scale)
		return
	}
	for i, b := range bias[:len(scores)] {
		if !math.IsInf(float64(b), -1) {
			b += scale * scores[i]
		}
		scores[i] = b
	}
}

// BiasGrad runs k. A task owns a part of the bias, and goes over all the scores that it is added to.
func BiasGrad[T kernel.Float](k kernel.AttendBiasGrad, extent func(sequence int) Extent) {
	p := newProblem[T](k.Attention, extent)
	own := p.BiasShape()
	own[2] = min(own[2], p.blocks())
	p.each(own[0]*own[1], own[2], p.recomputingRoom(), func(piece, firstBlock int, scratch []T) {
		for b := piece / own[1]; b < p.Batch; b += own[0] {
			for i := piece % own[1]; i < p.Heads; i += own[1] {
				h := p.head(b*p.Heads + i)
				for block := firstBlock; block < p.blocks(); block += own[2] {
					h.addBiasGrad(k, h.firstTile(block), scratch)
				}
			}
		}
	})
}

func (h *head[T]) addBiasGrad(k kernel.AttendBiasGrad, t tile, scratch []T) {
	h.spare = carve(&scratch, h.pairingRoom)
	for r := h.recomputing(t, k.DY, scratch); t.keys > 0; t = h.next(t) {
		h.recompute(&r, t)
		byQuery := r.weights
		vec.Transpose(byQuery, t.keys, r.grads, t.queries, t.keys, t.queries)
		for i := range t.queries {
			vec.Axpy(h.biasFrom(k.DBias, t.query+i, t.key)[:t.keys], 1, byQuery[i*t.keys:][:t.keys])
		}
	}
}
