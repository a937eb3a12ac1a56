// Package isa says which of the generated assembly this processor can run.
package isa

import "unsafe"

// Vector reports whether to call the generated kernels, which need AVX2 and FMA, or NEON.
// It is false under the purego tag. Only tests change it.
var Vector = supported || neon

// AVX2 is Vector for the few kernels that only amd64 has.
var AVX2 = supported

// Wide reports whether the kernels that have an AVX-512 form take it. They see to that themselves.
var Wide = avx512

// VectorBytes is the size of an AVX2 register. Data is blocked by it on every path.
const VectorBytes = 32

// Lanes returns the number of elements in VectorBytes.
func Lanes[T float32 | float64]() int { return VectorBytes / int(unsafe.Sizeof(T(0))) }

// only is set by the linker, in test binaries that are for one path. They fail unless it is
// the default, and Paths yields no other.
var only string

func init() {
	if only != "" && only != fastest() {
		panic("this binary tests the " + only + " path, but would run " + fastest())
	}
}

// Paths yields the name of each code path that can run here, with Vector, AVX2 and Wide set to match.
// It is for tests, which must not be parallel.
func Paths(yield func(name string) bool) {
	defer use(fastest())
	names := runnable()
	if only != "" {
		names = []string{only}
	}
	for _, name := range names {
		if use(name); !yield(name) {
			return
		}
	}
}

// Portably runs f on the portable path, for a test to compare the others with.
func Portably(f func()) {
	defer func(v, a, w, m bool) { Vector, AVX2, Wide, Mixed = v, a, w, m }(Vector, AVX2, Wide, Mixed)
	use("portable")
	f()
}

func fastest() string {
	names := runnable()
	return names[len(names)-1]
}

func runnable() []string {
	switch {
	case avx512:
		return []string{"portable", "avx2", "avx512"}
	case supported:
		return []string{"portable", "avx2"}
	case neon:
		return []string{"portable", "neon"}
	}
	return []string{"portable"}
}

func use(path string) {
	Wide = path == "avx512"
	AVX2 = Wide || path == "avx2"
	Vector = AVX2 || path == "neon"
	Mixed = WhyNotMixed() == ""
}
