package convolve

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// A method that rounds takes the terms of its products in pairs of bfloat16: two channels of src, or two cells
// for a weight gradient. All before and after the products stays as it is.

// maxRoundedPoints keeps Winograd's errors under twice those of a direct sum in bfloat16. Larger schemes
// magnify them further.
const maxRoundedPoints = 4

// pairCycles is the cost of making a line of pairs.
const pairCycles = 3

// repays reports whether a plan that rounds is clearly faster than one in float32. The model overrates products,
// and so what rounding saves, by about these margins.
func (p *plan[T]) repays(cycles int) bool {
	percent := 115
	if m := p.base(); m.ofWeights && m.in*m.out < 1<<16 {
		percent = 128
	}
	return p.cycles*percent < cycles*100
}

// rounding returns the key of a pass with the given MayRound.
func (key planKey) rounding(mayRound bool) planKey {
	key.mayRound = mayRound && isa.Mixed
	return key
}

// roundingMethods returns the methods that can round in a pass.
func roundingMethods[T kernel.Float](p *problem, r *lines.Routines[T], key *planKey) (all []method[T]) {
	if dtype.Of[T]() != dtype.Of[float32]() {
		return nil
	}
	if key.pass == weightGrad && p.inStep > p.outStep && p.kernel.Volume() == 1 {
		return nil // it would unpack a weight at a time
	}
	all = []method[T]{newImplicit(p, r, false)}
	ofWeights, fallsInPairs := key.pass.ofWeights(), p.in%2 == 0
	if ofWeights {
		fallsInPairs = p.axes[0].dst == 1 && p.kernel[0] == 1 // so that tiles lie side by side
	}
	if key.MayMix() && fallsInPairs {
		for _, m := range newWinograds(p, r) {
			if w := m.(*winograd[T]); max(w.down.Data.In, w.across.Data.In) <= maxRoundedPoints {
				all = append(all, m)
			}
		}
	}
	for _, m := range all {
		m.base().rounds, m.base().ofWeights = true, ofWeights
	}
	return all
}

// pairsChannels reports whether the method rounds, and keeps its weights as pairs.
func (m *common[T]) pairsChannels() bool { return m.rounds && !m.ofWeights }

func pairs(n int) int { return (n + 1) / 2 }

// asLines returns arrays of lines, pitch apart, as one matrix whose rows have a line of each.
func asLines[T kernel.Float](data []T, pitch int) gemm.Matrix[T] {
	return gemm.Matrix[T]{Data: data, Stride: pitch, Layout: gemm.Panels}
}

// pairedProductCycles is productCycles for pairs. Their longer latency makes any group of rows as slow as a full one.
func (m *common[T]) pairedProductCycles(rows, depth int) int {
	const group = 6
	cycles := productCycles(ints.RoundUp(rows, group), pairs(depth))
	if m.teamSize == 1 {
		cycles += cycles / 4
	}
	return cycles
}

// roundedCosts turns the costs of a box in float32 into those with rounding.
func (m *implicit[T]) roundedCosts(c costs, size extent) costs {
	cells, phases := size.volume(), m.phaseCounts().Volume()
	depth, window := c.panelLines/phases, c.workLines-cells*phases
	c.produce -= phases * productCycles(cells, depth)
	if m.ofWeights {
		cellPairs := cells / size[3] * pairs(size[3])
		c.load += window * pairCycles
		c.produce += phases * (m.pairedProductCycles(depth, 2*cellPairs) + callCycles + cellPairs*pairCycles)
		c.workLines += window + phases*cellPairs
		return c
	}
	c.load += window / 2 * pairCycles
	c.produce += phases * m.pairedProductCycles(cells, depth+m.in%2*depth/m.in)
	c.workLines += window / 2
	c.panelLines = pairs(c.panelLines)
	c.pack += c.panelLines * pairCycles
	return c
}

// prepareRounding makes the tables point at pairs in s.operand.
func (m *implicit[T]) prepareRounding(size extent) {
	if m.ofWeights {
		steps := m.window.cellSteps(1)
		m.needs.operand = m.needs.source
		m.needs.source += ints.RoundUp(steps[3], m.Lanes) // for the second of the last pair
		size[3], steps[3] = pairs(size[3]), 2*steps[3]
		m.cellPairAt = offsets(size, steps)
		m.needs.products = m.teamSize * len(m.cellPairAt) * m.Lanes
		return
	}
	// The lines of two channels at one tap become neighbours, and then one line.
	var place []int
	line := 0
	for phase, tapAt := range m.tapAt {
		taps := len(tapAt) / m.in
		for i := range tapAt {
			channel, tap := i/taps, i%taps
			place = append(place, 2*(line+channel/2*taps+tap)+channel%2)
		}
		m.tapAt[phase] = tapAt[:pairs(m.in)*taps]
		line += len(m.tapAt[phase])
	}
	for i, at := range m.filterAt {
		m.filterAt[i] = place[at/m.Lanes] * m.Lanes
	}
	m.needs.operand, m.needs.products, m.needs.panel = pairs(m.in)*m.pitch, 2*line*m.Lanes, line*m.Lanes
}

