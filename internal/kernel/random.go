package kernel

import "unsafe"

// Uniform sets Y[i] to UniformAt(DropoutSeed(Key, Salt), i). Key is two int64s.
type Uniform struct {
	Y, Key Buffer
	Salt   uint64
}

// UniformAt returns element i of a SplitMix64 stream, as the middle of one of 2²³ or 2⁵² equal
// parts of (0, 1). That is exact in T, so every backend has the same bits, and never 0 or 1.
func UniformAt[T Float](seed uint64, i int) T {
	bits := mix64(seed + uint64(i)*golden)
	if unsafe.Sizeof(T(0)) == 4 {
		return T(int32(bits>>40|1)) * 0x1p-24
	}
	return T(int64(bits>>11|1)) * 0x1p-53
}

func (k Uniform) Elem() Dtype { return k.Y.Dtype }
