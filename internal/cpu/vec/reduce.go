package vec

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
)

// halve says where to cut a long sum, so that its error grows with the logarithm of n.
func halve(n int) (half int, ok bool) { return n / 2 &^ 63, n > 2048 }

// Sum returns the sum of x, added pairwise.
func Sum[T Float](x []T) T {
	if half, ok := halve(len(x)); ok {
		return Sum(x[:half]) + Sum(x[half:])
	}
	if isa.Vector {
		return sumVector(x)
	}
	sum := 0.0
	for _, v := range x {
		sum += float64(v)
	}
	return T(sum)
}

// Dot returns the sum of x·y, added pairwise.
func Dot[T Float](x, y []T) T {
	y = y[:len(x)]
	if half, ok := halve(len(x)); ok {
		return Dot(x[:half], y) + Dot(x[half:], y[half:])
	}
	if isa.Vector {
		return dotVector(x, y)
	}
	sum := 0.0
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return T(sum)
}

// AddColumnSums adds to dst the first rows rows of x, which start stride apart.
// Its error grows with rows/16, so callers cut long columns.
func AddColumnSums[T Float](dst, x []T, rows, stride int) {
	const block = 16 // as many streams as the hardware prefetches
	if len(dst) == 0 {
		return
	}
	for first := 0; first < rows; first += block {
		n := min(block, rows-first)
		addColumnSums(dst, x[first*stride:][:(n-1)*stride+len(dst)], n, stride)
	}
}

func addColumnSums[T Float](dst, x []T, rows, stride int) {
	if isa.Vector {
		addColumnSumsVector(dst, x, rows, stride)
		return
	}
	for c := range dst {
		var sum T
		for r := range rows {
			sum += x[r*stride+c]
		}
		dst[c] += sum
	}
}

// Max returns the largest element: NaN if there is one, and -Inf if x is empty.
func Max[T Float](x []T) T {
	if isa.Vector {
		return maxVector(x)
	}
	best := T(math.Inf(-1))
	for _, v := range x {
		best = max(best, v)
	}
	return best
}

// MaxRows sets best to the Max of each row of x [len(best), width].
func MaxRows[T Float](best, x []T, width int) {
	if x = x[:len(best)*width]; isa.Vector {
		maxRowsVector(best, x, width)
		return
	}
	for r := range best {
		best[r] = Max(x[r*width:][:width])
	}
}

// ArgMax returns the position of the largest element of x, which is not empty.
// The first wins a tie, and NaN counts as largest.
func ArgMax[T Float](x []T) int {
	_ = x[0]
	if isa.Vector {
		if largest := maxVector(x); !math.IsNaN(float64(largest)) {
			return findVector(x, largest)
		}
	}
	best := 0
	for i, v := range x {
		if math.IsNaN(float64(v)) {
			return i
		}
		if v > x[best] {
			best = i
		}
	}
	return best
}
