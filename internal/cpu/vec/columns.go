package vec

import "github.com/nn/nn/internal/cpu/pool"

// SumColumns sets dst to the sum of the first rows rows of x, which start stride apart. Long columns are added pairwise.
func SumColumns[T Float](dst, x []T, rows, stride int) {
	const inSequence = 256
	if rows <= inSequence {
		clear(dst)
		AddColumnSums(dst, x, rows, stride)
		return
	}
	half := rows / 2
	SumColumns(dst, x, half, stride)
	rest := pool.Borrow[T](len(dst))
	SumColumns(rest.Data, x[half*stride:], rows-half, stride)
	Add(dst, dst, rest.Data)
	rest.Return()
}
