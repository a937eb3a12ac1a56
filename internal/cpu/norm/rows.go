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

// block is how many elements stay in the first cache. It is also the most that are added in the element
// type: a longer row is summed in pieces, and those in float64.
const block = 2048

// inBlocks cuts rows [from, to) into runs of about a block.
func inBlocks(from, to, width int, do func(first, rows int)) {
	for step := max(1, block/width); from < to; from += step {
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

// moments sets a pair for each row of x: its mean, or 0 unless centred, and the mean squared deviation from that.
func moments[T kernel.Float](pairs, x []T, rows, width int, centred bool) {
	if width <= block {
		shortMoments(pairs, x, rows, width, centred)
		return
	}
	for r := range rows {
		var mean, squares float64
		for done := 0; done < width; done += block {
			var piece [2]T
			n := min(block, width-done)
			shortMoments(piece[:], x[r*width+done:], 1, n, centred)
			apart, share := float64(piece[0])-mean, float64(n)/float64(done+n)
			mean += apart * share
			squares += float64(n)*float64(piece[1]) + float64(done)*share*apart*apart
		}
		pairs[2*r], pairs[2*r+1] = T(mean), T(squares/float64(width))
	}
}

func shortMoments[T kernel.Float](pairs, x []T, rows, width int, centred bool) {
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
		y, x, pairs := ys[first*width:], xs[first*width:], all[2*first:][:2*rows]
		if measureRows(&k.NormRows, pairs, x) {
			scaleColumns(y, x, weight, bias, pairs)
			return
		}
		for r := range rows {
			y, x, pair := y[r*width:][:width], x[r*width:], pairs[2*r:][:2]
			if isExtreme(pair[1]) {
				standardise(y, x, pair[0], pair[1])
				x, pair = y, []T{0, 1}
			}
			scaleColumns(y, x, weight, bias, pair)
		}
	})
	return nil
}

// measureRows sets pairs to the mean and scale of each row, and reports whether all scales are moderate.
func measureRows[T kernel.Float](k *kernel.NormRows, pairs, x []T) (moderate bool) {
	moments(pairs, x, len(pairs)/2, k.Width, !k.RMS)
	moderate = true
	for i := 1; i < len(pairs); i += 2 {
		variance := pairs[i]
		pairs[i] = 1 / T(math.Sqrt(float64(variance+T(k.Epsilon))))
		if !isModerate(pairs[i]) {
			unit := unitFor[T](float64(pairs[i-1]), float64(variance), k.Epsilon)
			measureExtremeRow(k, pairs[i-1:], x[i/2*k.Width:][:k.Width], unit)
			moderate = false
		}
	}
	return moderate
}

func measureExtremeRow[T kernel.Float](k *kernel.NormRows, pair, x []T, unit float64) {
	scaled := pool.Borrow[T](len(x))
	defer scaled.Return()
	vec.Scale(scaled.Data, T(unit), x)
	moments(pair, scaled.Data, 1, len(x), !k.RMS)
	pair[0], pair[1] = pair[0]/T(unit), T(scaleOf(float64(pair[1]), unit, k.Epsilon))
}

// scaleColumns sets a row of y for each pair.
func scaleColumns[T kernel.Float](y, x, weight, bias, pairs []T) {
	rows, width := len(pairs)/2, len(weight)
	if isa.Vector {
		scaleColumnsVector(y, x, weight, bias, pairs, rows, width)
		return
	}
	for r := range rows {
		mean, scale := pairs[2*r], pairs[2*r+1]
		for c, w := range weight {
			y[r*width+c] = (x[r*width+c]-mean)*scale*w + bias[c]
		}
	}
}
