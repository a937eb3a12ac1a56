package isa

// HasBFloat16 reports whether the processor has AVX512-BF16. Where it has not, the kernels that need those two
// instructions restate them in AVX2, with the same results and no gain.
var HasBFloat16 = avx512BF16

// Mixed reports whether products that may round their operands to bfloat16 do so. Only tests change it.
var Mixed = WhyNotMixed() == ""

// WhyNotMixed returns why bfloat16 products would be no faster than float32 here, or "" if they are.
func WhyNotMixed() string {
	switch {
	case !avx512BF16:
		return "the processor lacks AVX512-BF16"
	case !byAMD():
		return "AVX512-BF16 is faster than float32 only on AMD's processors"
	case !Wide:
		return "the AVX-512 kernels are off"
	}
	return ""
}

// MixedPaths is Paths for those that can mix, with Mixed set.
func MixedPaths(yield func(name string) bool) {
	for name := range Paths {
		if Mixed = AVX2; Mixed && !yield(name) {
			return
		}
	}
}
