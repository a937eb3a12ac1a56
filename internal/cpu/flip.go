package cpu

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	bySize := map[uintptr]func(kernel.Flip) error{
		1: flip[uint8], 2: flip[uint16], 4: flip[uint32], 8: flip[uint64], 16: flip[[2]uint64],
	}
	for _, dt := range dtype.All(dtype.Plain) {
		kernel.Implement(Backend, dt, bySize[dt.Size()])
	}
}

// flipWork has an item for each element, so that one long row is shared too.
type flipWork[T any] kernel.Flip

func flip[T any](k kernel.Flip) error {
	split(k.Dst.Len, moveGrain, flipWork[T](k))
	return nil
}

func (k flipWork[T]) run(from, to int) {
	dst, src := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)
	for column := from % k.Len; from < to; column = 0 {
		n, end := min(k.Len-column, to-from), from-column+k.Len-column
		rows := 1
		if n == k.Len {
			rows = (to - from) / n
		}
		vec.ReverseRows(dst[from:from+rows*n], src[end-n:], n)
		from += rows * n
	}
}
