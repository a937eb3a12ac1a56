package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// split is pool.For for a method and its receiver. It allocates only when the work is shared.
func split[W interface{ run(from, to int) }](n, grain int, work W) {
	switch {
	case n >= 2*max(grain, 1):
		share(n, grain, work)
	case n > 0:
		work.run(0, n)
	}
}

// share is apart from split so that only this copy of work moves to the heap.
//
//go:noinline
func share[W interface{ run(from, to int) }](n, grain int, work W) {
	// A long job gets more parts, so that no worker waits for the last one long enough to fall asleep.
	const longPart = 16 // grains
	if parts := n / max(grain, 1) / longPart; parts > pool.Parts(n, grain) {
		pool.Run(parts, func(part int) { work.run(pool.Span(n, parts, part)) })
		return
	}
	pool.For(n, grain, work.run)
}

// axis is one loop over two arrays: its length and its stride in each.
type axis struct{ n, a, b int }

// nest is nested loops, the outermost first.
type nest struct {
	axes [kernel.MaxRank]axis
	rank int
}

// push adds an inner loop, merged with the last one if they run on from each other.
func (s *nest) push(x axis) {
	switch last := &s.axes[max(s.rank-1, 0)]; {
	case x.n == 1:
	case s.rank > 0 && last.a == x.n*x.a && last.b == x.n*x.b:
		*last = axis{last.n * x.n, x.a, x.b}
	default:
		s.axes[s.rank] = x
		s.rank++
	}
}

// pop removes the innermost loop. With none left it returns a loop of one turn.
func (s *nest) pop() axis {
	if s.rank == 0 {
		return axis{1, 1, 1}
	}
	s.rank--
	return s.axes[s.rank]
}

// turns returns how often the body runs.
func (s *nest) turns() int {
	n := 1
	for _, x := range s.axes[:s.rank] {
		n *= x.n
	}
	return n
}

// offsets returns the position in each array at a turn.
func (s *nest) offsets(turn int) (a, b int) {
	for i := s.rank - 1; i > 0; i-- {
		x := s.axes[i]
		a, b, turn = a+turn%x.n*x.a, b+turn%x.n*x.b, turn/x.n
	}
	return a + turn*s.axes[0].a, b + turn*s.axes[0].b
}

// planes is a nest whose two inner loops are left to a vector routine.
type planes struct {
	outer      nest
	rows, cols axis
}

func (s nest) planes() planes {
	cols := s.pop()
	rows := s.pop()
	return planes{s, rows, cols}
}

func (p *planes) size() int { return p.outer.turns() * p.rows.n * p.cols.n }

// block returns the largest rectangle that starts at element from, in row-major order,
// and ends by element to, with its position in each array.
func (p *planes) block(from, to int) (a, b, rows, cols int) {
	line, col := from/p.cols.n, from%p.cols.n
	row := line % p.rows.n
	a, b = p.outer.offsets(line / p.rows.n)
	rows, cols = 1, min(p.cols.n-col, to-from)
	if cols == p.cols.n {
		rows = min(p.rows.n-row, (to-from)/cols)
	}
	return a + row*p.rows.a + col*p.cols.a, b + row*p.rows.b + col*p.cols.b, rows, cols
}
