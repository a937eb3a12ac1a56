//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() { implement(floats, (*queue).sumSquares) }

// These follow MAX_ARRAYS and PER_THREAD in squares.cu.
const (
	maxSquaredArrays = 160
	squaresPerBlock  = 16 * block
)

// squaredArray is Array in squares.cu.
type squaredArray struct {
	x             uintptr
	n, firstBlock int
}

func (q *queue) sumSquares(k kernel.SumSquares) {
	for from := 0; from < len(k.X); from += maxSquaredArrays {
		var arrays [maxSquaredArrays]squaredArray
		count, blocks := min(maxSquaredArrays, len(k.X)-from), 0
		for i, x := range k.X[from:][:count] {
			arrays[i] = squaredArray{q.pointer(x), x.Len, blocks}
			blocks += ints.CeilDiv(x.Len, squaresPerBlock)
		}
		parts := q.scratch(k.Elem(), blocks)
		q.launch("squares.square_parts", k.Elem(), grid{blocks: [3]int{blocks}, threads: [3]int{block}}, parts, count, arrays)
		q.launch("squares.add_parts", k.Elem(), grid{blocks: [3]int{count}, threads: [3]int{block}}, k.Dst.Slice(from, from+count), parts, arrays)
	}
}
