// Package attend computes attention a tile of scores at a time, and never holds more of them.
//
// A tile is [keys, queries]. With a query in each vector lane, the softmax needs no sums across
// lanes, and keys and values are the operand that a product reads where it lies.
package attend

import (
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

// problem is what the tasks of a pass share.
type problem[T kernel.Float] struct {
	kernel.Attention
	length func(sequence int) int
	seed   uint64
	scale  T
	block  int // queries in a tile
	parts  int // tasks that take turns at the blocks of one head
}

func newProblem[T kernel.Float](k kernel.Attention, length func(int) int) *problem[T] {
	p := &problem[T]{Attention: k, length: length, scale: T(k.Scale()), block: 2 * gemm.PanelWidth[T](), parts: 1}
	if k.Rate > 0 {
		p.seed = kernel.DropoutSeed(kernel.Elems[int64](k.Key), k.Salt)
	}
	if heads, workers := k.Batch*k.Heads, pool.Workers(); heads < 4*workers && heads%workers != 0 && p.worthSharing() {
		p.parts = min(ints.CeilDiv(4*workers, heads), workers, p.blocks())
	}
	return p
}

func (p *problem[T]) blocks() int { return ints.CeilDiv(p.Queries, p.block) }

func (p *problem[T]) worthSharing() bool {
	return float64(p.Batch*p.Width())*float64(max(p.Queries, gemm.PanelWidth[T]()))*float64(p.Keys) >= grain
}

// each calls do for each part of each head, with n elements of scratch.
func (p *problem[T]) each(n int, do func(h head[T], part int, scratch []T)) {
	tasks, together := p.Batch*p.Heads*p.parts, 1
	if !p.worthSharing() {
		tasks, together = 1, tasks
	}
	pool.RunWith(tasks, n, func(first int, scratch []T) {
		for task := first; task < first+together; task++ {
			do(p.head(task/p.parts), task%p.parts, scratch)
		}
	})
}

// head is one head of one sequence.
type head[T kernel.Float] struct {
	*problem[T]
	index   int // among Batch·Heads
	keys    int // that the sequence has
	q, k, v gemm.Matrix[T]
}

func (p *problem[T]) head(index int) head[T] {
	h := head[T]{problem: p, index: index, keys: p.length(index / p.Heads)}
	h.q, h.k, h.v = h.split(p.In)
	return h
}

// within returns the head's columns of an array [Batch, rows, stride].
func (h *head[T]) within(b kernel.Buffer, rows, stride int) gemm.Matrix[T] {
	return gemm.Rows(kernel.Elems[T](b), stride).From(h.index/h.Heads*rows, h.index%h.Heads*h.Depth)
}

func (h *head[T]) split(x kernel.QKV) (q, k, v gemm.Matrix[T]) {
	x, stride := x.Apart(h.Width())
	return h.within(x.Q, h.Queries, stride), h.within(x.K, h.Keys, stride), h.within(x.V, h.Keys, stride)
}

// softmax returns the head's two rows of Attention.Softmax, for the queries of a tile.
func (h *head[T]) softmax(t tile) (top, inverse []T) {
	both := kernel.Elems[T](h.Softmax)[2*h.index*h.Queries+t.query:]
	return both[:t.queries], both[h.Queries:][:t.queries]
}

// tile is a range of queries and one of keys.
type tile struct {
	query, queries int
	key, keys      int
	seen           int // keys that any of the queries sees
	diagonal       int // query i of the tile sees its key j if j ≤ i + diagonal
}

// firstTile returns that of a block of queries. It has no keys if they see none.
func (h *head[T]) firstTile(block int) tile {
	t := tile{query: block * h.block, seen: h.keys}
	if t.queries = min(h.block, h.Queries-t.query); h.Causal {
		t.seen = min(t.seen, t.query+t.queries)
	}
	return h.next(t)
}

// next moves a tile on to the following keys.
func (h *head[T]) next(t tile) tile {
	t.key += t.keys
	if t.keys, t.diagonal = min(tileKeys, t.seen-t.key), tileKeys; h.Causal {
		t.diagonal = min(t.query-t.key, tileKeys)
	}
	return t
}

// packQueries returns the tile's rows of x, transposed and packed into dst.
func (h *head[T]) packQueries(dst []T, x gemm.Matrix[T], t tile) gemm.Matrix[T] {
	return gemm.PackSerial(dst, gemm.Columns(x.From(t.query, 0).Data, x.Stride), h.Depth, t.queries)
}

// dots sets a tile to the products of its keys' rows of x with packed queries.
func (h *head[T]) dots(dst []T, x, packed gemm.Matrix[T], t tile) {
	gemm.Product[T]{M: t.keys, N: t.queries, K: h.Depth, A: x.From(t.key, 0), B: packed, C: dst, CStride: t.queries}.RunSerial()
}

// mix adds the keys' rows of x, weighted by a tile, to mixed [Depth, queries], which the first tile sets.
func (h *head[T]) mix(mixed []T, x gemm.Matrix[T], weights []T, t tile) {
	gemm.Product[T]{M: h.Depth, N: t.queries, K: t.keys,
		A: gemm.Columns(x.From(t.key, 0).Data, x.Stride), B: gemm.Rows(weights, t.queries),
		C: mixed, CStride: t.queries, Accumulate: t.key > 0}.RunSerial()
}

// storeQueries transposes mixed into the tile's rows of dst.
func (h *head[T]) storeQueries(dst gemm.Matrix[T], mixed []T, t tile) {
	if t.seen == 0 {
		clear(mixed)
	}
	vec.Transpose(dst.From(t.query, 0).Data, dst.Stride, mixed, t.queries, h.Depth, t.queries)
}

// drop applies dropout to a tile.
func (h *head[T]) drop(weights []T, t tile) {
	if h.Rate == 0 {
		return
	}
	for j := range t.keys {
		row := weights[j*t.queries:][:t.queries]
		vec.Dropout(row, row, h.seed, (h.index*h.Keys+t.key+j)*h.Queries+t.query, h.Rate)
	}
}

// carve takes n elements off the front of scratch.
func carve[T any](scratch *[]T, n int) []T {
	front := (*scratch)[:n]
	*scratch = (*scratch)[n:]
	return front
}
