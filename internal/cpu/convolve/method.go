package convolve

import (
	"iter"

	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// method is one way to compute a problem, a box and a bundle of dst's channels at a time.
// Bundles that read the same channels of src form a band. Only prepare changes a method.
type method[T kernel.Float] interface {
	base() *common[T]
	// estimate predicts the costs of a box, and prepare makes the tables for it.
	estimate(size extent) costs
	prepare(size extent)

	// load copies what a box of a band reads into the worker's memory.
	load(s *scratch[T], src []T, band int, b *box)
	// pack lays out a bundle's weights. produce computes the box of a team of the task's bundles into s.outs.
	pack(s *scratch[T], panel, w []T, c bundle)
	produce(s *scratch[T], u team)
	// accumulate adds to the gradients of a team's panels, given those of the box in s.outs,
	// and unpack turns one into the gradient of the weights.
	accumulate(s *scratch[T], u team)
	unpack(s *scratch[T], dw, panel []T, c bundle)

	// begin comes before a task's first box. mend follows produce, and mendGrad unpack.
	begin(s *scratch[T], t task)
	mend(j *job[T], s *scratch[T], band int, panel, bias []T, c bundle)
	mendGrad(j *job[T], s *scratch[T], t task, dw, panel []T, c bundle)
}

// team is some bundles of a task, whose products run together.
type team struct{ first, size int }

// teams yields the fewest that hold some bundles, of nearly equal sizes.
func (m *common[T]) teams(bundles int) iter.Seq[team] {
	return func(yield func(team) bool) {
		count := ints.CeilDiv(bundles, m.teamSize)
		for i := range count {
			if first, end := pool.Span(bundles, count, i); !yield(team{first, end - first}) {
				return
			}
		}
	}
}

// apart returns the team's products, whose arrays lie at those distances.
func (u team) apart(c, b, add int) lines.Team {
	return lines.Team{Others: u.size - 1, C: c, B: b, Add: add}
}

// costs is rough counts of cycles, in which a line takes one to multiply and add.
type costs struct {
	load, produce, pack int
	workLines           int // the memory that a box passes through
	panelLines          int
}

const (
	moveCycles = 5   // to transpose a line
	callCycles = 40  // to start a routine
	runCycles  = 30  // to start on a stretch of a plane, which the processor cannot foresee
	boxCycles  = 400 // to work out where a box lies
)

// common is what all methods have.
type common[T kernel.Float] struct {
	*problem
	*lines.Routines[T]
	cell kernel.Spatial
	// A bundle is width channels of one group or, if acrossGroups, the same channel of width groups.
	width         int
	acrossGroups  bool
	teamSize      int  // at most
	ofWeights     bool // whether the pass is a weight gradient
	rounds        bool // whether products take pairs of bfloat16
	streamsPanels bool // whether they come from beyond the core, so that each is fetched during the one before

	window       *window
	frame        *frame
	store, fetch lines.Mover[T] // from s.out to dst, and back
	filterAt     []int          // where a pack puts each weight of a filter, by input channel and tap
	inPlace      bool           // whether s.out is the box in dst itself
	gaps         int            // the elements at the end of s.out that produce does not write
	needs        needs
}

func newCommon[T kernel.Float](p *problem, r *lines.Routines[T]) common[T] {
	m := common[T]{problem: p, Routines: r, cell: p.cellSize(), width: r.Lanes, teamSize: 1, store: r.Scatter, fetch: r.Gather}
	if r.Wide {
		m.teamSize = min(ints.CeilDiv(p.out, r.Lanes), lines.MaxTeam)
	}
	return m
}

func (m *common[T]) base() *common[T] { return m }

func (m *common[T]) begin(s *scratch[T], _ task) {
	if m.ofWeights {
		clear(s.panels)
	}
}

// A method that sums only a result's own terms has nothing to mend.

func (*common[T]) mend(*job[T], *scratch[T], int, []T, []T, bundle)      {}
func (*common[T]) mendGrad(*job[T], *scratch[T], task, []T, []T, bundle) {}

// cells returns the extent of the whole of dst.
func (m *common[T]) cells() extent {
	e := extent{m.batch}
	for a, x := range m.axes {
		e[a+1] = ints.CeilDiv(x.dst, m.cell[a])
	}
	return e
}

// tilings yields those that a pass can use, small boxes first. There is at least one.
func (m *common[T]) tilings(which pass) iter.Seq[tiling] {
	cells := m.cells()
	if !which.pooled() {
		return tilings(cells, maxCells)
	}
	return func(yield func(tiling) bool) {
		for t := range tilings(cells, max(maxCells, 2*cells[3])) {
			splitsSquares := func(a int) bool { return t.size[a] < cells[a] && t.size[a]*m.cell[a-1]%2 == 1 }
			if !splitsSquares(2) && !splitsSquares(3) && !yield(t) {
				return
			}
		}
	}
}

// bands returns how many there are, and the number of bundles in each.
func (m *common[T]) bands() (bands, bundles int) {
	if m.acrossGroups {
		return ints.CeilDiv(m.groups, m.width), m.out
	}
	return m.groups, ints.CeilDiv(m.out, m.width)
}

func (m *common[T]) bundle(band, i int) bundle {
	groupWeights := m.in * m.out * m.kernel.Volume()
	if m.acrossGroups {
		group := band * m.width
		return bundle{first: group*m.out + i, step: m.out, count: min(m.width, m.groups-group),
			weight: group*groupWeights + i*m.outStep, weightStep: groupWeights}
	}
	first := i * m.width
	return bundle{first: band*m.out + first, step: 1, count: min(m.width, m.out-first),
		weight: band*groupWeights + first*m.outStep, weightStep: m.outStep}
}

// prepareFrame lays out s.out: by phase, then image, then point of a grid, each width places.
// If some elements are in no phase, one phase more holds their bias.
func (m *common[T]) prepareFrame(size extent, perPhase int, grid kernel.Spatial, width int) {
	counts := m.phaseCounts()
	m.needs.out = counts.Volume() * perPhase
	m.frame = newFrame(m.problem, m.cell, size, grid.Volume()*width, func(point kernel.Spatial) int {
		var phase kernel.Spatial
		for a := range m.axes {
			if phase[a], point[a] = m.axes[a].phaseOf(point[a]), point[a]/m.axes[a].cell; phase[a] < 0 {
				m.needs.out, m.gaps = (counts.Volume()+1)*perPhase, perPhase
				return counts.Volume() * perPhase
			}
		}
		return index(counts, phase)*perPhase + index(grid, point)*width
	})
}

// planes returns src from one channel of a group on, in one image of a box.
func (m *common[T]) planes(src []T, b *box, image, group, channel int) []T {
	return src[(((b.first[0]+image)*m.groups+group)*m.in+channel)*m.window.whole.Volume():]
}

// loadPlanes is the load of a method that keeps each channel's windows together, pitch apart.
func (m *common[T]) loadPlanes(s *scratch[T], src []T, band int, b *box, images, pitch int) {
	w := m.window
	s.source.aim(w, b, 1, images, m.in, pitch)
	for image := range b.size[0] {
		s.source.copyPlanes(m.Routines, w, s.source.elems[image*w.size.Volume():], m.planes(src, b, image, band, 0), m.in, pitch)
	}
}

// copyCycles is the cost of loadPlanes.
func (m *common[T]) copyCycles(w *window, images int) int {
	return images * (callCycles + m.in*w.size[0]*(runCycles+w.size[1]*(5+3*w.size[2]/m.Lanes)))
}

// moveFilters copies between the weights of a bundle and the lines that filterAt names.
func (m *common[T]) moveFilters(kept, w []T, c bundle, copyRun lines.Mover[T]) {
	run, runs := m.kernel.Volume(), m.in
	if m.inStep == run {
		run, runs = run*runs, 1
	}
	for i := range runs {
		copyRun(kept, w[c.weight+i*m.inStep:], c.weightStep, c.count, m.filterAt[i*run:][:run])
	}
}

// maxDepth is the most lines that a product takes as its right operand: half a level-1 cache.
// Summing in parts also keeps rounding errors small.
const maxDepth = 256

// multiply is product, for a right operand of any depth.
func (m *common[T]) multiply(product lines.Product[T], c, a, b, add []T, addStep int, rows, depth []int, batch lines.Batch) {
	if m.rounds {
		product = lines.BroadcastPairs[T]
	}
	if m.streamsPanels {
		batch.Ahead = ints.CeilDiv(lines.Bytes, len(rows))
	}
	if len(depth) <= maxDepth {
		product(c, a, b, add, addStep, rows, depth, batch)
		return
	}
	part := ints.CeilDiv(len(depth), ints.CeilDiv(len(depth), maxDepth))
	for i := range batch.Count {
		sums, add, addStep := c[i*batch.C:], add[i*batch.Add:], addStep
		one := lines.Batch{Count: 1, Ahead: batch.Ahead, Next: part * m.Lanes, Team: batch.Team}
		for k := 0; k < len(depth); k += part {
			if k+part >= len(depth) {
				one.Next = batch.Next - k*m.Lanes
			}
			product(sums, a[i*batch.A:], b[i*batch.B+k*m.Lanes:], add, addStep, rows, depth[k:min(k+part, len(depth))], one)
			add, addStep, one.Team.Add = sums, m.Lanes, one.Team.C
		}
	}
}

// productCycles is the cost of a product, which four rows or more keep busy.
func productCycles(rows, depth int) int { return callCycles + max(rows, 4)*(depth+2) }

// staggered rounds a count of elements up to an odd number of lines, so that arrays
// that far apart fall in different sets of the cache.
func (m *common[T]) staggered(elems int) int { return (ints.CeilDiv(elems, m.Lanes) | 1) * m.Lanes }
