package array

import (
	"math"

	"github.com/x448/float16"

	"github.com/nn/nn/internal/kernel"
)

// FromFloat16 widens a host array of IEEE half-precision bits, as uint16, to float32.
func FromFloat16(bits Array) Array {
	return widen(bits, func(b uint16) float32 { return float16.Frombits(b).Float32() })
}

// FromBFloat16 is FromFloat16 for bfloat16, which is the top half of a float32.
func FromBFloat16(bits Array) Array {
	return widen(bits, func(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) })
}

func widen(bits Array, value func(uint16) float32) Array {
	values := make([]float32, bits.Len())
	for i, b := range kernel.Elems[uint16](bits.Buffer) {
		values[i] = value(b)
	}
	return FromSlice(values, bits.Shape...)
}
