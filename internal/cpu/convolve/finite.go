package convolve

import (
	"math"
	"sync/atomic"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Winograd's method spreads a NaN or an infinity over its tile, and overflows on values that a
// direct sum takes. So results that are not finite are summed again, each from its own terms.

func isFinite[T kernel.Float](x T) bool { return x*0 == 0 }

// allFinite may be false for finite values whose sum is not.
func allFinite[T kernel.Float](x []T) bool {
	var failed atomic.Bool
	pool.For(len(x), 4*sumGrain, func(from, to int) {
		if !isFinite(vec.Sum(x[from:to])) {
			failed.Store(true)
		}
	})
	return !failed.Load()
}

// isFinite is allFinite for the box in s.out.
func (m *winograd[T]) isFinite(s *scratch[T], c bundle) bool {
	b, sums := &s.box, s.strip[:m.Lanes]
	clear(sums)
	for phase := range m.taps {
		if b.size[3] < m.size[3] {
			m.eachRow(b, phase, func(_, _, _, at, length int) { m.Sum(sums, s.out[at:][:length*m.Lanes]) })
		} else {
			m.Sum(sums, s.out[phase*m.outPhase:][:b.size.volume()*m.down.Output.Out*m.across.Output.Out*m.Lanes])
		}
	}
	return isFinite(vec.Sum(sums[:c.count]))
}

// sumAgain replaces the results in s.out that are not finite.
func (m *winograd[T]) sumAgain(j *job[T], s *scratch[T], band int, bias []T, c bundle) {
	b := &s.box
	top, left := b.first[2]*m.down.Output.Out, b.first[3]*m.across.Output.Out
	for phase, taps := range m.taps {
		m.eachRow(b, phase, func(image, z, y, at, length int) {
			src := m.planes(j.src, b, image, band, 0)
			for x := range length {
				line, cell := s.out[at+x*m.Lanes:][:c.count], kernel.Spatial{b.first[1] + z, top + y, left + x}
				for l, result := range line {
					if !isFinite(result) {
						line[l] = bias[l] + m.sumTerms(src, j.filters()[c.weight+l*c.weightStep:], cell, taps)
					}
				}
			}
		})
	}
}

// sumTerms returns the result that some taps give for one of the problem's own cells.
func (m *winograd[T]) sumTerms(src, filter []T, cell kernel.Spatial, taps []placedTap) T {
	sum, plane := 0.0, m.window.whole.Volume()
	for channel := 0; channel < m.in && !math.IsNaN(sum); channel++ {
		for _, t := range taps {
			var x T
			if at, inside := m.reads(cell, t.offset); inside {
				x = src[channel*plane+at]
			}
			sum += float64(x) * float64(filter[channel*m.inStep+t.weight])
		}
	}
	return T(sum)
}

// reads returns where in a plane of src a cell finds an offset, unless that is padding.
func (p *problem) reads(cell, offset kernel.Spatial) (at int, inside bool) {
	for a := range p.axes {
		x := &p.axes[a]
		position := cell[a]*x.step + offset[a]
		if !x.holds(position) {
			return 0, false
		}
		at = at*x.src + position
	}
	return at, true
}
