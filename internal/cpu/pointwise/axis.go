package pointwise

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

func maximum[T kernel.Float](k kernel.Max) error {
	dst, x, n, inner := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), k.Len, k.Inner
	if inner == 1 {
		pool.For(len(dst), moveGrain/n, func(from, to int) {
			for o := from; o < to; o++ {
				dst[o] = vec.Max(x[o*n:][:n])
			}
		})
		return nil
	}
	forStrips(len(x), n, inner, func(s strip) { columnMaxima(dst[s.first:][:s.columns], x, s) })
	return nil
}

// stripColumns is how many columns of an array [outer, rows, inner] are worked on together.
const stripColumns = 512

// strip is neighbouring columns of such an array. first counts them in [outer, inner].
type strip struct{ first, columns, rows, inner int }

func rowOf[T kernel.Float](x []T, s strip, r int) []T {
	column := s.first % s.inner
	return x[(s.first-column)*s.rows+r*s.inner+column:][:s.columns]
}

// forStrips shares out the strips of an array of size elements.
func forStrips(size, rows, inner int, do func(strip)) {
	const fewestColumns = 64 // whole cache lines
	pool.For(size/rows, max(moveGrain/rows, fewestColumns), func(from, to int) {
		for from < to {
			s := strip{from, min(to-from, inner-from%inner, stripColumns), rows, inner}
			do(s)
			from += s.columns
		}
	})
}

func columnMaxima[T kernel.Float](best, x []T, s strip) {
	copy(best, rowOf(x, s, 0))
	for r := 1; r < s.rows; r++ {
		raise(best, rowOf(x, s, r))
	}
}

// raise sets best = max(best, x).
func raise[T kernel.Float](best, x []T) {
	if isa.Vector {
		raiseVector(best, x)
		return
	}
	for i, v := range x {
		best[i] = max(best[i], v)
	}
}

// rowGrain counts a row's fixed cost as so many more elements.
func rowGrain(width int) int { return mathGrain / (width + 64) }

func softmax[T kernel.Float](k kernel.Softmax) error {
	ys, xs, width, log := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), k.Width, k.Log
	if alongShortAxis(softmaxColumnsVector[T], ys, xs, nil, width, k.Inner, log) {
		return nil
	}
	if k.Inner > 1 {
		forStrips(len(ys), width, k.Inner, func(s strip) { softmaxColumns(ys, xs, s, log) })
		return nil
	}
	pool.For(len(ys)/width, rowGrain(width), func(from, to int) {
		for r := from; r < to; r++ {
			y, x := ys[r*width:][:width], xs[r*width:][:width]
			if peak := vec.Max(x); log { // two subtractions, as a large peak would swallow the logarithm
				vec.BinaryScalar(kernel.Sub, y, x, peak)
				var sum, none [1]T
				vec.SumExpRows(sum[:], y, none[:], width)
				vec.BinaryScalar(kernel.Sub, y, y, T(math.Log(float64(sum[0]))))
			} else {
				vec.Scale(y, 1/vec.ScaledExp(y, x, peak, 1), y)
			}
		}
	})
	return nil
}

func softmaxGrad[T kernel.Float](k kernel.SoftmaxGrad) error {
	dxs, dys, ys, width, log := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), kernel.Elems[T](k.Y), k.Width, k.Log
	if alongShortAxis(softmaxColumnsGradVector[T], dxs, dys, ys, width, k.Inner, log) {
		return nil
	}
	if k.Inner > 1 {
		forStrips(len(ys), width, k.Inner, func(s strip) { softmaxColumnsGrad(dxs, dys, ys, s, log) })
		return nil
	}
	pool.For(len(ys)/width, rowGrain(width), func(from, to int) {
		var buffer [512]T
		for r := from; r < to; r++ {
			dx, dy, y := dxs[r*width:][:width], dys[r*width:][:width], ys[r*width:][:width]
			if log {
				vec.ScaledExp(dx, y, 0, -vec.Sum(dy))
				vec.Add(dx, dx, dy)
				continue
			}
			mean := vec.Dot(dy, y)
			for at := 0; at < width; at += len(buffer) {
				excess := buffer[:min(len(buffer), width-at)]
				vec.BinaryScalar(kernel.Sub, excess, dy[at:], mean)
				vec.Mul(dx[at:][:len(excess)], excess, y[at:])
			}
		}
	})
	return nil
}

// columnTotals adds up the rows of a strip. Every so many rows, their sum moves on to float64.
type columnTotals[T kernel.Float] struct {
	recent  [stripColumns]T
	earlier [stripColumns]float64
	rows    int
}

const recentRows = 64

func (t *columnTotals[T]) add(row []T) {
	recent := t.recent[:len(row)]
	vec.Add(recent, recent, row)
	t.rows++
	if t.rows%recentRows == 0 {
		for c, sum := range recent {
			t.earlier[c] += float64(sum)
		}
		clear(recent)
	}
}

func (t *columnTotals[T]) finish(columns int) []T {
	for c, sum := range t.earlier[:columns] {
		t.recent[c] += T(sum)
	}
	return t.recent[:columns]
}

func softmaxColumns[T kernel.Float](ys, xs []T, s strip, log bool) {
	var buffers [2][stripColumns]T
	var totals columnTotals[T]
	peak, power := buffers[0][:s.columns], buffers[1][:s.columns]
	columnMaxima(peak, xs, s)
	for r := range s.rows {
		y := rowOf(ys, s, r)
		if vec.Binary(kernel.Sub, y, rowOf(xs, s, r), peak); !log {
			power = y
		}
		vec.Exp(power, y)
		totals.add(power)
	}
	total := totals.finish(s.columns)
	remove := kernel.Div
	if log {
		remove = kernel.Sub
		vec.Map(kernel.Formula{Fn: kernel.Log}, total, total)
	}
	for r := range s.rows {
		vec.Binary(remove, rowOf(ys, s, r), rowOf(ys, s, r), total)
	}
}

func softmaxColumnsGrad[T kernel.Float](dxs, dys, ys []T, s strip, log bool) {
	var buffer [stripColumns]T
	var totals columnTotals[T]
	term := buffer[:s.columns]
	for r := range s.rows {
		if log {
			totals.add(rowOf(dys, s, r))
		} else {
			vec.Mul(term, rowOf(dys, s, r), rowOf(ys, s, r))
			totals.add(term)
		}
	}
	total := totals.finish(s.columns)
	for r := range s.rows {
		if dx, dy, y := rowOf(dxs, s, r), rowOf(dys, s, r), rowOf(ys, s, r); log {
			vec.Exp(term, y)
			vec.Mul(term, term, total)
			vec.Binary(kernel.Sub, dx, dy, term)
		} else {
			vec.Binary(kernel.Sub, term, dy, total)
			vec.Mul(dx, term, y)
		}
	}
}
