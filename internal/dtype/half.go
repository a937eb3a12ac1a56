package dtype

import (
	"math"

	"github.com/x448/float16"
)

// Float16 is the bits of an IEEE half-precision number.
type Float16 uint16

// BFloat16 is the top half of the bits of a float32.
type BFloat16 uint16

// ToFloat16 rounds to the nearest, and a tie to even.
func ToFloat16(x float32) Float16 { return Float16(float16.Fromfloat32(x)) }

// ToBFloat16 rounds to the nearest, and a tie to even.
func ToBFloat16(x float32) BFloat16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) { // rounding could carry it into infinity or the sign
		return BFloat16(bits>>16 | 0x40)
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 is exact.
func (h Float16) Float32() float32 { return float16.Frombits(uint16(h)).Float32() }

// Float32 is exact.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }
