package cpu

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	addSort(tensor.Float32, keyOf[float32])
	addSort(tensor.Float64, keyOf[float64])
	addSort(tensor.Bool, integerKey[uint8])
	addSort(tensor.Int8, integerKey[int8])
	addSort(tensor.Int16, integerKey[int16])
	addSort(tensor.Int32, integerKey[int32])
	addSort(tensor.Int64, integerKey[int64])
	addSort(tensor.Int, integerKey[int])
	addSort(tensor.Uint8, integerKey[uint8])
	addSort(tensor.Uint16, integerKey[uint16])
	addSort(tensor.Uint32, integerKey[uint32])
	addSort(tensor.Uint64, integerKey[uint64])
	addSort(tensor.Uint, integerKey[uint])
	addSort(tensor.Uintptr, integerKey[uintptr])
}

// integerKey is lower for a larger value, as keyOf is.
func integerKey[T dtype.Integers](value T) uint64 {
	if signed := ^T(0) < 0; signed {
		return ^uint64(value) ^ 1<<63
	}
	return ^uint64(value)
}

func addSort[T any](dt kernel.Dtype, key func(T) uint64) {
	kernel.Implement(Backend, dt, func(k kernel.ArgSort) error {
		x, index, flip := kernel.Elems[T](k.X), kernel.Elems[int64](k.Index), ^uint64(0)
		if k.Descending {
			flip = 0
		}
		pool.For(len(x)/k.Len, mathGrain/k.Len+1, func(from, to int) {
			loan := pool.Borrow[candidate](2 * k.Len)
			defer loan.Return()
			list, spare := loan.Data[:k.Len], loan.Data[k.Len:]
			for r := from; r < to; r++ {
				for i, value := range x[r*k.Len:][:k.Len] {
					list[i] = candidate{key(value) ^ flip, i}
				}
				sortCandidates(list, spare)
				for i, c := range list {
					index[r*k.Len+i] = int64(c.class)
				}
			}
		})
		return nil
	})
}
