package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// scatterBack is a kernel.ScatterGrad. Each reduction first tallies the sources of each cell.
type scatterBack[T kernel.Float] struct {
	*sweep
	x, y, dy, dx, dsrc []T
	src                source[T]
	tally              []int
}

func scatterGrad[T kernel.Float](k kernel.ScatterGrad) error {
	if _, err := checkedIndexArray(k.Index, k.Rows); err != nil {
		return err
	}
	tally, elems := pool.Borrow[int](k.DX.Len), kernel.Elems[T]
	defer tally.Return()
	clear(tally.Data)
	b := &scatterBack[T]{newSweep(k.Lines), elems(k.X), elems(k.Y), elems(k.DY), elems(k.DX), elems(k.DSrc), sourceOf[T](&k.Scattering), tally.Data}
	switch k.Combine {
	case kernel.CombineNone:
		b.last()
	case kernel.CombineProd:
		b.product()
	case kernel.CombineMean:
		b.mean()
	default:
		b.extreme()
	}
	return nil
}

func (b *scatterBack[T]) eachCell(do func(from, to int)) { pool.For(len(b.dx), mathGrain, do) }

// last tallies 1 + the position of the last source.
func (b *scatterBack[T]) last() {
	b.writing(func(at int, cells []int) {
		for i, cell := range cells {
			b.tally[cell] = at + i + 1
		}
	})
	clear(b.dsrc)
	b.eachCell(func(from, to int) {
		for cell := from; cell < to; cell++ {
			if b.dx[cell] = b.dy[cell]; b.tally[cell] > 0 {
				b.dsrc[b.tally[cell]-1], b.dx[cell] = b.dy[cell], 0
			}
		}
	})
}

// product tallies the sources that are zero, and until the last pass keeps the product of the others in dx.
func (b *scatterBack[T]) product() {
	for cell := range b.dx {
		b.dx[cell] = 1
	}
	b.writing(func(at int, cells []int) {
		for i, v := range b.src.from(at)[:len(cells)] {
			if v == 0 {
				b.tally[cells[i]]++
			} else {
				b.dx[cells[i]] *= v
			}
		}
	})
	b.reading(func(at int, cells []int) {
		for i, v := range b.src.from(at)[:len(cells)] {
			cell := cells[i]
			others := b.dx[cell]
			if v != 0 {
				others /= v
			}
			b.dsrc[at+i] = b.dy[cell] * b.x[cell] * others * T(oneIf(b.tally[cell] == oneIf(v == 0)))
		}
	})
	b.eachCell(func(from, to int) {
		for cell := from; cell < to; cell++ {
			b.dx[cell] *= b.dy[cell] * T(oneIf(b.tally[cell] == 0))
		}
	})
}

func (b *scatterBack[T]) mean() {
	b.writing(func(_ int, cells []int) {
		for _, cell := range cells {
			b.tally[cell]++
		}
	})
	b.eachCell(func(from, to int) {
		for cell := from; cell < to; cell++ {
			b.dx[cell] = b.dy[cell] / T(b.tally[cell]+1)
		}
	})
	b.reading(func(at int, cells []int) { vec.Gather(b.dsrc[at:], b.dx, cells) })
}

// extreme tallies the sources that equal the result. None equals NaN, so there every share is 0·∞.
func (b *scatterBack[T]) extreme() {
	share := func(cell int, v T) T {
		return b.dy[cell] / T(b.tally[cell]+oneIf(b.x[cell] == b.y[cell])) * T(oneIf(v == b.y[cell]))
	}
	b.writing(func(at int, cells []int) {
		for i, v := range b.src.from(at)[:len(cells)] {
			b.tally[cells[i]] += oneIf(v == b.y[cells[i]])
		}
	})
	b.reading(func(at int, cells []int) {
		for i, v := range b.src.from(at)[:len(cells)] {
			b.dsrc[at+i] = share(cells[i], v)
		}
	})
	b.eachCell(func(from, to int) {
		for cell := from; cell < to; cell++ {
			b.dx[cell] = share(cell, b.x[cell])
		}
	})
}

// oneIf compiles without a branch, which random data would mispredict.
func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
