package convolve

import (
	"cmp"
	"slices"

	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// planar computes one channel of dst at a time, with neighbouring cells in the lanes, so nothing is
// transposed. It suits depthwise convolution of large planes, and channels too few to fill a line,
// as in the input gradient of a network's first layer.
//
// It works on blocks: a vector of cells from each of several rows or, in a box of too few
// rows, several vectors from one.
type planar[T kernel.Float] struct {
	common[T]
	vector int // lanes

	grid, block   kernel.Spatial // cells in a box, in whole blocks; and in a block
	outRow, inRow int            // from one vector of a block to the next
	images, pitch int
	columns       int       // of cells in a full box
	together      int       // channels of src whose rows under a block stay in the level-1 cache
	stencils      []stencil // for each phase
}

// stencil is the taps of a phase, in columns of equal height.
type stencil struct {
	height, columns int   // for one channel
	tops            []int // in the window
}

// newPlanar returns nil unless neighbouring cells read neighbouring elements.
func newPlanar[T kernel.Float](p *problem, r *lines.Routines[T]) method[T] {
	if p.axes[2].step != 1 {
		return nil
	}
	m := &planar[T]{common: common[T]{problem: p, Routines: r, width: 1, teamSize: 1, cell: p.cellSize()}, vector: r.Lanes / lines.Vectors}
	m.store, m.fetch = m.mover(true), m.mover(false)
	return m
}

// With AVX-512 a row of blocks runs twice as fast if their count is even. This many channels of src repay a spare one.
const fewestPairedChannels = 4

func (m *planar[T]) blocksOf(size extent) (grid, block kernel.Spatial) {
	for _, b := range []kernel.Spatial{{1, lines.BlockRows, m.vector}, {1, 1, lines.BlockRows * m.vector}} {
		g := kernel.Spatial{size[1], ints.RoundUp(size[2], b[1]), ints.RoundUp(size[3], b[2])}
		if m.Wide && b[1] > 1 && g[2] > b[2] && m.in >= fewestPairedChannels {
			g[2] = ints.RoundUp(g[2], m.Lanes)
		}
		if grid[0] == 0 || 3*g.Volume() < 2*grid.Volume() {
			grid, block = g, b
		}
	}
	return grid, block
}

// columnHeight returns how many of a phase's taps, one below the other, can share what they load.
func (m *planar[T]) columnHeight(taps []tap, block kernel.Spatial) int {
	spread := taps[len(taps)-1].offset - taps[0].offset
	if block[1] == 1 || m.axes[1].step != 1 || max(spread, -spread) != len(taps)-1 {
		return 1
	}
	height := lines.MaxHeight
	for len(taps)%height != 0 {
		height--
	}
	return height
}

// fits reports whether each box is whole blocks that lie in dst as they would in s.out.
func (m *planar[T]) fits(size extent, grid, block kernel.Spatial) bool {
	for a, x := range m.axes {
		if x.cell > 1 || x.dst%block[a] != 0 || size[a+1] != grid[a] {
			return false
		}
	}
	return size[0] == 1
}

func (m *planar[T]) estimate(size extent) costs {
	grid, block := m.blocksOf(size)
	w, phases, depth := m.plainWindow(grid), m.phaseCounts().Volume(), m.in*m.kernel.Volume()
	outLines, windowLines := size[0]*grid.Volume()/m.Lanes, size[0]*m.in*w.size.Volume()/m.Lanes
	tenths := 11 // of a cycle for each tap
	if m.columnHeight(m.axes[1].phases[0].taps, block) == 1 {
		tenths = 17
	}
	c := costs{
		load:       m.copyCycles(w, size[0]),
		produce:    outLines*(depth*tenths/10+5*phases) + size[0]*(2+size[1]*phases)*callCycles,
		pack:       3 * depth,
		workLines:  windowLines + outLines*phases,
		panelLines: ints.CeilDiv(depth, m.Lanes),
	}
	if m.in > 1 && windowLines > level1 {
		c.produce += windowLines * phases / 2
	}
	if m.fits(size, grid, block) {
		c.produce -= 3 * outLines
	}
	if m.cell[2] > 1 {
		c.produce += size.volume() * m.cell.Volume() * 3 / 2
	}
	return c
}

func (m *planar[T]) prepare(size extent) {
	m.grid, m.block = m.blocksOf(size)
	m.window, m.images, m.columns = m.plainWindow(m.grid), size[0], size[3]
	m.pitch = m.staggered(m.images * m.window.size.Volume())
	if m.outRow, m.inRow = m.vector, m.vector; m.block[1] > 1 {
		m.outRow, m.inRow = m.grid[2], m.window.cellSteps(1)[2]
	}
	rows := m.window.size[1] - (m.grid[1]-m.block[1])*m.window.slotStep[1]
	m.together = max(level1*m.Lanes/2/(m.kernel[0]*rows*min(m.window.size[2], 4*m.Lanes)), 1)
	m.inPlace = m.fits(size, m.grid, m.block)
	m.prepareStencils()
	m.needs = needs{source: m.in * m.pitch, panel: ints.CeilDiv(len(m.filterAt), lines.Vectors) * m.Lanes}
	m.prepareFrame(size, m.images*m.grid.Volume(), m.grid, 1)
}

// prepareStencils lays out the panel: by phase, then input channel, then column, then row.
func (m *planar[T]) prepareStencils() {
	type placed struct {
		weight int
		offset kernel.Spatial
	}
	next := 0
	m.filterAt = make([]int, m.in*m.kernel.Volume())
	for _, phases := range points(m.phaseCounts()) {
		var taps []placed
		m.eachTap(phases, func(weight int, offset kernel.Spatial) { taps = append(taps, placed{weight, offset}) })
		slices.SortFunc(taps, func(a, b placed) int {
			return cmp.Or(a.offset[0]-b.offset[0], a.offset[2]-b.offset[2], a.offset[1]-b.offset[1])
		})
		st := stencil{height: m.columnHeight(m.axes[1].phases[phases[1]].taps, m.block)}
		st.columns = len(taps) / st.height
		for channel := range m.in {
			for i, t := range taps {
				if i%st.height == 0 {
					st.tops = append(st.tops, channel*m.pitch+m.window.position(t.offset))
				}
				m.filterAt[channel*m.kernel.Volume()+t.weight] = next
				next++
			}
		}
		m.stencils = append(m.stencils, st)
	}
}

func (m *planar[T]) load(s *scratch[T], src []T, band int, b *box) {
	m.loadPlanes(s, src, band, b, m.images, m.pitch)
}

func (m *planar[T]) pack(_ *scratch[T], panel, w []T, c bundle) {
	m.moveFilters(panel, w, c, func(panel, w []T, _, _ int, at []int) {
		for i, to := range at {
			panel[to] = w[i]
		}
	})
}

// unpack sums the lanes, since the gradient of a panel has a vector for each weight.
func (m *planar[T]) unpack(_ *scratch[T], dw, panel []T, c bundle) {
	m.moveFilters(panel, dw, c, func(panel, dw []T, _, _ int, at []int) {
		for i, from := range at {
			dw[i] = vec.Sum(panel[from*m.vector:][:m.vector])
		}
	})
}

func (m *planar[T]) produce(s *scratch[T], u team) {
	m.sweep(s, &m.Stencil, s.panel(u.first), 1, s.bias(u.first), &s.box)
}

func (m *planar[T]) accumulate(s *scratch[T], u team) {
	m.sweep(s, &m.StencilGrad, s.panel(u.first), m.vector, nil, &s.box)
}

// sweep runs over the blocks of a box, with a panel in which a weight takes width places.
func (m *planar[T]) sweep(s *scratch[T], routines *[lines.MaxHeight]lines.Stencil[T], panel []T, width int, bias []T, b *box) {
	steps, slice := m.window.cellSteps(1), m.grid[1]*m.grid[2]
	down := lines.Loop{Count: ints.CeilDiv(b.size[2], m.block[1]), Dst: m.block[1] * m.grid[2], Src: m.block[1] * steps[2]}
	across := lines.Loop{Count: ints.CeilDiv(b.size[3], m.block[2]), Dst: m.block[2], Src: m.block[2]}
	if b.size[3] == m.columns {
		across.Count = m.grid[2] / m.block[2]
	}
	for i := range b.size[0] * b.size[1] {
		image, z := i/b.size[1], i%b.size[1]
		for first, bias := 0, bias; first < m.in; first, bias = first+m.together, nil {
			end, weights := min(first+m.together, m.in), panel
			for phase, st := range m.stencils {
				routines[st.height-1](s.out[(phase*m.images*m.grid[0]+i)*slice:], s.source.elems[image*steps[0]+z*steps[1]:], m.outRow, m.inRow,
					weights[first*st.columns*st.height*width:], bias, st.tops[first*st.columns:end*st.columns], down, across, s.ahead[0], s.ahead[1])
				weights = weights[len(st.tops)*st.height*width:]
			}
		}
	}
}

// mover returns one for the single channel in s.out, which copies whole rows unless phases interleave.
func (m *planar[T]) mover(store bool) lines.Mover[T] {
	return func(kept, plane []T, _, _ int, at []int) {
		plane = plane[:len(at)]
		switch {
		case m.cell[1]*m.cell[2] == 1:
			m.moveRows(kept, plane, at, store)
		case store:
			for i, from := range at {
				plane[i] = kept[from]
			}
		default:
			for i, to := range at {
				kept[to] = plane[i]
			}
		}
	}
}

func (m *planar[T]) moveRows(kept, plane []T, at []int, store bool) {
	width := min(len(at), m.frame.size[2])
	for i := 0; i < len(at); i += width * m.frame.size[1] {
		n, rows := width, min((len(at)-i)/width, m.frame.size[1])
		if n == m.grid[2] {
			n, rows = n*rows, 1
		}
		if store {
			m.CopyRows(plane[i:], kept[at[i]:], n, lines.Loop{Count: 1}, lines.Loop{Count: rows, Dst: width, Src: m.grid[2]})
		} else {
			m.CopyRows(kept[at[i]:], plane[i:], n, lines.Loop{Count: 1}, lines.Loop{Count: rows, Dst: m.grid[2], Src: width})
		}
	}
}
