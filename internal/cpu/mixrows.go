package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, dtype.Of[float32](), mixRows[float32])
	kernel.Implement(Backend, dtype.Of[float64](), mixRows[float64])
}

func mixRows[T kernel.Float](k kernel.MixRows) error {
	index, err := checkedIndexArray(k.Index, k.Table.Len/k.Width)
	if err != nil {
		return err
	}
	dst, table, shares := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Table), kernel.Elems[T](k.Share)
	pool.For(k.Dst.Len/k.Width, moveGrain/(k.Bag*k.Width), func(from, to int) {
		var starts [64]int
		var weights [len(starts)]T
		clear(dst[from*k.Width : to*k.Width])
		for bag := from; bag < to; bag++ {
			for i, end, n := bag*k.Bag, (bag+1)*k.Bag, 0; i < end; i++ {
				starts[n], weights[n] = index.at(i)*k.Width, shares[i]
				if n += oneIf(shares[i] != 0); n == len(starts) || i == end-1 {
					vec.AddWeightedRows(dst[bag*k.Width:][:k.Width], table, starts[:n], weights[:n])
					n = 0
				}
			}
		}
	})
	return nil
}
