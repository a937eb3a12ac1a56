//go:build !purego

package isa

import "golang.org/x/sys/cpu"

var supported = cpu.X86.HasAVX2 && cpu.X86.HasFMA

var avx512 = supported && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasBMI2

var avx512BF16 = avx512 && cpu.X86.HasAVX512BF16

const neon = false

// byAMD reports whether the vendor's name starts as "AuthenticAMD" does.
func byAMD() bool { return vendor() == 'A'|'u'<<8|'t'<<16|'h'<<24 }
