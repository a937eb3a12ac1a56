package cpu

import (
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
		copyReversed(dst[from:from+n], src[end-n:end])
		from += n
	}
}

func copyReversed[T any](dst, src []T) {
	for len(dst) >= 8 && len(src) >= 8 {
		d, s := (*[8]T)(dst), (*[8]T)(src[len(src)-8:])
		d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7] = s[7], s[6], s[5], s[4], s[3], s[2], s[1], s[0]
		dst, src = dst[8:], src[:len(src)-8]
	}
	for i := range dst {
		dst[i] = src[len(src)-1-i]
	}
}
