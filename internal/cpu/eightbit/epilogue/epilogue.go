// Package epilogue numbers the variants of the kernel that finishes 8-bit sums, for it and for its generator.
// A variant is Targets times what it starts from, plus what it writes.
package epilogue

// What it starts from.
const (
	FromSums = iota
	FromSumsAndFloats
	FromSumsAndBytes
	FromFloats
	Sources
)

// What it writes.
const (
	ToPlainFloats = iota // with no limits, gain or shift
	ToFloats
	ToBytes
	ToGELU // of sums alone, as plain floats
	ToGELUTanh
	Targets
)
