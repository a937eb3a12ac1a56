// Package norm implements the normalisations: of rows, with a weight for each column, and of
// sets of planes, with a weight for each channel.
package norm

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Register adds the kernels for T to b.
func Register[T kernel.Float](b *kernel.Backend) {
	dt := dtype.Of[T]()
	kernel.Implement(b, dt, rowNorm[T])
	kernel.Implement(b, dt, rowNormGrad[T])
	kernel.Implement(b, dt, setMoments[T])
	kernel.Implement(b, dt, planeNorm[T])
	kernel.Implement(b, dt, planeNormGrad[T])
}

// grain is how many rows are worth handing to another core. A row's fixed cost counts as so many more elements.
func grain(width int) int { return 1 << 13 / (width + 32) }

// inBlocks cuts rows [from, to) into runs that stay in the first cache.
func inBlocks(from, to, width int, do func(first, rows int)) {
	for step := max(1, 2048/width); from < to; from += step {
		do(from, min(step, to-from))
	}
}

// forRows shares out the blocks of n rows.
func forRows(n, width int, do func(first, rows int)) {
	pool.For(n, grain(width), func(from, to int) { inBlocks(from, to, width, do) })
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func inverseDeviation[T kernel.Float](variance T, epsilon float64) float64 {
	return 1 / math.Sqrt(float64(variance)+epsilon)
}

// moments sets a pair for each row of x: its mean, or 0 unless centred, and the mean squared deviation from that.
func moments[T kernel.Float](pairs, x []T, rows, width int, centred bool) {
	if isa.Vector {
		momentsVector(pairs, x, rows, width, 1/T(width), flag(centred))
		return
	}
	for r := range rows {
		row, mean, squares := x[r*width:][:width], 0.0, 0.0
		if centred {
			for _, v := range row {
				mean += float64(v - row[0])
			}
			mean = float64(row[0]) + mean/float64(width)
		}
		for _, v := range row {
			squares += (float64(v) - mean) * (float64(v) - mean)
		}
		pairs[2*r], pairs[2*r+1] = T(mean), T(squares/float64(width))
	}
}

func rowNorm[T kernel.Float](k kernel.RowNorm) error {
	ys, xs, all := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), kernel.Elems[T](k.Moments)
	weight, bias, width := kernel.Elems[T](k.Weight), kernel.Elems[T](k.Bias), k.Width
	forRows(len(xs)/width, width, func(first, rows int) {
		y, x, pairs := ys[first*width:], xs[first*width:], all[2*first:]
		moments(pairs, x, rows, width, !k.RMS)
		if isa.Vector {
			scaleColumnsVector(y, x, weight, bias, pairs, rows, width, T(k.Epsilon))
			return
		}
		for r := range rows {
			mean, scale := pairs[2*r], T(inverseDeviation(pairs[2*r+1], k.Epsilon))
			for c, w := range weight {
				y[r*width+c] = (x[r*width+c]-mean)*scale*w + bias[c]
			}
		}
	})
	return nil
}

func rowNormGrad[T kernel.Float](k kernel.RowNormGrad) error {
	const rowsToASum, mostSums = 256, 256 // short sums round less
	width, n := k.Width, k.X.Len/k.Width
	parts := max(pool.Parts(n, grain(width)), min(n/rowsToASum, mostSums))
	stride := (2*width + 31) &^ 31 // parts share no cache line
	loan := pool.Borrow[T](parts * stride)
	defer loan.Return()
	pool.Run(parts, func(part int) {
		sums := loan.Data[part*stride:][:2*width]
		clear(sums)
		from, to := pool.Span(n, parts, part)
		inBlocks(from, to, width, func(first, rows int) { addRowGrads(&k, sums[:width], sums[width:], first, rows) })
	})
	for i, grad := range [...][]T{kernel.Elems[T](k.DWeight), kernel.Elems[T](k.DBias)} {
		clear(grad)
		vec.AddColumnSums(grad, loan.Data[i*width:], parts, stride)
	}
	return nil
}

// addRowGrads sets some rows of DX and adds their terms to dWeight and dBias.
func addRowGrads[T kernel.Float](k *kernel.RowNormGrad, dWeight, dBias []T, first, rows int) {
	width, weight, pairs := k.Width, kernel.Elems[T](k.Weight), kernel.Elems[T](k.Moments)[2*first:]
	dx, dy, x := kernel.Elems[T](k.DX)[first*width:], kernel.Elems[T](k.DY)[first*width:], kernel.Elems[T](k.X)[first*width:]
	share, meanShare := 1/T(width), T(flag(!k.RMS))/T(width)
	if isa.Vector {
		scaleColumnsGradVector(dx, dWeight, dBias, dy, x, weight, pairs, rows, width, T(k.Epsilon), share, meanShare)
		return
	}
	for r := range rows {
		mean, scale, sum, dot := pairs[2*r], T(inverseDeviation(pairs[2*r+1], k.Epsilon)), 0.0, 0.0
		for c, w := range weight {
			g := dy[r*width+c]
			product := g * (x[r*width+c] - mean) * scale
			sum, dot = sum+float64(g*w), dot+float64(product*w)
			dWeight[c], dBias[c] = dWeight[c]+product, dBias[c]+g
		}
		for c, w := range weight {
			i := r*width + c
			dx[i] = (dy[i]*w - T(sum)*meanShare - (x[i]-mean)*scale*T(dot)*share) * scale
		}
	}
}
