package convolve

import (
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// winograd computes tiles of dst by minimal filtering along height and width: it transforms
// tiles of src and the filters to a few points, multiplies point by point, which over channels
// is a matrix product, and transforms back. Taps in depth join the channels in that product.
// So do the phases of src under a stride, each of which meets a shorter filter.
type winograd[T kernel.Float] struct {
	common[T]
	down, across *lines.Scheme[T]
	offsets      [3][]int
	srcPhases    kernel.Spatial // 1 in depth
	points       int
	depth        int // of the products
	inLines      int

	// From one point to the next in s.operand, s.products and a panel.
	operandPitch, productPitch, panelPitch int

	slice, sheet      int // one slice of tiles in s.operand, and those of all images
	outSlice          int
	tileAt, depthAt   []int
	rowTable          []int
	data              stage[T]
	filter, filterT   stage[T]
	output, outputT   stage[T]
	size              extent
	outPhase, rawSize int

	taps       [][]placedTap // of each phase
	paths      []path        // of each weight in a filter
	readsBlank bool          // whether some window is all padding
}

// placedTap is a tap of a filter, and what it reads for the first element of a phase.
type placedTap struct {
	weight   int
	offset   kernel.Spatial // in src
	inWindow int
}

// maxStride keeps a tile's window small.
const maxStride = 4

// schemesFor returns the schemes that suit an axis.
func schemesFor[T kernel.Float](x *axis, r *lines.Routines[T]) (fit []*lines.Scheme[T]) {
	taps := ints.CeilDiv(x.span(), x.step)
	for i := range r.Schemes {
		s := &r.Schemes[i] // in rising order of taps
		if x.step <= maxStride && s.Filter.In >= taps && (fit == nil || s.Filter.In == fit[0].Filter.In) {
			fit = append(fit, s)
		}
	}
	return fit
}

func newWinograds[T kernel.Float](p *problem, r *lines.Routines[T]) (all []method[T]) {
	if p.axes[0].cell > 1 {
		return nil
	}
	for _, down := range schemesFor(&p.axes[1], r) {
		for _, across := range schemesFor(&p.axes[2], r) {
			if down.Data.In*across.Data.In > 1 {
				all = append(all, newWinograd(p, r, down, across))
			}
		}
	}
	return all
}

func newWinograd[T kernel.Float](p *problem, r *lines.Routines[T], down, across *lines.Scheme[T]) *winograd[T] {
	m := &winograd[T]{common: newCommon(p, r),
		down: down, across: across, points: down.Data.In * across.Data.In, inLines: ints.CeilDiv(p.in, r.Lanes)}
	m.cell[0], m.srcPhases[0], m.offsets[0] = 1, 1, p.axes[0].offsets
	for i, scheme := range []*lines.Scheme[T]{down, across} {
		a, x := i+1, &p.axes[i+1]
		m.cell[a], m.srcPhases[a] = scheme.Output.Out*x.cell, min(x.step, x.span())
		for k := range scheme.Data.In * x.step {
			m.offsets[a] = append(m.offsets[a], x.offsets[0]+k)
		}
	}
	m.depth = len(m.offsets[0]) * m.srcPhases.Volume() * p.in
	return m
}

func (m *winograd[T]) windowOf(size extent) *window {
	step := kernel.Spatial{m.axes[0].step, m.axes[1].step * m.down.Output.Out, m.axes[2].step * m.across.Output.Out}
	return newWindow(m.srcSize(), step, size.spatial(), m.offsets)
}

func (m *winograd[T]) estimate(size extent) costs {
	w, tiles, phases := m.windowOf(size), size.volume(), m.phaseCounts().Volume()
	slices := size[0] * w.size[0] * m.srcPhases.Volume() * m.inLines
	c := costs{
		load: size[0]*m.inLines*(callCycles+w.size.Volume()*moveCycles) +
			slices*(2*callCycles+size[2]*size[3]*stageCycles(&m.down.Data, &m.across.Data)),
		produce: phases*(m.points*productCycles(tiles, m.depth)+tiles*stageCycles(&m.down.Output, &m.across.Output)+size[0]*size[1]*3*callCycles) +
			tiles*m.cell.Volume()*moveCycles,
		pack:       m.in*m.kernel.Volume()*moveCycles + phases*m.depth*stageCycles(&m.down.Filter, &m.across.Filter),
		workLines:  w.size.Volume() + m.points*(slices*size[2]*size[3]+tiles) + tiles*m.cell.Volume(),
		panelLines: phases * m.points * m.depth,
	}
	if m.rounds {
		return m.roundedCosts(c, size)
	}
	return c
}

func (m *winograd[T]) prepare(size extent) {
	m.size, m.window = size, m.windowOf(size)
	m.rowTable = m.window.rowTable(m.Lanes)
	m.slice = size[2] * size[3] * m.Lanes
	m.sheet = size[0] * m.window.size[0] * m.slice
	if m.pairsChannels() {
		m.sheet = ints.RoundUp(m.sheet+m.Lanes, 2*m.Lanes) // pairing may write half a line too many
	}
	m.operandPitch = m.staggered(m.srcPhases.Volume() * m.inLines * m.sheet)
	m.productPitch, m.panelPitch = m.staggered(size.volume()*m.Lanes), m.staggered(m.depth*m.Lanes)
	m.tileAt = offsets(size, extent{m.window.size[0] * m.slice, m.window.slotStep[0] * m.slice, size[3] * m.Lanes, m.Lanes})
	for _, offset := range m.offsets[0] {
		for phase := range m.srcPhases.Volume() {
			for c := range m.in {
				m.depthAt = append(m.depthAt, (phase*m.inLines+c/m.Lanes)*m.sheet+m.window.slot(0, offset)*m.slice+c%m.Lanes)
			}
		}
	}
	if m.pairsChannels() {
		m.halve()
	}
	m.prepareFilters()
	for weight := range m.kernel.Volume() {
		m.paths = append(m.paths, m.pathOf(weight))
	}
	m.readsBlank = m.axes[0].readsBlank() || m.axes[1].readsBlank() || m.axes[2].readsBlank()
	phases := m.phaseCounts().Volume()
	m.needs = needs{source: m.window.size.Volume() * m.Lanes, operand: m.points * m.operandPitch, strip: stripLines * m.Lanes,
		products: max(m.teamSize*m.points*m.productPitch, phases*m.rawSize), panel: phases*m.points*m.panelPitch + m.notesSize()}
	image := kernel.Spatial{size[1], size[2] * m.down.Output.Out, size[3] * m.across.Output.Out}
	m.outSlice, m.outPhase = image[1]*image[2]*m.Lanes, size[0]*image.Volume()*m.Lanes
	m.prepareFrame(size, m.outPhase, image, m.Lanes)
	m.prepareStages(image[2] * m.Lanes)
}

// prepareFilters lays out the filters before their transform: by phase of dst, then as depthAt,
// then by tap. Taps that a phase lacks stay zero.
func (m *winograd[T]) prepareFilters() {
	taps, size := m.kernel.Volume(), kernel.Spatial{m.depth, m.down.Filter.In, m.across.Filter.In}
	m.filterAt, m.rawSize = make([]int, m.in*taps), size.Volume()*m.Lanes
	m.taps = make([][]placedTap, m.phaseCounts().Volume())
	for phase, phases := range points(m.phaseCounts()) {
		m.eachTap(phases, func(weight int, offset kernel.Spatial) {
			m.taps[phase] = append(m.taps[phase], placedTap{weight, offset, m.window.position(offset)})
			var srcPhase, at kernel.Spatial
			for m.offsets[0][srcPhase[0]] != offset[0] {
				srcPhase[0]++
			}
			for a := 1; a < len(at); a++ {
				distance := offset[a] - m.offsets[a][0]
				srcPhase[a], at[a] = distance%m.axes[a].step, distance/m.axes[a].step
			}
			for c := range m.in {
				at[0] = index(m.srcPhases, srcPhase)*m.in + c
				m.filterAt[c*taps+weight] = phase*m.rawSize + index(size, at)*m.Lanes
			}
		})
	}
}

func (m *winograd[T]) prepareStages(outRow int) {
	down, across, line := m.down, m.across, m.Lanes
	atPoints := func(pitch int) grid { return grid{across.Data.In * pitch, pitch, m.size[3] * line, line} }
	steps := m.window.cellSteps(line)
	src := grid{m.axes[1].step * m.window.size[2] * line, m.axes[2].step * line, steps[2], steps[3]}
	raw := grid{row: across.Filter.In * line, column: line, tile: down.Filter.In * across.Filter.In * line}
	out := grid{outRow, line, down.Output.Out * outRow, across.Output.Out * line}

	dataPitch, filterPitch := m.operandPitch, m.panelPitch
	if m.pairsChannels() {
		dataPitch, filterPitch = m.productPitch, m.staggered(filtersAtOnce*line)
		m.needs.operand = max(m.needs.operand, m.points*filterPitch)
	}
	m.data = newStage(&down.Data, &across.Data, atPoints(dataPitch), src, line)
	m.filter = newStage(&down.Filter, &across.Filter, atPoints(filterPitch), raw, line)
	m.filterT = newStage(&down.FilterT, &across.FilterT, raw, atPoints(m.panelPitch), line)
	m.output = newStage(&down.Output, &across.Output, out, atPoints(m.productPitch), line)
	m.outputT = newStage(&down.OutputT, &across.OutputT, atPoints(m.productPitch), out, line)
}

func (m *winograd[T]) load(s *scratch[T], src []T, band int, b *box) {
	w := m.window
	s.source.aim(w, b, m.Lanes, 1, 1, 0)
	s.support.forget()
	for line := range m.inLines {
		lanes := min(m.Lanes, m.in-line*m.Lanes)
		for image := range b.size[0] {
			s.source.gatherLines(m.Routines, w, m.rowTable, s.source.elems, m.planes(src, b, image, band, line*m.Lanes),
				w.whole.Volume(), lanes)
			if m.ofWeights {
				m.AddSquares(s.overlap.srcSquares[line*m.Lanes:], s.source.elems)
			} else {
				m.surveyWindow(s, line, image, lanes)
			}
			for phase, start := range points(m.srcPhases) {
				for start[0] = range w.size[0] {
					m.transformData(s, (phase*m.inLines+line)*m.sheet+(image*w.size[0]+start[0])*m.slice,
						s.source.elems[index(w.size, start)*m.Lanes:])
				}
			}
		}
		if m.rounds && m.ofWeights {
			for phase := range m.srcPhases.Volume() {
				m.pairTiles(s, s.operand[(phase*m.inLines+line)*m.sheet:], m.operandPitch)
			}
		}
	}
}

// pointsOf returns the part of a panel for one phase of dst.
func (m *winograd[T]) pointsOf(panel []T, phase int) []T { return panel[phase*m.points*m.panelPitch:] }

// notes returns the end of a panel, which has what mending needs to know of the bundle. For weights that
// is the masks of zeros.go; for their gradient, a line with the sums of the squares of dst.
func (m *winograd[T]) notes(panel []T) []T { return m.pointsOf(panel, len(m.taps)) }

func (m *winograd[T]) notesSize() int {
	const masksToALine = lines.Bytes / 2
	return ints.CeilDiv(1+m.rawLines(), masksToALine) * m.Lanes
}

// rawLines returns the size of a bundle's filters before their transform.
func (m *winograd[T]) rawLines() int { return len(m.taps) * m.rawSize / m.Lanes }

func (m *winograd[T]) begin(s *scratch[T], t task) {
	if m.ofWeights {
		m.beginOverlap(s, t)
	} else {
		m.beginSupport(s, t)
	}
}

func (m *winograd[T]) pack(s *scratch[T], panel, w []T, c bundle) {
	phases := m.phaseCounts().Volume()
	if raw := s.products[:phases*m.rawSize]; len(raw) > len(m.filterAt)*m.Lanes {
		clear(raw)
	}
	m.moveFilters(s.products, w, c, m.Gather)
	m.surveyFilters(s, panel, c)
	for phase := range phases {
		m.transformFilters(s, m.pointsOf(panel, phase), s.products[phase*m.rawSize:])
	}
}

func (m *winograd[T]) unpack(s *scratch[T], dw, panel []T, c bundle) {
	for phase := range m.phaseCounts().Volume() {
		m.filterT.run(s.products[phase*m.rawSize:], m.pointsOf(panel, phase), s.strip, 1, m.depth)
	}
	m.moveFilters(s.products, dw, c, m.Scatter)
}

func (m *winograd[T]) produce(s *scratch[T], u team) {
	one := m.down.One*m.across.Data.In + m.across.One // what is added there reaches each output once
	b, products := &s.box, m.points*m.productPitch
	for phase := range m.phaseCounts().Volume() {
		filters := m.pointsOf(s.panelsOf(u), phase)
		multiply := func(from, to int, add []T, nextAdd int) {
			batch := lines.Batch{Count: to - from, C: m.productPitch, A: m.operandPitch, B: m.panelPitch, Next: m.panelPitch,
				Team: u.apart(products, s.panelSize, nextAdd)}
			m.multiply(m.Broadcast, s.products[from*m.productPitch:], s.operand[from*m.operandPitch:], filters[from*m.panelPitch:],
				add, 0, m.tileAt[:b.size.volume()], m.depthAt, batch)
		}
		multiply(0, one, s.zeros, 0)
		multiply(one, one+1, s.biasesOf(u), m.Lanes)
		multiply(one+1, m.points, s.zeros, 0)
		for member := range u.size {
			for i := range b.size[0] * b.size[1] {
				m.output.run(s.outOf(member)[phase*m.outPhase+i*m.outSlice:], s.products[member*products+i*m.slice:], s.strip, b.size[2], b.size[3])
			}
		}
	}
}

func (m *winograd[T]) mend(j *job[T], s *scratch[T], band int, panel, bias []T, c bundle) {
	finite := m.isFinite(s, c)
	m.restoreZeros(s, panel, bias, finite)
	if !finite {
		m.sumAgain(j, s, band, bias, c)
	}
}

// eachRow calls visit for each row of a phase of the box. It gets the image, the row's place among the
// elements of that phase, its start in s.out, and its length.
func (m *winograd[T]) eachRow(b *box, phase int, visit func(image, z, y, at, length int)) {
	rows, length := ints.CeilDiv(m.frame.clip(b, 1), m.axes[1].cell), ints.CeilDiv(m.frame.clip(b, 2), m.axes[2].cell)
	for image := range b.size[0] {
		for z := range b.size[1] {
			for y := range rows {
				visit(image, z, y, phase*m.outPhase+(image*b.size[1]+z)*m.outSlice+y*m.output.dst.row, length)
			}
		}
	}
}

func (m *winograd[T]) accumulate(s *scratch[T], u team) {
	b, products := &s.box, m.points*m.productPitch
	for member := range u.size {
		m.AddSquares(m.notes(s.panel(u.first+member)), s.outOf(member))
	}
	for phase := range m.phaseCounts().Volume() {
		for member := range u.size {
			for i := range b.size[0] * b.size[1] {
				m.outputT.run(s.products[member*products+i*m.slice:], s.outOf(member)[phase*m.outPhase+i*m.outSlice:], s.strip, b.size[2], b.size[3])
			}
		}
		sums, tileAt := m.pointsOf(s.panelsOf(u), phase), m.tileAt[:b.size.volume()]
		if m.rounds {
			for member := range u.size {
				m.pairTiles(s, s.products[member*products:], m.productPitch)
			}
			tileAt = tileAt[:pairs(len(tileAt))]
		}
		add, addStep := s.zeros, 0
		batch := lines.Batch{Count: m.points, C: m.panelPitch, A: m.operandPitch, B: m.productPitch, Team: u.apart(s.panelSize, products, 0)}
		if b.first != s.overlap.first { // the first box sets the sums, which saves clearing them
			add, addStep, batch.Add, batch.Team.Add = sums, m.Lanes, m.panelPitch, s.panelSize
		}
		m.multiply(m.Broadcast, sums, s.operand, s.products, add, addStep, m.depthAt, tileAt, batch)
	}
}
