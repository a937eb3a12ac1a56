package convolve

import (
	"math/bits"
	"slices"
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
	links  []link   // of one bundle and phase
}

// link is a tap and channel of src at which some lanes of a bundle have weights that are not zero.
type link struct {
	at             int // among the masks, from the start of a window
	channel, lanes uint16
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
	padding := size
	for _, part := range s.source.pieces {
		padding -= part.rows * part.columns
	}
	if blank == padding {
		p.covered++
	}
	p.settled = p.covered == s.box.size[0] && !p.sparse && !m.readsBlank
}

// eachResult calls visit with each line of a phase in s.out, and where its window starts among the masks.
func (m *winograd[T]) eachResult(b *box, phase int, visit func(at, window int)) {
	steps := m.window.cellSteps(1)
	down, across := m.axes[1].step*m.window.size[2], m.axes[2].step
	m.eachRow(b, phase, func(image, z, y, at, length int) {
		for x := range length {
			visit(at+x*m.Lanes, image*steps[0]+z*steps[1]+y*down+x*across)
		}
	})
}

// restoreZeros sets each result whose terms are all zero to its bias.
func (m *winograd[T]) restoreZeros(s *scratch[T], panel, bias []T, finite bool) {
	if s.support.settled {
		return
	}
	for _, at := range m.blankLines(s) {
		if finite {
			copy(s.out[at:], bias)
		} else {
			restore(s.out[at:], bias, laneMask(m.Lanes))
		}
	}
	masks, sparse := m.filterMasks(panel)
	if *sparse {
		for phase := range m.taps {
			m.restoreLanes(s, phase, masks, bias)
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

// blankLines lists them once for all the bundles of a box.
func (m *winograd[T]) blankLines(s *scratch[T]) []int {
	p := &s.support
	if p.listed {
		return p.blank
	}
	size := len(p.masks) / m.inLines
	merged := resized(p.merged, size)
	copy(merged, p.masks)
	for line := 1; line < m.inLines; line++ {
		for i, mask := range p.masks[line*size:][:len(merged)] {
			merged[i] |= mask
		}
	}
	p.merged, p.blank, p.listed = merged, p.blank[:0], true
	for phase, taps := range m.taps {
		m.eachResult(&s.box, phase, func(at, window int) {
			for i := range taps {
				if merged[window+taps[i].inWindow] != 0 {
					return
				}
			}
			p.blank = append(p.blank, at)
		})
	}
	return p.blank
}

// restoreLanes is for the lines that are not blank, in a bundle whose zero weights make its lanes differ.
func (m *winograd[T]) restoreLanes(s *scratch[T], phase int, filters []uint16, bias []T) {
	p, shift := &s.support, bits.TrailingZeros(uint(m.Lanes))
	var reached uint16 // a filter of zeros gives its bias already
	p.links = p.links[:0]
	for _, t := range m.taps[phase] {
		for c := range m.in {
			lanes := filters[m.filterAt[c*m.kernel.Volume()+t.weight]>>shift]
			if lanes != 0 {
				p.links = append(p.links, link{c>>shift*len(p.merged) + t.inWindow, uint16(c & (m.Lanes - 1)), lanes})
				reached |= lanes
			}
		}
	}
	next, _ := slices.BinarySearch(p.blank, phase*m.outPhase)
	m.eachResult(&s.box, phase, func(at, window int) {
		if next < len(p.blank) && p.blank[next] == at {
			next++
			return
		}
		restore(s.out[at:], bias, int(idleLanes(p.links, p.masks[window:], reached)))
	})
}

// idleLanes returns the lanes that no link joins to an element that is not zero.
func idleLanes(links []link, masks []uint16, lanes uint16) uint16 {
	for i := 0; i < len(links) && lanes != 0; i++ {
		l := &links[i]
		lanes &^= l.lanes & -(masks[l.at] >> (l.channel & 15) & 1)
	}
	return lanes
}
