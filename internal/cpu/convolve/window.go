package convolve

import (
	"slices"

	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/kernel"
)

// window is the layout of a copy of what a box reads from one image and channel of src, with its
// padding written out. Long stretches that no tap reads are left out, so a wide dilation or stride
// costs nothing.
type window struct {
	whole          kernel.Spatial // of src
	step, slotStep kernel.Spatial // from one cell to the next, in src and in the window
	spans          [3][]span
	size           kernel.Spatial
	offsets, slots [3][]int // what the first cell reads, and where it finds that
}

// span is len elements along an axis that start at position from of src and slot of the window.
type span struct{ from, slot, len int }

// newWindow returns the window of a box whose cells read src at the given rising offsets.
func newWindow(whole, step, cells kernel.Spatial, offsets [3][]int) *window {
	w := &window{whole: whole, step: step, slotStep: step, offsets: offsets}
	for a, waste := range [...]int{1, 1, 16} { // a row is copied fastest whole
		for _, offset := range offsets[a] {
			w.slots[a] = append(w.slots[a], w.cover(a, offset, (cells[a]-1)*step[a]+1))
		}
		if w.size[a] <= waste*cells[a]*len(offsets[a]) {
			continue
		}
		w.spans[a], w.size[a], w.slotStep[a] = nil, 0, len(offsets[a]) // each cell gets slots of its own
		for i := range cells[a] * len(offsets[a]) {
			w.spans[a] = append(w.spans[a], span{i/len(offsets[a])*step[a] + offsets[a][i%len(offsets[a])], i, 1})
			w.size[a]++
		}
		for i := range w.slots[a] {
			w.slots[a][i] = i
		}
	}
	return w
}

// cover extends an axis to hold n elements from a position on, and returns the slot of the first.
func (w *window) cover(a, from, n int) int {
	if i := len(w.spans[a]) - 1; i < 0 || from > w.spans[a][i].from+w.spans[a][i].len {
		w.spans[a] = append(w.spans[a], span{from: from, slot: w.size[a]})
	}
	last := &w.spans[a][len(w.spans[a])-1]
	last.len = from + n - last.from
	w.size[a] = last.slot + last.len
	return last.slot + from - last.from
}

// slot returns where along an axis the first cell finds an offset.
func (w *window) slot(axis, offset int) int {
	i, _ := slices.BinarySearch(w.offsets[axis], offset)
	return w.slots[axis][i]
}

// position returns where in the window the first cell finds an offset.
func (w *window) position(offset kernel.Spatial) int {
	return index(w.size, kernel.Spatial{w.slot(0, offset[0]), w.slot(1, offset[1]), w.slot(2, offset[2])})
}

// cellSteps returns the distances in the window from one image or cell to the next, where
// an element takes width places.
func (w *window) cellSteps(width int) extent {
	return extent{w.size.Volume() * width, w.slotStep[0] * w.size[1] * w.size[2] * width, w.slotStep[1] * w.size[2] * width, w.slotStep[2] * width}
}

// start returns the position in a plane of src nearest to the first that a box reads.
func (w *window) start(b *box) int {
	at := 0
	for a := range w.whole {
		at = at*w.whole[a] + min(max(b.first[a+1]*w.step[a]+w.spans[a][0].from, 0), w.whole[a]-1)
	}
	return at
}

// rowTable returns the places of consecutive elements of src, for Gather: of whole rows where
// the window holds them, and else of one row.
func (w *window) rowTable(width int) []int {
	size := extent{1, 1, 1, min(w.size[2], w.whole[2])}
	if size[3] == w.whole[2] {
		size[2] = min(w.size[1], w.whole[1])
	}
	return offsets(size, extent{0, 0, w.size[2] * width, width})
}

// cuts is, along each axis, the parts of a window's spans that lie inside src.
type cuts [3][]span

