package isa

import "golang.org/x/sys/cpu"

// Dots reports whether the present path has an instruction for dot products of four bytes: VNNI, or NEON's SDOT.
func Dots() bool {
	switch {
	case Wide:
		return cpu.X86.HasAVX512VNNI
	case AVX2:
		return cpu.X86.HasAVXVNNI
	}
	return Vector && cpu.ARM64.HasASIMDDP
}
