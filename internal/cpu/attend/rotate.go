package attend

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// Rotate runs k on rows [from, to).
func Rotate[T kernel.Float](k *kernel.Rotate, from, to int) {
	dst, src := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)
	sign := T(1)
	if k.Back {
		sign = -1
	}
	step, apart := 1, k.Pairs
	if k.Interleaved {
		step, apart = 2, 1
	}
	for r := from; r < to; r++ {
		x, at := dst[r*k.Width:][:k.Width], r%(k.Cos.Len/k.Pairs)*k.Pairs
		if k.Dst.Host != k.Src.Host {
			copy(x, src[r*k.Width:])
		}
		cos, sin := kernel.Elems[T](k.Cos)[at:][:k.Pairs], kernel.Elems[T](k.Sin)[at:][:k.Pairs]
		if isa.Vector && !k.Interleaved {
			rotateVector(x[:k.Heads*k.Depth], cos, sin, k.Heads, k.Depth, k.Pairs, sign)
			continue
		}
		for head := range k.Heads {
			for i, c := range cos {
				first := head*k.Depth + i*step
				a, b, s := x[first], x[first+apart], sign*sin[i]
				x[first], x[first+apart] = a*c-b*s, b*c+a*s
			}
		}
	}
}
