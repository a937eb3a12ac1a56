package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// squaresWork has an item for each of some equal shares of every array, as solverWork has.
type squaresWork[T kernel.Float] struct {
	x     []kernel.Buffer
	parts int
	sums  []T // [parts, len(x)]
}

func sumSquares[T kernel.Float](k kernel.SumSquares) error {
	const maxParts = 64
	total := 0
	for _, x := range k.X {
		total += x.Len
	}
	parts := min(ints.CeilDiv(total, moveGrain), maxParts)
	sums := pool.Borrow[T](parts * len(k.X))
	defer sums.Return()
	split(parts, 1, squaresWork[T]{k.X, parts, sums.Data})
	sumRows(kernel.Elems[T](k.Dst), sums.Data, parts, len(k.X))
	return nil
}

func (k squaresWork[T]) run(from, to int) {
	const unit = 1024 // so that a short array is not cut into many calls
	for i, buffer := range k.x {
		x := kernel.Elems[T](buffer)
		for part := from; part < to; part++ {
			first, end := pool.Span(ints.CeilDiv(len(x), unit), k.parts, part)
			k.sums[part*len(k.x)+i] = 0
			if first < end {
				share := x[first*unit : min(end*unit, len(x))]
				k.sums[part*len(k.x)+i] = vec.Dot(share, share)
			}
		}
	}
}
