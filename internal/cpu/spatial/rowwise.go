package spatial

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// rowwise is a linear map of images that needs no interleaving. Down the image it adds whole rows.
// Across, each vector of the result is a sum of a few shuffled vectors of the source.
type rowwise[T kernel.Float] struct {
	src, dst kernel.Spatial
	bands    []band[T]
	room     int // the most elements that a band has between its two passes

	shuffles []int // for each vector: its column, its number of terms, and the source column of each
	lanes    []T   // for each term: a vector of 32-bit positions, and one of weights
}

// band is some rows of the result, and the rows of the source from top to bottom that they read.
type band[T kernel.Float] struct {
	first, rows, top, bottom int
	mixes                    []int // for each row: its number of terms, and the row from top on of each
	weights                  []T   // for each term
}

type term[T kernel.Float] struct {
	from   int
	weight T
}

const (
	shuffledRows  = 4 // at once, as in the generator
	mostShuffles  = 6 // for each vector of the longer row
	bandElements  = 1 << 12
	longestSide   = 1 << 11
	smallestPlane = 400 // below which interleaved planes stay in the first cache
)

// terms lists those of each result of blend or, if transposed, of spread.
func (a *axis[T]) terms(transposed bool) [][]term[T] {
	all := make([][]term[T], a.count())
	if transposed {
		all = make([][]term[T], a.length)
	}
	a.eachTap(1, 1, func(to, from, o, k int) {
		if transposed {
			to, from = from, to
		}
		all[to] = append(all[to], term[T]{from, a.weights[2*o+min(k, 1)]})
	})
	return all
}

// newRowwise returns nil if interleaving is faster.
func newRowwise[T kernel.Float](m *planeMap[T], transposed bool) *rowwise[T] {
	r := &rowwise[T]{src: m.in, dst: m.out}
	if transposed {
		r.src, r.dst = m.out, m.in
	}
	if !r.listShuffles(m.axes[2].terms(transposed)) {
		return nil
	}
	rows := m.axes[1].terms(transposed)
	count := min(ints.CeilDiv(max(r.src.Volume(), r.dst.Volume()), bandElements), len(rows)/(2*shuffledRows))
	for i := range max(count, 1) {
		first, end := pool.Span(len(rows), max(count, 1), i)
		r.addBand(first, rows[first:end])
	}
	return r
}

func (r *rowwise[T]) listShuffles(columns [][]term[T]) (few bool) {
	lanes := isa.Lanes[T]()
	budget := mostShuffles * ints.CeilDiv(max(r.src[2], r.dst[2]), lanes)
	for next := 0; next < len(columns); next += lanes {
		column := min(next, len(columns)-lanes)
		left, count := slices.Clone(columns[column:][:lanes]), len(r.shuffles)+1
		for r.shuffles = append(r.shuffles, column, 0); slices.ContainsFunc(left, func(terms []term[T]) bool { return len(terms) > 0 }); {
			if budget--; budget < 0 {
				return false
			}
			r.addShuffle(left)
			r.shuffles[count]++
		}
	}
	return true
}

// addShuffle takes the first term that is left of each lane, if it lies within a vector of the earliest.
func (r *rowwise[T]) addShuffle(left [][]term[T]) {
	lanes, from := len(left), r.src[2]-len(left)
	for _, terms := range left {
		if len(terms) > 0 {
			from = min(from, terms[0].from)
		}
	}
	table := make([]T, 2*lanes)
	for lane, terms := range left {
		if len(terms) > 0 && terms[0].from < from+lanes {
			table[lane], table[lanes+lane], left[lane] = position[T](terms[0].from-from), terms[0].weight, terms[1:]
		}
	}
	r.shuffles, r.lanes = append(r.shuffles, from), append(r.lanes, table...)
}

// position returns the bits that name the 32-bit words of a lane.
func position[T kernel.Float](lane int) T {
	if _, single := any(T(0)).(float32); single {
		return T(math.Float32frombits(uint32(lane)))
	}
	return T(math.Float64frombits(uint64(2*lane) | uint64(2*lane+1)<<32))
}

