package convolve

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// The terms of a weight's gradient are all zero if its channels of src and dst, shifted by its tap, are
// nowhere both nonzero. Winograd's method then leaves a rounding error. So each gradient that is small
// enough to be one is searched for a term that is not zero, and is cleared if it has none.

// overlap is what a task needs for that search.
type overlap[T kernel.Float] struct {
	srcSquares     []T      // the sum for each channel
	masks          []uint16 // of the gradients that are too large to be rounding errors
	first          extent   // cell of the task
	images         int      // that its boxes lie in
	srcUse, dstUse []use    // by channel, then image
	budget         int      // how many more elements the task may search
}

// use says whether a plane has anything but zeros.
type use uint8

const (
	unknown use = iota
	unused
	used
)

func (m *winograd[T]) beginOverlap(s *scratch[T], t task) {
	o := &s.overlap
	o.srcSquares, o.masks = resized(o.srcSquares, m.inLines*m.Lanes), resized(o.masks, m.rawLines())
	clear(o.srcSquares)
	for i := range t.bundles {
		clear(m.notes(s.panel(i))[:m.Lanes])
	}
	boxes := tiling{m.cells(), m.size}
	last := boxes.box(t.endBox - 1)
	o.first = boxes.box(t.firstBox).first
	o.images = last.first[0] + last.size[0] - o.first[0]
	o.srcUse, o.dstUse = resized(o.srcUse, m.in*o.images), resized(o.dstUse, m.Lanes*o.images)
	clear(o.srcUse)
	// Searching more than this takes as long as the plain plan does.
	products := (t.endBox - t.firstBox) * m.size.volume() * t.bundles * len(m.taps) * m.points * m.depth
	o.budget = max(products, 1<<16)
}

// roundingBound, times the norms of two channels, bounds the rounding error in the gradients between them.
// It is not proved, but is over ten times the largest error measured. least is added to a channel's sum of
// squares, to make up for those that underflow.
func roundingBound[T kernel.Float]() (bound T, least float64) {
	if unsafe.Sizeof(bound) == 4 {
		return 0x1p-13, 0x1p-96
	}
	return 0x1p-32, 0x1p-960
}

// mendGrad clears the gradients that unpack has just written, and left in s.products, if their terms are all zero.
func (m *winograd[T]) mendGrad(j *job[T], s *scratch[T], t task, dw, panel []T, c bundle) {
	if m.rounds { // nearly all would be small enough
		return
	}
	o, limits, all := &s.overlap, m.notes(panel)[:m.Lanes], laneMask(c.count)
	bound, least := roundingBound[T]()
	norm := func(squares T) T { return T(math.Sqrt(float64(squares) + least)) }
	for l, squares := range limits {
		limits[l] = bound * norm(squares)
	}
	clear(o.dstUse)
	volume, run, shift := m.kernel.Volume(), m.down.Filter.In*m.across.Filter.In, bits.TrailingZeros(uint(m.Lanes))
	for channel, squares := range o.srcSquares[:m.in] {
		large := 0
		for first := channel * run; first < len(o.masks); first += m.in * run {
			large += m.Above(o.masks[first:][:run], s.products[first*m.Lanes:], limits, norm(squares), all, all)
		}
		if large == len(o.masks)/m.in {
			continue
		}
		for weight, at := range m.filterAt[channel*volume:][:volume] {
			for small := all &^ int(o.masks[at>>shift]); small != 0; small &= small - 1 {
				l := bits.TrailingZeros(uint(small))
				if s.products[at+l] != 0 && !m.hasTerm(j, o, t.band, channel, c.first, l, weight) {
					dw[c.weight+l*c.weightStep+channel*m.inStep+weight] = 0
				}
			}
		}
		if o.budget < 0 {
			j.unmended.Store(true)
			return
		}
	}
}

// hasTerm reports whether the task's images give a weight a term that is not zero. The weight joins a channel
// of src to a lane of the bundle that starts at first. It is true too once the budget is spent.
func (m *winograd[T]) hasTerm(j *job[T], o *overlap[T], band, channel, first, lane, weight int) bool {
	srcSize, dstSize := m.window.whole.Volume(), m.frame.whole.Volume()
	if j.squares != nil {
		dstSize /= 4
	}
	for i := range o.images {
		image := o.first[0] + i
		src := j.src[((image*m.groups+band)*m.in+channel)*srcSize:][:srcSize]
		at := (image*m.frame.channels + first + lane) * dstSize
		dst := j.dst[at:][:dstSize]
		if !isUsed(&o.srcUse[channel*o.images+i], src) || !isUsed(&o.dstUse[lane*o.images+i], dst) {
			continue
		}
		var choice []T
		if j.squares != nil {
			choice = j.choice[at:]
		}
		if o.budget < 0 || m.meets(o, &m.paths[weight], src, dst, choice) {
			return true
		}
	}
	return false
}

func isUsed[T kernel.Float](known *use, plane []T) bool {
	if *known == unknown {
		*known = unused
		if slices.ContainsFunc(plane, func(x T) bool { return x != 0 }) {
			*known = used
		}
	}
	return *known == used
}

// path is the pairs of elements of src and dst that a tap multiplies, along each axis.
type path [3]struct{ src, dst, count int }

func (p *problem) pathOf(weight int) (pairs path) {
	for a := len(p.axes) - 1; a >= 0; a-- {
		x, k := &p.axes[a], weight%p.kernel[a]
		weight /= p.kernel[a]
		for _, phase := range x.phases {
			for _, t := range phase.taps {
				if t.weight != k {
					continue
				}
				skipped := ints.CeilDiv(max(-t.offset, 0), x.step)
				src, dst := skipped*x.step+t.offset, skipped*x.cell+phase.first
				pairs[a].src, pairs[a].dst = src, dst
				pairs[a].count = min(ints.CeilDiv(max(x.src-src, 0), x.step), ints.CeilDiv(max(x.dst-dst, 0), x.cell))
			}
		}
	}
	return pairs
}

// meets reports whether two planes are both nonzero at any pair of a path. With choice, dst is pooled.
func (m *winograd[T]) meets(o *overlap[T], p *path, src, dst, choice []T) bool {
	deep, down, across := &m.axes[0], &m.axes[1], &m.axes[2]
	for z := range p[0].count {
		for y := range p[1].count {
			from := ((p[0].src+z*deep.step)*down.src+p[1].src+y*down.step)*across.src + p[2].src
			row := (p[0].dst+z*deep.cell)*down.dst + p[1].dst + y*down.cell
			for x := range p[2].count {
				if src[from+x*across.step] == 0 {
					continue
				}
				column := p[2].dst + x*across.cell
				at := row*across.dst + column
				if choice != nil {
					at = row>>1*across.dst>>1 + column>>1
				}
				if dst[at] != 0 && (choice == nil || choice[at] == T(row&1*2+column&1)) {
					return true
				}
			}
			o.budget -= p[2].count
		}
	}
	return false
}
