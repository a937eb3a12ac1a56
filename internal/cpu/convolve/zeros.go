package convolve

import (
	"math/bits"
	"unsafe"
)

// Winograd's method leaves rounding errors in a result whose terms are all zero. Such results are found
// from masks that say which lanes of src and of the filters are not zero, so no other result is touched.

// support is where a box of src is not zero.
type support struct {
	masks   []uint16 // by image, then element of the window, for each line of channels
	sparse  bool     // whether any of the task's weights is zero
	covered int      // the images in which each element was seen to have a channel that is not zero
	settled bool     // whether no result can be a sum of zeros, so that masks is not kept up

	merged []uint16 // masks for all channels at once
	blank  []int    // the lines of s.out whose windows are all zero
	listed bool     // whether blank is that of this box
}

func (p *support) forget() { p.settled, p.listed = false, false }

func laneMask(lanes int) int { return 1<<lanes - 1 }

// filterMasks returns a mask for each line of a panel's filters before their transform, and whether any weight is zero.
func (m *winograd[T]) filterMasks(panel []T) (masks []uint16, sparse *bool) {
	all := unsafe.Slice((*uint16)(unsafe.Pointer(&m.notes(panel)[0])), 1+m.rawLines())
	return all[1:], (*bool)(unsafe.Pointer(&all[0]))
}

// surveyFilters sets the masks of a panel from its filters in s.products.
func (m *winograd[T]) surveyFilters(s *scratch[T], panel []T, c bundle) {
	masks, sparse := m.filterMasks(panel)
	*sparse = m.Above(masks, s.products, s.zeros, 0, laneMask(c.count), laneMask(c.count)) < len(m.filterAt)
}

func (m *winograd[T]) beginSupport(s *scratch[T], t task) {
	p := &s.support
	p.masks, p.sparse = resized(p.masks, m.inLines*m.size[0]*m.window.size.Volume()), false
	for i := range t.bundles {
		_, sparse := m.filterMasks(s.panel(i))
		p.sparse = p.sparse || *sparse
	}
}

// surveyWindow sets the masks of the line of channels in s.source. Usually the first line settles the box.
func (m *winograd[T]) surveyWindow(s *scratch[T], line, image, lanes int) {
	p, size := &s.support, m.window.size.Volume()
	if p.settled {
		return
	}
	if image == 0 {
		p.covered = 0
	}
	blank := m.Above(p.masks[(line*m.size[0]+image)*size:][:size], s.source.elems, s.zeros, 0, laneMask(lanes), 0)
	for _, part := range s.source.pieces {
		blank += part.rows * part.columns
	}
	if blank == size { // only the padding is
		p.covered++
	}
	p.settled = p.covered == s.box.size[0] && !p.sparse && !m.readsBlank
}

// eachResult calls visit with each line of the box in s.out, where its window starts among the masks, and its taps.
func (m *winograd[T]) eachResult(b *box, visit func(at, window int, taps []placedTap)) {
	steps := m.window.cellSteps(1)
	down, across := m.axes[1].step*m.window.size[2], m.axes[2].step
	for phase, taps := range m.taps {
		m.eachRow(b, phase, func(image, z, y, at, length int) {
			for x := range length {
				visit(at+x*m.Lanes, image*steps[0]+z*steps[1]+y*down+x*across, taps)
			}
		})
	}
}

// restoreZeros sets each result whose terms are all zero to its bias.
func (m *winograd[T]) restoreZeros(s *scratch[T], panel, bias []T) {
	switch masks, sparse := m.filterMasks(panel); {
	case s.support.settled:
	case *sparse:
		m.restoreLanes(s, masks, bias)
	default:
		for _, at := range m.blankLines(s) {
			restore(s.out[at:], bias, laneMask(m.Lanes))
		}
	}
}

// restore leaves a NaN alone: zero times an infinity is one.
func restore[T float32 | float64](line, bias []T, lanes int) {
	for ; lanes != 0; lanes &= lanes - 1 {
		l := bits.TrailingZeros(uint(lanes))
		if isFinite(line[l]) {
			line[l] = bias[l]
		}
	}
}

// blankLines serves all bundles that have no zero weight.
func (m *winograd[T]) blankLines(s *scratch[T]) []int {
	p := &s.support
	if p.listed {
		return p.blank
	}
	size := len(p.masks) / m.inLines
	merged := append(p.merged[:0], p.masks[:size]...)
	for line := 1; line < m.inLines; line++ {
		for i, mask := range p.masks[line*size:][:len(merged)] {
			merged[i] |= mask
		}
	}
	p.merged, p.blank, p.listed = merged, p.blank[:0], true
	m.eachResult(&s.box, func(at, window int, taps []placedTap) {
		for i := range taps {
			if merged[window+taps[i].inWindow] != 0 {
				return
			}
		}
		p.blank = append(p.blank, at)
	})
	return p.blank
}

// restoreLanes is for a bundle with zero weights, whose lanes differ in what they read.
func (m *winograd[T]) restoreLanes(s *scratch[T], filters []uint16, bias []T) {
	var reached uint16 // a filter of zeros gives its bias already
	for _, mask := range filters {
		reached |= mask
	}
	masks, size, volume := s.support.masks, len(s.support.masks)/m.inLines, m.kernel.Volume()
	shift := bits.TrailingZeros(uint(m.Lanes))
	m.eachResult(&s.box, func(at, window int, taps []placedTap) {
		idle := reached
		for line := 0; line < m.inLines && idle != 0; line++ {
			for i := 0; i < len(taps) && idle != 0; i++ {
				filterAt := m.filterAt[line*m.Lanes*volume+taps[i].weight:]
				for live := masks[line*size+window+taps[i].inWindow]; live != 0 && idle != 0; live &= live - 1 {
					idle &^= filters[filterAt[bits.TrailingZeros16(live)*volume]>>shift]
				}
			}
		}
		restore(s.out[at:], bias, int(idle))
	})
}