func (r *rowwise[T]) addBand(first int, rows [][]term[T]) {
	b := band[T]{first: first, rows: len(rows), top: r.src[1] - shuffledRows}
	for _, t := range slices.Concat(rows...) {
		b.top, b.bottom = min(b.top, t.from), max(b.bottom, t.from+1)
	}
	b.bottom = max(b.bottom, b.top+shuffledRows)
	for _, terms := range rows {
		b.mixes = append(b.mixes, len(terms))
		for _, t := range terms {
			b.mixes, b.weights = append(b.mixes, t.from-b.top), append(b.weights, t.weight)
		}
	}
	r.bands, r.room = append(r.bands, b), max(r.room, (b.bottom-b.top)*r.dst[2], b.rows*r.src[2])
}

// run shuffles on the side that has fewer rows.
func (r *rowwise[T]) run(dst, src []T) {
	dstPlane, srcPlane, dstWidth, srcWidth := r.dst.Volume(), r.src.Volume(), r.dst[2], r.src[2]
	pool.For(len(dst)/dstPlane*len(r.bands), grain*len(r.bands)/max(dstPlane, srcPlane), func(from, to int) {
		between := pool.Borrow[T](r.room)
		defer between.Return()
		for i := from; i < to; i++ {
			plane, b := i/len(r.bands), &r.bands[i%len(r.bands)]
			y, x := dst[plane*dstPlane+b.first*dstWidth:], src[plane*srcPlane+b.top*srcWidth:]
			if r.dst[1] > r.src[1] {
				shuffleRowsVector(between.Data, x, r.lanes, r.shuffles, b.bottom-b.top, dstWidth, srcWidth)
				mixRowsVector(y, between.Data, b.weights, b.mixes, b.rows, dstWidth)
			} else {
				mixRowsVector(between.Data, x, b.weights, b.mixes, b.rows, srcWidth)
				shuffleRowsVector(y, between.Data, r.lanes, r.shuffles, b.rows, dstWidth, srcWidth)
			}
		}
	})
}

// linear is a map from X [planes, in...] to Y [planes, out...], which key names whatever the number of planes.
type linear[T kernel.Float] struct {
	key     any
	in, out kernel.Spatial
	build   func() *planeMap[T]
}

// known holds the rowwise form of recent maps, or nil for those that have none.
var known struct {
	maps  sync.Map
	count atomic.Int64
}

const mostKnown = 256

func (l linear[T]) rowwise(transposed bool) *rowwise[T] {
	if !isa.Vector || l.in[0] > 1 || l.out[0] > 1 || min(l.in[1], l.out[1]) < shuffledRows || min(l.in[2], l.out[2]) < isa.Lanes[T]() ||
		max(l.in[1], l.out[1], l.in[2], l.out[2]) > longestSide || max(l.in.Volume(), l.out.Volume()) < smallestPlane {
		return nil
	}
	key := [...]any{l.key, transposed, T(0)}
	r, found := known.maps.Load(key)
	if !found {
		if known.count.Add(1)%mostKnown == 0 {
			known.maps.Clear()
		}
		m := l.build()
		defer m.release()
		if m.axes[0].isIdentity() {
			r = newRowwise(m, transposed)
		}
		known.maps.Store(key, r)
	}
	form, _ := r.(*rowwise[T])
	return form
}

// apply sets dst from src, which are Y and X or, if transposed, their gradients the other way round.
func (l linear[T]) apply(dst, src kernel.Buffer, transposed bool) error {
	switch r, to, from := l.rowwise(transposed), kernel.Elems[T](dst), kernel.Elems[T](src); {
	case r != nil:
		r.run(to, from)
		return nil
	case transposed:
		return l.build().spread(from, to)
	default:
		return l.build().blend(to, from)
	}
}
