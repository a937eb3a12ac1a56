package main

import (
	"encoding/binary"
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/reg"
)

// halves emits the two instructions of AVX512-BF16 or, for AVX2, other instructions with the same results.
// A pair is two bfloat16 in the place of one float32, the first in its low half.
type halves struct{ *Vec }

// Float32Kernel is WideKernel for a body that only float32 may call.
func (f *File) Float32Kernel(name, signature string, body func(v *Vec)) {
	f.float32Kernel("", name, signature, body)
}

// BFloat16Kernel is Float32Kernel for a body that needs AVX512-BF16. Its AVX2 form lets any processor test it.
func (f *File) BFloat16Kernel(name, signature string, body func(h halves)) {
	f.float32Kernel(" && isa.HasBFloat16", name, signature, func(v *Vec) { body(halves{v}) })
}

// float32Kernel takes the wide form if "isa.Wide" + andIf holds.
func (f *File) float32Kernel(andIf, name, signature string, body func(v *Vec)) {
	header := fmt.Sprintf("\nfunc %sVector[T float32 | float64]%s", name, signature)
	declaration, narrow := f.narrow.instance(name, signature, 4, body)
	fmt.Fprintf(&f.neonStubs, "%s%s {\n%s\n}\n", declaration, header, narrow)
	wideDeclaration, wide := f.wide.instance(name+"Wide", signature, 4, body)
	fmt.Fprintf(&f.stubs, "%s%s%s {\nif isa.Wide%s {\n%s\n} else {\n%s\n}\n}\n",
		declaration, wideDeclaration, header, andIf, wide, narrow)
	fmt.Fprintf(&f.fallbacks, "%s {\npanic(\"no vector kernels on this platform\")\n}\n", header)
}

// first and second widen one of each pair to float32.
func (v *Vec) first(dst Reg, pairs Op)  { v.emit("VPSLLD", U8(16), pairs, dst) }
func (v *Vec) second(dst Reg, pairs Op) { v.Packed("VAND", v.Bits(0xffff0000), pairs, dst) }

// addPairProducts is VDPBF16PS: it adds the product of the seconds to sum, and then that of the firsts.
func (h halves) addPairProducts(sum Reg, a, b Op) {
	h.Instruction(&ir.Instruction{Opcode: "VDPBF16PS", Operands: []Op{b, a, sum}, Inputs: []Op{b, a, sum}, Outputs: []Op{sum}})
}

// narrow is VCVTNE2PS2BF16: it returns the elements of low and then those of high, as bfloat16.
func (h halves) narrow(low, high Reg) Reg {
	both := h.Reg()
	if h.Wide() {
		h.Instruction(&ir.Instruction{Opcode: "VCVTNE2PS2BF16", Operands: []Op{low, high, both}, Inputs: []Op{low, high}, Outputs: []Op{both}})
		return both
	}
	h.VPACKUSDW(h.rounded(high), h.rounded(low), both) // takes four elements from each in turn
	h.VPERMQ(U8(0xd8), both, both)
	return both
}

// rounded returns the nearest bfloat16 in the low half of each lane. A tie goes to even, a denormal to zero,
// and a NaN becomes quiet.
func (h halves) rounded(x Reg) Reg {
	const sign, smallest, quiet = 0x80000000, 0x00800000, 0x00400000
	r := h.Reg()
	h.VPSRLD(U8(16), x, r)
	r = h.And(r, h.Bits(1))
	h.emit("VPADDD", h.Bits(0x7fff), r, r)
	h.VPADDD(x, r, r)
	r = h.Select(h.Compare(x, Unordered, x), h.Or(x, h.Bits(quiet)), r)
	r = h.Select(h.Compare(h.And(x, h.Bits(sign-1)), Less, h.Bits(smallest)), h.And(x, h.Bits(sign)), r)
	h.VPSRLD(U8(16), r, r)
	return r
}

// zipper returns a function that pairs each bfloat16 in the low half of a vector with that of the high half.
func (v *Vec) zipper() func(x Reg) Reg {
	order := make([]uint64, v.Lanes)
	for i := range uint64(v.Lanes) {
		if order[i] = i | (i+16)<<16; !v.Wide() { // of bytes, within each 16
			order[i] = 0x09080100 + i%4*0x02020202
		}
	}
	table := v.Load(v.Table(order...))
	return func(x Reg) Reg {
		if v.Wide() {
			v.VPERMW(x, table, x)
		} else {
			v.VPERMQ(U8(0xd8), x, x)
			v.VPSHUFB(table, x, x)
		}
		return x
	}
}

// bfloat16Encodings has the implied prefix (2 is F3, and 3 is F2) and the opcode in map 0F38 of each instruction.
var bfloat16Encodings = map[string]struct{ prefix, opcode byte }{"VDPBF16PS": {2, 0x52}, "VCVTNE2PS2BF16": {3, 0x72}}

// encodeBFloat16 spells those instructions in bytes, as Go's assembler lacks them. Their registers are allocated.
func encodeBFloat16(code *ir.File) {
	for _, fn := range code.Functions() {
		for _, in := range fn.Instructions() {
			e, ours := bfloat16Encodings[in.Opcode]
			if !ours {
				continue
			}
			number := func(i int) byte { return byte(reg.ToPhysical(in.Operands[i].(reg.Register)).PhysicalIndex()) }
			rm, source, dst := number(0), number(1), number(2)
			// EVEX holds the high bits of each register's number inverted, and all of the source's.
			evex := []byte{
				0x62,
				^(dst>>3&1<<7|rm>>4<<6|rm>>3&1<<5|dst>>4<<4)&0xf0 | 0x02,
				^source&15<<3 | 0x04 | e.prefix,
				0x40 | ^source>>4&1<<3,
				e.opcode,
				0xc0 | dst&7<<3 | rm&7,
			}
			in.Opcode, in.Operands = fmt.Sprintf("LONG $0x%08x; WORD $0x%04x // %s Z%d, Z%d, Z%d",
				binary.LittleEndian.Uint32(evex), binary.LittleEndian.Uint16(evex[4:]), in.Opcode, rm, source, dst), nil
		}
	}
}
