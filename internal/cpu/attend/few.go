package attend

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// With few queries, as in generation, a tile would leave most lanes empty. Then the keys fill them,
// and the heads of a group go over each run of keys together, while it is in the first cache.
const (
	fewQueries = 4
	runBytes   = 16 << 10 // of keys
)

func (p *problem[T]) hasFewQueries() bool {
	return p.Queries <= fewQueries && p.Rate == 0 && p.Softmax.IsZero() && (p.Bias.IsZero() || p.BiasStrides[3] == 1)
}

func (p *problem[T]) queryByQuery() {
	groups, lanes := p.Batch*p.Groups, isa.Lanes[T]()
	parts, run := p.parts(groups, p.share), max(runBytes/isa.VectorBytes/p.Depth, 4)*lanes
	p.each(groups, parts, p.share*(run+p.Depth+p.ValueDepth+2), func(group, part int, scratch []T) {
		from, to := pool.Span(p.share, parts, part)
		h := p.head(group*p.share + from)
		for query := range p.Queries {
			h.oneQuery(query, to-from, run, scratch)
		}
	})
}

// oneQuery computes a query's outputs for n heads of a group, from h on.
func (h *head[T]) oneQuery(query, n, run int, scratch []T) {
	scores, q, mixed := carve(&scratch, n*run), carve(&scratch, n*h.Depth), carve(&scratch, n*h.ValueDepth)
	top, total := carve(&scratch, n), carve(&scratch, n)
	vec.Scale(q, T(h.Scale), row(h.q, query, n*h.Depth))
	vec.Fill(top, lowest[T]())
	clear(total)
	clear(mixed)
	for key, end := h.seen(query, 1); key < end; key += run {
		keys := min(run, end-key)
		for i := range n {
			own := scores[i*run:][:keys]
			scoreKeys(own, q[i*h.Depth:][:h.Depth], h.k.From(key, 0))
			if !h.Bias.IsZero() {
				addBias(own, h.biasFrom(h.Bias, query, key)[i*h.BiasStrides[1]:], 1)
			}
			if highest := max(top[i], vec.Max(own)); highest != top[i] {
				shrink, sums := exp(top[i]-highest), mixed[i*h.ValueDepth:][:h.ValueDepth]
				vec.Scale(sums, shrink, sums)
				top[i], total[i] = highest, total[i]*shrink
			}
			total[i] += vec.ScaledExp(own, own, top[i], 1)
		}
		gemm.Product[T]{M: n, N: h.ValueDepth, K: keys, A: gemm.Rows(scores, run), B: h.v.From(key, 0),
			C: mixed, CStride: h.ValueDepth, Accumulate: true}.RunSerial()
	}
	y := row(h.own(h.Output(h.Y)), query, n*h.ValueDepth)
	for i, inverse := range total {
		if inverse != 0 {
			inverse = 1 / inverse
		}
		vec.Scale(y[i*h.ValueDepth:][:h.ValueDepth], inverse, mixed[i*h.ValueDepth:][:h.ValueDepth])
	}
}

// scoreKeys sets each score to the product of q with a row of keys.
func scoreKeys[T kernel.Float](scores, q []T, keys gemm.Matrix[T]) {
	done := 0
	if isa.Vector {
		_ = row(keys, len(scores)-1, len(q))
		done = len(scores) &^ (isa.Lanes[T]() - 1)
		scoreKeysVector(scores[:done], q, &keys.Data[0], keys.Stride)
	}
	for j := done; j < len(scores); j++ {
		scores[j] = vec.Dot(q, row(keys, j, len(q)))
	}
}
