package cpu

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, tensor.Float32, putRows[float32])
	kernel.Implement(Backend, tensor.Float64, putRows[float64])
}

func putRows[T kernel.Float](k kernel.PutRows) error {
	if _, err := checkedIndexArray(k.Index, k.Rows); err != nil {
		return err
	}
	split(k.Index.Len, moveGrain/(k.Width+8), putWork[T](k))
	return nil
}

type putWork[T kernel.Float] kernel.PutRows

func (k putWork[T]) run(from, to int) {
	dst, src, index := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src), kernel.Elems[int](k.Index)
	for i := from; i < to; i++ {
		if row := dst[index[i]*k.Width:][:k.Width]; k.Src.IsZero() {
			clear(row)
		} else {
			copy(row, src[i*k.Width:])
		}
	}
}
