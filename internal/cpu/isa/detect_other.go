//go:build !(amd64 || arm64) || purego

package isa

const supported, avx512, neon = false, false, false

const avx512BF16 = false

func byAMD() bool { return false }
