package cpu

import (
	"sync/atomic"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

const (
	runLength    = 256     // indices that are turned into cells at a time
	scatterGrain = 1 << 12 // indices that make a part worth handing to another core
	minStrip     = 32      // columns that are worth walking on their own
)

// onCells works on the cells that the indices from position at onwards name.
type onCells func(at int, cells []int)

// sweep walks the index of a kernel.Lines in order, and turns runs of it into cells. Kernels
// then have one plain loop, whatever the shape and the type of the index.
type sweep struct {
	kernel.Lines
	planes           // a steps through the index, and b through the array but not along the axis
	offsets  []int   // of the lines in a run that starts a row, from that of the first
	locate   locator // for the type of the index
	badIndex atomic.Bool
}

type locator func(s *sweep, cells []int, at, line int) bool

func newSweep(l kernel.Lines) *sweep {
	var loops nest
	along := axis{l.Len, l.IndexStride, 0}
	for i, n := range l.Shape {
		if l.IndexStrides[i] < along.a {
			loops.push(along)
			along = axis{n: 1}
		}
		loops.push(axis{n, l.IndexStrides[i], l.Strides[i]})
	}
	loops.push(along)
	s := &sweep{Lines: l, planes: loops.planes()}
	s.locate = byIndexType[locator](l.Index, locate[uint8], locate[uint16], locate[uint32], locate[int32], locate[int64])
	s.offsets = make([]int, min(runLength, s.rows.n*s.cols.n))
	for i, row, col := 0, 0, 0; i < len(s.offsets); i++ {
		s.offsets[i] = row*s.rows.b + col*s.cols.b
		if col++; col == s.cols.n {
			row, col = row+1, 0
		}
	}
	return s
}

// locate fills in the cells of a run, and reports whether its indices are all in range.
func locate[I kernel.Index](s *sweep, cells []int, at, line int) bool {
	return vec.Locate(cells, kernel.Elems[I](s.Index)[at:], s.offsets, line, s.Stride, s.Rows)
}

// visit covers positions [from, to) of the index. It stops at a bad index.
func (s *sweep) visit(from, to int, cells []int, do onCells) {
	for from < to {
		_, line, rows, cols := s.block(from, min(from+len(cells), to))
		run := cells[:rows*cols]
		if !s.locate(s, run, from, line) {
			s.badIndex.Store(true)
			return
		}
		do(from, run)
		from += len(run)
	}
}

// spans calls do on parts ranges that cover [0, n), each with room for a run.
func (s *sweep) spans(n, parts int, do func(part, from, to int, cells []int)) {
	const apart = 1024 // or one worker's prefetches would take the lines of the next
	pool.RunWith(parts, runLength+apart, func(part int, cells []int) {
		from, to := pool.Span(n, parts, part)
		do(part, from, to, cells[:len(s.offsets)])
	})
}

// reading is for work that only reads its cells.
func (s *sweep) reading(do onCells) {
	s.spans(s.Index.Len, pool.Parts(s.Index.Len, scatterGrain), func(_, from, to int, cells []int) { s.visit(from, to, cells, do) })
}

// slab is the indices of one position on the axes before the axis.
func (s *sweep) slab() int { return s.Len * s.IndexStride }

// writing gives each line whole, and in order, to one worker: by slabs, or by strips of the only one.
func (s *sweep) writing(do onCells) {
	if slabs := s.Index.Len / s.slab(); slabs > 1 {
		s.spans(slabs, pool.Parts(slabs, scatterGrain/s.slab()), func(_, from, to int, cells []int) {
			s.visit(from*s.slab(), to*s.slab(), cells, do)
		})
		return
	}
	strips := max(min(s.IndexStride/minStrip, s.Index.Len/scatterGrain, pool.Workers()), 1)
	s.spans(s.IndexStride, strips, func(_, from, to int, cells []int) {
		if strips == 1 {
			s.visit(0, s.Index.Len, cells, do)
			return
		}
		for row := 0; row < s.Index.Len; row += s.IndexStride {
			s.visit(row+from, row+to, cells, do)
		}
	})
}