func covers(cut []span, slot int) bool {
	return slices.ContainsFunc(cut, func(s span) bool { return s.slot <= slot && slot < s.slot+s.len })
}

func sameSlots(a, b []span) bool {
	return slices.EqualFunc(a, b, func(a, b span) bool { return a.slot == b.slot && a.len == b.len })
}

// source is a worker's copies of a window. Padding is zeroed only where the last box left data.
type source[T kernel.Float] struct {
	elems       []T
	first       kernel.Spatial // cell that the window is aimed at
	cuts, stale cuts
	pieces      []piece
	dirty       bool // whether elems may hold anything anywhere
}

// aim moves the window to a box. The memory holds copies of it, pitch apart, whose elements take
// width places each.
func (s *source[T]) aim(w *window, b *box, width, images, channels, pitch int) {
	if !s.dirty && s.first == b.first.spatial() {
		return
	}
	s.first, s.cuts, s.stale = b.first.spatial(), s.stale, s.cuts
	for a, spans := range w.spans {
		s.cuts[a] = s.cuts[a][:0]
		for _, part := range spans {
			start := b.first[a+1]*w.step[a] + part.from
			if from, to := max(start, 0), min(start+part.len, w.whole[a]); from < to {
				s.cuts[a] = append(s.cuts[a], span{from, part.slot + from - start, to - from})
			}
		}
	}
	s.pieces = s.cuts.appendPieces(s.pieces[:0], w)
	switch {
	case s.dirty || !sameSlots(s.cuts[2], s.stale[2]):
		clear(s.elems)
		s.dirty = false
	case !sameSlots(s.cuts[0], s.stale[0]) || !sameSlots(s.cuts[1], s.stale[1]):
		row := w.size[2] * width
		for i := range w.size[0] * w.size[1] {
			z, y := i/w.size[1], i%w.size[1]
			if covers(s.stale[0], z) && covers(s.stale[1], y) && (!covers(s.cuts[0], z) || !covers(s.cuts[1], y)) {
				for n := range images * channels {
					clear(s.elems[n/images*pitch+n%images*w.size.Volume()*width+i*row:][:row])
				}
			}
		}
	}
}

// piece is a rectangle of src in a window, with its position in both.
type piece struct{ slot, from, rows, columns int }

func (c *cuts) appendPieces(pieces []piece, w *window) []piece {
	for _, z := range c[0] {
		for depth := range z.len {
			for _, y := range c[1] {
				for _, x := range c[2] {
					pieces = append(pieces, piece{((z.slot+depth)*w.size[1]+y.slot)*w.size[2] + x.slot,
						((z.from+depth)*w.whole[1]+y.from)*w.whole[2] + x.from, y.len, x.len})
				}
			}
		}
	}
	return pieces
}

// copyPlanes fills a copy of the window for each of some channels, pitch apart.
func (s *source[T]) copyPlanes(r *lines.Routines[T], w *window, dst, planes []T, channels, pitch int) {
	for _, p := range s.pieces {
		if p.columns == max(w.whole[2], w.size[2]) {
			p.rows, p.columns = 1, p.rows*p.columns
		}
		r.CopyRows(dst[p.slot:], planes[p.from:], p.columns,
			lines.Loop{Count: channels, Dst: pitch, Src: w.whole.Volume()}, lines.Loop{Count: p.rows, Dst: w.size[2], Src: w.whole[2]})
	}
}

// gatherLines fills one copy of the window whose elements are lines, from planes step apart.
func (s *source[T]) gatherLines(r *lines.Routines[T], w *window, rowTable []int, dst, planes []T, step, lanes int) {
	for _, p := range s.pieces {
		if p.columns == w.whole[2] {
			p.rows, p.columns = 1, p.rows*p.columns
		}
		for y := range p.rows {
			r.Gather(dst[(p.slot+y*w.size[2])*r.Lanes:], planes[p.from+y*w.whole[2]:], step, lanes, rowTable[:p.columns])
		}
	}
}
