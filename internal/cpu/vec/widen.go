package vec

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
)

// Widen sets dst to the first elements of src.
func Widen[T Float](dst []T, src []dtype.BFloat16) {
	const line = 16
	src = src[:len(dst)]
	done := 0
	if isa.AVX2 && isa.Lanes[T]() == line/2 && len(dst) >= line {
		done = len(dst) / line * line
		widenVector(&dst[0], (*uint16)(&src[0]), done/line)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = T(src[i].Float32())
	}
}
