//go:build !purego

package isa

// Every arm64 processor that Go runs on has NEON.
const supported, avx512, neon = false, false, true

const avx512BF16 = false

func byAMD() bool { return false }
