package gemm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// Costs, in multiply-adds at peak speed.
const (
	taskCost  = 1 << 16 // the least that is worth handing to another core
	readCost  = 3       // fetching an element from the shared cache
	packCost  = 6       // fetching it and packing it
	shareCost = 24      // moving it from one core's cache to another's
)

// pageBytes is how far the hardware prefetches.
const pageBytes = 4096

// grid is how many parts each axis of a product is cut into.
type grid struct{ rows, cols, terms int }

func (g grid) tasks() int { return g.rows * g.cols * g.terms }

// foreign returns the share of a task's operand that other cores wrote. Kernels share out
// the rows of an array, and the operand's rows and columns are cut into so many parts.
func (g grid) foreign(layout Layout, rows, cols int) float64 {
	return 1 - float64([...]int{rows, cols, g.tasks(), g.tasks()}[layout])/float64(g.tasks())
}

// grid returns the cut whose largest part costs least.
func (p *Product[T]) grid() grid {
	w := PanelWidth[T]()
	best := grid{1, 1, 1}
	worth := int64(p.M+readCost) * int64(max(p.N, w)) * int64(p.K) / taskCost
	if p.MayRound {
		worth /= 2
	}
	if isa.Wide { // which multiplies twice as fast
		worth /= 2
	}
	if worth < 2 {
		return best
	}
	workers, tiles := int(min(worth, int64(pool.Workers()))), ints.CeilDiv(p.N, tileWidth[T]())
	least := p.cost(best)
	for terms := 1; terms <= min(workers, pairs(p.K)); terms *= 2 {
		for rows := 1; rows <= min(workers/terms, p.M); rows++ {
			g := grid{rows, min(workers/terms/rows, tiles), terms}
			if cost := p.cost(g); cost < least {
				best, least = g, cost
			}
		}
	}
	// Cuts between blocks of B are free, and let a fast core take over from a slow one.
	if plan := p.blocking(); plan.packB && best.tasks() > 1 {
		best.cols *= max(p.N/best.cols/plan.width, 1)
	}
	return best
}

func (p *Product[T]) cost(g grid) float64 {
	w := PanelWidth[T]()
	columns := min(ints.RoundUp(ints.CeilDiv(p.N, g.cols), tileWidth[T]()), ints.RoundUp(p.N, w))
	m, n, k := float64(ints.CeilDiv(p.M, g.rows)), float64(columns), float64(ints.CeilDiv(p.K, g.terms))
	cost, aCost, bCost := m*n*k, float64(readCost), float64(readCost)
	if p.A.Layout == Transposed {
		aCost = packCost
	}
	if p.packsB() {
		bCost = packCost
	}
	if p.B.Layout == RowMajor && g.cols > 1 && (!p.packsB() || n*float64(sizeOf[T]()) < pageBytes) {
		bCost *= 2 // parts of rows stream badly, and crowd into some sets of the cache
	}
	if p.MayRound {
		cost = m * n * k / 2
	}
	cost += m*k*aCost + k*n*bCost
	cost += (m*k*g.foreign(p.A.Layout, g.rows, g.terms) + k*n*g.foreign(p.B.Layout, g.terms, g.cols)) * shareCost
	if g.cols > 1 {
		// Prefetchers run on into a neighbour's part of each row of C, and the kernels
		// before and after this one share out whole rows.
		cost += m * min(n, 8*float64(w)) * shareCost
	}
	if g.terms > 1 {
		cost += m*n*(shareCost+readCost) + 2*taskCost
	}
	return cost
}

// shared is a product in progress on several cores.
type shared[T Float] struct {
	Product[T]
	cut     grid
	plan    blocking
	partial []T // [cut.terms-1, M, N]: the first terms go straight to C
}

func runShared[T Float](p Product[T], g grid) {
	partial := pool.Borrow[T]((g.terms - 1) * p.M * p.N)
	defer partial.Return()
	s := &shared[T]{Product: p, cut: g, partial: partial.Data}
	largest := s.task(0)
	s.plan = largest.blocking()
	pool.RunWith(g.tasks(), s.plan.scratch(), func(task int, scratch []T) {
		part := s.task(task)
		part.run(s.plan, scratch)
	})
	if g.terms > 1 {
		pool.For(p.M, taskCost/shareCost/p.N, s.combine)
	}
}

// combine adds the partial sums to some rows of C.
func (s *shared[T]) combine(from, to int) {
	for i := from; i < to; i++ {
		for t := range s.cut.terms - 1 {
			vec.Add(s.row(i), s.row(i), s.partial[(t*s.M+i)*s.N:])
		}
		s.finishRow(i)
	}
}

func (s *shared[T]) task(task int) Product[T] {
	g, w := s.cut, tileWidth[T]()
	row, rowEnd := pool.Span(s.M, g.rows, task/g.cols%g.rows)
	tile, tileEnd := pool.Span(ints.CeilDiv(s.N, w), g.cols, task%g.cols)
	part := s.part(row, tile*w, rowEnd-row, min(tileEnd*w, s.N)-tile*w)
	if g.terms == 1 {
		return part
	}
	layer := task / g.cols / g.rows
	first, end := pool.Span(pairs(s.K), g.terms, layer) // in Pairs, two terms cannot part
	part.narrow(2*first, min(2*end, s.K)-2*first)
	part.Bias, part.RowBias, part.Fn = nil, nil, kernel.Identity
	if layer > 0 {
		part.C, part.CStride, part.Accumulate = s.partial[((layer-1)*s.M+row)*s.N+tile*w:], s.N, false
	}
	return part
}
