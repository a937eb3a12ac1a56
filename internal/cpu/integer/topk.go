package integer

import (
	"cmp"
	"slices"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func topK[T dtype.Integers](k kernel.TopK) error {
	x, index, values := kernel.Elems[T](k.X), kernel.Elems[int](k.Index), kernel.Elems[T](k.Values)
	pool.For(len(x)/k.Classes, grain/k.Classes, func(from, to int) {
		kept := pool.Borrow[int](2 * k.K)
		defer kept.Return()
		for r := from; r < to; r++ {
			row := x[r*k.Classes:][:k.Classes]
			for i, class := range bestOf(row, k.K, kept.Data[:0]) {
				index[r*k.K+i], values[r*k.K+i] = class, row[class]
			}
		}
	})
	return nil
}

// bestOf returns the k best classes of row, in order. It keeps those that beat the worst of the
// k best so far, and cuts them back to k when there are twice as many.
func bestOf[T dtype.Integers](row []T, k int, kept []int) []int {
	cut := func() {
		slices.SortFunc(kept, func(a, b int) int { return cmp.Or(cmp.Compare(row[b], row[a]), a-b) })
		kept = kept[:k]
	}
	for class, score := range row {
		if class >= 2*k && score <= row[kept[k-1]] {
			continue
		}
		if kept = append(kept, class); len(kept) == 2*k {
			cut()
		}
	}
	cut()
	return kept
}
