package norm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// rowGradient is one worker's part of a kernel.RowNormGrad.
type rowGradient[T kernel.Float] struct {
	weight, dWeight, dBias []T
	sums                   []T // for each row of a block: Σ dy·weight, and that times the standardised x
	rms                    bool
}

func rowNormGrad[T kernel.Float](k kernel.RowNormGrad) error {
	const rowsToASum = 256 // short sums round less
	width, n := k.Width, k.X.Len/k.Width
	dx, dy, x, pairs := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), kernel.Elems[T](k.X), kernel.Elems[T](k.Moments)
	parts := max(pool.Parts(n, grain(width)), n/rowsToASum)
	stride := (2*width + 31) &^ 31 // parts share no cache line
	loan := pool.Borrow[T](parts * stride)
	defer loan.Return()
	pool.RunWith(parts, 2*max(1, block/width), func(part int, sums []T) {
		own := loan.Data[part*stride:][:2*width]
		clear(own)
		g := rowGradient[T]{kernel.Elems[T](k.Weight), own[:width], own[width:], sums, k.RMS}
		from, to := pool.Span(n, parts, part)
		inBlocks(from, to, width, func(first, rows int) {
			at := first * width
			g.addAny(dx[at:], dy[at:], x[at:], pairs[2*first:][:2*rows])
		})
	})
	for i, grad := range [...][]T{kernel.Elems[T](k.DWeight), kernel.Elems[T](k.DBias)} {
		vec.SumColumns(grad, loan.Data[i*width:], parts, stride)
	}
	return nil
}

// addAny is add for rows of any scale.
func (g *rowGradient[T]) addAny(dx, dy, x, pairs []T) {
	extreme := false
	for i := 1; i < len(pairs) && !extreme; i += 2 {
		extreme = isExtreme(pairs[i])
	}
	if !extreme {
		g.add(dx, dy, x, pairs)
		return
	}
	width := len(g.weight)
	standard := pool.Borrow[T](width)
	defer standard.Return()
	for r := range len(pairs) / 2 {
		dx, dy, x, pair := dx[r*width:][:width], dy[r*width:], x[r*width:], pairs[2*r:][:2]
		if !isExtreme(pair[1]) {
			g.add(dx, dy, x, pair)
			continue
		}
		standardise(standard.Data, x, pair[0], pair[1])
		g.add(dx, dy, standard.Data, []T{0, 1})
		vec.Scale(dx, pair[1], dx)
	}
}

// add sets a row of dx for each pair, and adds their terms to dWeight and dBias.
func (g *rowGradient[T]) add(dx, dy, x, pairs []T) {
	rows, width := len(pairs)/2, len(g.weight)
	if width <= block {
		g.sumColumns(dy, x, pairs, 0, width)
	} else { // so there is one row
		var sum, dot float64
		for from := 0; from < width; from += block {
			g.sumColumns(dy[from:], x[from:], pairs, from, min(block, width-from))
			sum, dot = sum+float64(g.sums[0]), dot+float64(g.sums[1])
		}
		g.sums[0], g.sums[1] = T(sum), T(dot)
	}
	share, meanShare := 1/T(width), T(flag(!g.rms))/T(width)
	if isa.Vector {
		rowGradsVector(dx, g.sums, dy, x, g.weight, pairs, rows, width, share, meanShare)
		return
	}
	for r := range rows {
		mean, scale, offset, slope := pairs[2*r], pairs[2*r+1], g.sums[2*r]*meanShare, g.sums[2*r+1]*share
		for c, w := range g.weight {
			i := r*width + c
			dx[i] = (dy[i]*w - offset - (x[i]-mean)*scale*slope) * scale
		}
	}
}

// sumColumns sets sums, and adds to dWeight and dBias, for rows that hold some columns from first on.
func (g *rowGradient[T]) sumColumns(dy, x, pairs []T, first, width int) {
	rows, weight, dWeight, dBias := len(pairs)/2, g.weight[first:][:width], g.dWeight[first:], g.dBias[first:]
	if isa.Vector {
		rowGradSumsVector(g.sums, dWeight, dBias, dy, x, weight, pairs, rows, width)
		return
	}
	for r := range rows {
		mean, scale, sum, dot := pairs[2*r], pairs[2*r+1], 0.0, 0.0
		for c, w := range weight {
			grad := dy[r*width+c]
			product := grad * ((x[r*width+c] - mean) * scale)
			sum, dot = sum+float64(grad*w), dot+float64(product*w)
			dWeight[c], dBias[c] = dWeight[c]+product, dBias[c]+grad
		}
		g.sums[2*r], g.sums[2*r+1] = T(sum), T(dot)
	}
}