// pairSource fills s.operand from the windows. For a weight gradient, each element is paired with that of the next cell.
func (m *implicit[T]) pairSource(s *scratch[T]) {
	if m.ofWeights {
		gemm.PairAcross(gemm.Rows(s.operand, 0), gemm.Rows(s.source.elems, m.window.slotStep[2]), 2, len(s.operand))
	} else {
		gemm.PairAcross(gemm.Rows(s.operand, m.pitch), gemm.Rows(s.source.elems, m.pitch), m.in, m.pitch)
	}
}

func (m *implicit[T]) packPairs(s *scratch[T], panel, w []T, c bundle) {
	if m.in%2 == 1 {
		clear(s.products)
	}
	m.moveFilters(s.products, w, c, m.Gather)
	gemm.PairAcross(asLines(panel, 0), asLines(s.products, 0), len(s.products)/m.Lanes, m.Lanes)
}

// accumulatePairs pairs the cells within each row. The last of an odd row has a gradient of zero for its second.
func (m *implicit[T]) accumulatePairs(s *scratch[T], u team) {
	length, size := s.box.size[3], len(m.cellPairAt)*m.Lanes
	rows := s.box.size.volume() / length
	panels, batch := s.panelsOf(u), lines.Batch{Count: 1, Team: u.apart(s.panelSize, size, s.panelSize)}
	for phase, tapAt := range m.tapAt {
		for member := range u.size {
			gemm.PairAcross(asLines(s.products[member*size:], pairs(length)*m.Lanes),
				asLines(s.outOf(member)[phase*len(m.cellAt)*m.Lanes:], length*m.Lanes), length, rows*m.Lanes)
		}
		m.multiply(m.product, panels, s.operand, s.products, panels, m.Lanes, tapAt, m.cellPairAt[:rows*pairs(length)], batch)
		panels = panels[len(tapAt)*m.Lanes:]
	}
}

func (m *winograd[T]) roundedCosts(c costs, size extent) costs {
	tiles, products := size.volume(), m.phaseCounts().Volume()*m.points
	operand := m.points * tiles * ints.CeilDiv(m.depth, m.Lanes)
	c.load += operand / 2 * pairCycles
	c.produce -= products * productCycles(tiles, m.depth)
	if m.ofWeights {
		c.produce += products * (m.pairedProductCycles(m.depth, tiles) + pairs(tiles)*pairCycles)
		c.pack /= 2 // as there is no mending
		return c
	}
	c.produce += products * m.pairedProductCycles(tiles, m.depth)
	c.workLines -= operand / 2
	c.panelLines = pairs(c.panelLines)
	c.pack += c.panelLines * pairCycles
	return c
}

// filtersAtOnce is how many are transformed before they are paired.
const filtersAtOnce = 16

// halve lays out s.operand and the panels for pairs of channels. The transforms write elsewhere first.
func (m *winograd[T]) halve() {
	m.operandPitch, m.panelPitch = m.staggered(m.operandPitch/2+m.Lanes), m.staggered(m.depth/2*m.Lanes)
	for i := range m.tileAt {
		m.tileAt[i] /= 2
	}
	for i := range m.depth / 2 {
		m.depthAt[i] = m.depthAt[2*i] / 2
	}
	m.depthAt = m.depthAt[:m.depth/2]
}

// transformData is m.data.run into s.operand, from an element on.
func (m *winograd[T]) transformData(s *scratch[T], at int, src []T) {
	rows, tiles := s.box.size[2], s.box.size[3]
	if !m.pairsChannels() {
		m.data.run(s.operand[at:], src, s.strip, rows, tiles)
		return
	}
	m.data.run(s.products, src, s.strip, rows, tiles)
	gemm.PairAlong(gemm.Rows(s.operand[at/2:], m.operandPitch), gemm.Rows(s.products, m.productPitch), m.points, rows*tiles*m.Lanes)
}

// transformFilters is m.filter.run into the points of one phase of a panel.
func (m *winograd[T]) transformFilters(s *scratch[T], panel, raw []T) {
	if !m.pairsChannels() {
		m.filter.run(panel, raw, s.strip, 1, m.depth)
		return
	}
	for first := 0; first < m.depth; first += filtersAtOnce {
		n := min(filtersAtOnce, m.depth-first)
		m.filter.run(s.operand, raw[first*m.filter.src.tile:], s.strip, 1, n)
		gemm.PairAcross(asLines(panel[first/2*m.Lanes:], m.panelPitch), asLines(s.operand, m.filter.dst.column), n, m.points*m.Lanes)
	}
}

// pairTiles pairs those of the box in place, at each point.
func (m *winograd[T]) pairTiles(s *scratch[T], data []T, pitch int) {
	gemm.PairAcross(asLines(data, pitch), asLines(data, pitch), s.box.size.volume(), m.points*m.Lanes)
}
