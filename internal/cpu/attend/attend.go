// Package attend computes attention a tile of scores at a time, and never holds more of them.
//
// A tile is [keys, queries]. With a query in each vector lane, the softmax needs no sums across
// lanes, and keys and values are the operand that a product reads where it lies.
package attend

import (
	"math"

	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

const (
	tileKeys = 128     // with two panels of queries, half of the first cache
	grain    = 1 << 16 // multiply-adds of the scores that are worth handing to another core
)

// Extent is a sequence's element of Starts, Lengths and Offsets.
type Extent struct{ Start, Length, Offset int }

// problem is what the tasks of a pass share.
type problem[T kernel.Float] struct {
	kernel.Attention
	extent        func(sequence int) Extent
	in            [3]kernel.Headed
	seed          uint64
	sharpness     T
	behind, ahead int
	share         int // heads in a group
	block         int // queries in a tile
	worthSharing  bool
	pairingRoom   int
}

func newProblem[T kernel.Float](k kernel.Attention, extent func(int) Extent) *problem[T] {
	p := &problem[T]{Attention: k, extent: extent, sharpness: T(k.Sharpness()), share: k.Heads / k.Groups,
		block: 2 * gemm.PanelWidth[T]()}
	p.in[0], p.in[1], p.in[2] = k.Apart(k.In)
	p.behind, p.ahead = k.Reach()
	if k.MayRound && gemm.RepaysPairing[T](k.Depth, k.Queries) {
		p.pairingRoom = gemm.PairingRoom
		if k.Queries >= tileKeys { // so that more queries share the pairing of keys and values
			p.block *= 2
		}
	}
	if k.Rate > 0 {
		p.seed = kernel.DropoutSeed(kernel.Elems[int64](k.Key), k.Salt)
	}
	keys := 0.0
	for b := range k.Batch {
		keys += float64(extent(b).Length)
	}
	p.worthSharing = float64(k.Heads*k.Depth)*float64(max(k.Queries, gemm.PanelWidth[T]()/4))*keys >= grain
	return p
}

func (p *problem[T]) blocks() int { return ints.CeilDiv(p.Queries, p.block) }

// parts returns how many tasks, at most limit, should take turns at each of some pieces of work.
func (p *problem[T]) parts(pieces, limit int) int {
	if !p.worthSharing {
		return 1
	}
	if workers := pool.Workers(); pieces < 4*workers && pieces%workers != 0 {
		return min(ints.CeilDiv(4*workers, pieces), workers, limit)
	}
	return 1
}

// each calls do for each part of each piece of work, with n elements of scratch.
func (p *problem[T]) each(pieces, parts, n int, do func(piece, part int, scratch []T)) {
	tasks, together := pieces*parts, 1
	if !p.worthSharing {
		tasks, together = 1, tasks
	}
	pool.RunWith(tasks, p.pairingRoom+n, func(first int, scratch []T) {
		for task := first; task < first+together; task++ {
			do(task/parts, task%parts, scratch)
		}
	})
}

// head is one head of one sequence.
type head[T kernel.Float] struct {
	*problem[T]
	Extent
	index   int // among Batch·Heads
	q, k, v gemm.Matrix[T]
	spare   []T // for products that round
}

func (p *problem[T]) head(index int) head[T] {
	h := head[T]{problem: p, Extent: p.extent(index / p.Heads), index: index}
	h.q, h.k, h.v = h.own(p.in[0]), h.shared(p.in[1]), h.shared(p.in[2])
	return h
}

// own returns the head's rows of an operand with Heads heads, and shared those of one with Groups.
func (h *head[T]) own(x kernel.Headed) gemm.Matrix[T]    { return h.within(x, h.index%h.Heads) }
func (h *head[T]) shared(x kernel.Headed) gemm.Matrix[T] { return h.within(x, h.index%h.Heads/h.share) }

func (h *head[T]) within(x kernel.Headed, head int) gemm.Matrix[T] {
	return gemm.Rows(kernel.Elems[T](x.Data)[h.index/h.Heads*x.Sequence+head*x.Head:], x.Row)
}

func row[T kernel.Float](x gemm.Matrix[T], i, depth int) []T { return x.Data[i*x.Stride:][:depth] }

// softmax returns the head's two rows of Attention.Softmax, for the queries of a tile.
func (h *head[T]) softmax(t tile) (top, inverse []T) {
	both := kernel.Elems[T](h.Softmax)[2*h.index*h.Queries+t.query:]
	return both[:t.queries], both[h.Queries:][:t.queries]
}

// tile is a range of queries and one of keys.
type tile struct {
	query, queries int
	key, keys      int
	from, to       int // the keys that any of the queries sees
	diagonal       int // query i of the tile sees its key j only if j ≤ i + diagonal
}

// place returns the key at which a query stands.
func (h *head[T]) place(query int) int { return query + h.Shift + h.Offset }

// seen returns the keys that any of some queries sees, which may be none.
func (h *head[T]) seen(query, queries int) (from, to int) {
	from = max(h.Start, h.place(query)-h.behind)
	return from, max(from, min(h.Length, h.place(query)+queries+h.ahead))
}

// firstTile returns that of a block of queries. It has no keys if they see none.
func (h *head[T]) firstTile(block int) tile {
	t := tile{query: block * h.block}
	t.queries = min(h.block, h.Queries-t.query)
	t.from, t.to = h.seen(t.query, t.queries)
	t.key = t.from
	return h.next(t)
}

// next moves a tile on to the following keys.
func (h *head[T]) next(t tile) tile {
	t.key += t.keys
	t.keys, t.diagonal = min(tileKeys, t.to-t.key), min(h.place(t.query)+h.ahead-t.key, tileKeys)
	return t
}

// packQueries returns the tile's rows of x, transposed and packed into scratch.
func (h *head[T]) packQueries(scratch *[]T, x gemm.Matrix[T], depth int, t tile) gemm.Matrix[T] {
	return h.pack(carve(scratch, h.block*depth), gemm.Columns(x.From(t.query, 0).Data, x.Stride), depth, t.queries)
}

// pack lays out b [k, n] for the products of several tiles.
func (h *head[T]) pack(dst []T, b gemm.Matrix[T], k, n int) gemm.Matrix[T] {
	if h.rounds() && gemm.RepaysPairing[T](k, n) {
		return gemm.PairSerial(dst, b, k, n)
	}
	return gemm.PackSerial(dst, b, k, n)
}

func (p *problem[T]) rounds() bool { return p.pairingRoom > 0 }

// roundsValues reports whether both passes round a tile's values. They must agree, because a score's gradient
// is in proportion to dy·v - dy·y, which nearly cancels where one key has most of the weight.
func (h *head[T]) roundsValues(t tile) bool {
	return h.rounds() && gemm.RepaysPairing[T](h.ValueDepth, t.queries) && gemm.RepaysRounding[T](h.ValueDepth, t.queries, t.keys)
}

// dots sets a tile to the products of its keys' rows of x with packed queries.
func (h *head[T]) dots(dst []T, x, packed gemm.Matrix[T], depth int, t tile, mayRound bool) {
	gemm.Product[T]{M: t.keys, N: t.queries, K: depth, A: x.From(t.key, 0), B: packed, C: dst, CStride: t.queries,
		MayRound: mayRound}.RunSerialIn(h.spare)
}

// score sets a tile to its scores, with -Inf for the keys that the bias hides or the window has left behind.
func (h *head[T]) score(dst []T, queries gemm.Matrix[T], t tile, spare []T) {
	h.dots(dst, h.k, queries, h.Depth, t, h.rounds())
	if !h.Bias.IsZero() {
		addBias(dst[:t.keys*t.queries], h.biasTile(spare, t), T(h.Scale))
	}
	seeing := t.key + h.behind - h.place(t.query) + 1 // how many of the queries reach back to the first key
	for j := 0; j < t.keys && seeing+j < t.queries; j++ {
		vec.Fill(dst[j*t.queries:][seeing+j:t.queries], T(math.Inf(-1)))
	}
}

// mix adds the keys' rows of x, weighted by a tile, to mixed [depth, queries], which the first tile sets.
func (h *head[T]) mix(mixed []T, x gemm.Matrix[T], weights []T, depth int, t tile, mayRound bool) {
	gemm.Product[T]{M: depth, N: t.queries, K: t.keys,
		A: gemm.Columns(x.From(t.key, 0).Data, x.Stride), B: gemm.Rows(weights, t.queries),
		C: mixed, CStride: t.queries, Accumulate: t.key > t.from, MayRound: mayRound}.RunSerialIn(h.spare)
}

// storeQueries transposes mixed into the tile's rows of dst.
func storeQueries[T kernel.Float](dst gemm.Matrix[T], mixed []T, depth int, t tile) {
	if t.from == t.to {
		clear(mixed)
	}
	vec.Transpose(dst.From(t.query, 0).Data, dst.Stride, mixed, t.queries, depth, t.queries)
}

// keptScale is what dropout multiplies the weights that it keeps by.
func (p *problem[T]) keptScale() T { return T(1 / (1 - p.Rate)) }

// drop applies dropout to a tile.
func (h *head[T]) drop(weights []T, t tile, scale T) {
	if h.Rate == 0 {
		return
	}
	for j := range t.keys {
		row := weights[j*t.queries:][:t.queries]
		vec.Dropout(row, row, h.seed, (h.index*h.Keys+t.key+j)*h.Queries+t.query, h.Rate, scale)
	}
}

// carve takes n elements off the front of scratch.
func carve[T any](scratch *[]T, n int) []T {
	front := (*scratch)[:n]
	*scratch = (*scratch)[n:]
	return front
}
