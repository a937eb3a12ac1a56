package convolve

import (
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/kernel"
)

// implicit is convolution as a matrix product whose left operand is never written out: its element
// for a cell and a tap lies in the window at the sum of their offsets. The lanes hold output
// channels, and each element of src is broadcast across them. With acrossGroups, which suits
// depthwise convolution, they hold groups, and an element of the window is a line.
type implicit[T kernel.Float] struct {
	common[T]
	product    lines.Product[T]
	element    int   // the places that an element of the window takes
	pitch      int   // from one channel's windows to the next
	images     int   // in a full box
	cellAt     []int // in the window
	tapAt      [][]int
	cellPairAt []int // for a weight gradient that rounds
	rowTable   []int
}

func newImplicit[T kernel.Float](p *problem, r *lines.Routines[T], acrossGroups bool) *implicit[T] {
	m := &implicit[T]{common: newCommon(p, r), product: r.Broadcast, element: 1}
	if acrossGroups {
		m.acrossGroups, m.product, m.element, m.teamSize = true, r.Lanewise, r.Lanes, 1
	}
	return m
}

func (m *implicit[T]) estimate(size extent) costs {
	w, cells, phases, depth := m.plainWindow(size.spatial()), size.volume(), m.phaseCounts().Volume(), m.in*m.kernel.Volume()
	windows := size[0] * m.in
	c := costs{
		load:       m.copyCycles(w, size[0]),
		produce:    phases*productCycles(cells, depth/phases) + size[0]*callCycles + cells*m.cell.Volume()*moveCycles,
		pack:       depth * moveCycles,
		workLines:  windows*w.size.Volume()*m.element/m.Lanes + cells*phases,
		panelLines: depth,
	}
	if m.acrossGroups {
		c.load = windows * (callCycles + w.size.Volume()*moveCycles)
		c.produce += c.produce / 5
	}
	if m.rounds {
		return m.roundedCosts(c, size)
	}
	return c
}

func (m *implicit[T]) prepare(size extent) {
	m.prepareTaps(size)
	m.cellAt = offsets(size, m.window.cellSteps(m.element))
	perPhase := len(m.cellAt) * m.Lanes
	m.prepareFrame(size, perPhase, size.spatial(), m.Lanes)
	if m.rounds {
		m.prepareRounding(size)
	}
}

// prepareTaps lays out the window, and the panel: by phase, then input channel, then tap.
func (m *implicit[T]) prepareTaps(size extent) {
	m.window, m.images = m.plainWindow(size.spatial()), size[0]
	m.rowTable = m.window.rowTable(m.element)
	m.pitch = m.staggered(m.images * m.window.size.Volume() * m.element)
	taps, line := m.kernel.Volume(), 0
	m.filterAt = make([]int, m.in*taps)
	for _, phases := range points(m.phaseCounts()) {
		var tapAt []int
		for channel := range m.in {
			m.eachTap(phases, func(weight int, offset kernel.Spatial) {
				tapAt = append(tapAt, channel*m.pitch+m.window.position(offset)*m.element)
				m.filterAt[channel*taps+weight] = line * m.Lanes
				line++
			})
		}
		m.tapAt = append(m.tapAt, tapAt)
	}
	m.needs = needs{source: m.in * m.pitch, panel: line * m.Lanes}
}

func (m *implicit[T]) load(s *scratch[T], src []T, band int, b *box) {
	if !m.acrossGroups {
		m.loadPlanes(s, src, band, b, m.images, m.pitch)
		if m.rounds {
			m.pairSource(s)
		}
		return
	}
	w, group := m.window, band*m.width
	s.source.aim(w, b, m.Lanes, m.images, m.in, m.pitch)
	for image := range b.size[0] {
		for channel := range m.in {
			s.source.gatherLines(m.Routines, w, m.rowTable, s.source.elems[channel*m.pitch+image*w.size.Volume()*m.Lanes:],
				m.planes(src, b, image, group, channel), m.in*w.whole.Volume(), min(m.width, m.groups-group))
		}
	}
}

func (m *implicit[T]) pack(s *scratch[T], panel, w []T, c bundle) {
	if m.rounds {
		m.packPairs(s, panel, w, c)
		return
	}
	m.moveFilters(panel, w, c, m.Gather)
}

func (m *implicit[T]) unpack(_ *scratch[T], dw, panel []T, c bundle) {
	m.moveFilters(panel, dw, c, m.Scatter)
}

func (m *implicit[T]) produce(s *scratch[T], u team) {
	windows, panels, biases := s.source.elems, s.panelsOf(u), s.biasesOf(u)
	if m.rounds {
		windows = s.operand
	}
	batch := lines.Batch{Count: 1, Next: len(panels), Team: u.apart(len(s.out), s.panelSize, m.Lanes)}
	for phase, tapAt := range m.tapAt {
		m.multiply(m.product, s.outs[phase*len(m.cellAt)*m.Lanes:], windows, panels, biases, 0,
			m.cellAt[:s.box.size.volume()], tapAt, batch)
		panels = panels[len(tapAt)*m.Lanes:]
	}
}

func (m *implicit[T]) accumulate(s *scratch[T], u team) {
	if m.rounds {
		m.accumulatePairs(s, u)
		return
	}
	panels, batch := s.panelsOf(u), lines.Batch{Count: 1, Team: u.apart(s.panelSize, len(s.out), s.panelSize)}
	for phase, tapAt := range m.tapAt {
		m.multiply(m.product, panels, s.source.elems, s.outs[phase*len(m.cellAt)*m.Lanes:], panels, m.Lanes,
			tapAt, m.cellAt[:s.box.size.volume()], batch)
		panels = panels[len(tapAt)*m.Lanes:]
	}
}
