package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
)

// Bytes emits a kernel on bytes, int32 and float32. NEON moves bytes in its own way, so it has its own
// pass over each formula, which may use AVX-512 instructions that are only there to be restated.
type Bytes struct {
	*Vec
	NEON bool
}

// byteKernel becomes the function name+"Vector", on every platform.
type byteKernel struct {
	name, signature string
	body            func(Bytes)
	onlyAVX2        bool
}

// byteFamily is family for such kernels.
func byteFamily(dir, name string, kernels ...byteKernel) {
	families[dir+"/"+name] = func() error {
		narrow, wide, arm := newUnit(vectorBytes), newUnit(wideBytes), newUnit(vectorBytes)
		var stubs, neonStubs, fallbacks strings.Builder
		for _, k := range kernels {
			emit := func(u *unit, suffix string) (declaration, statement string) {
				u.define(k.name+suffix, k.signature, 4, func(v *Vec) { k.body(Bytes{v, u == arm}) })
				return fmt.Sprintf("\n//go:noescape\nfunc %s%s\n", k.name+suffix, k.signature), call(k.name+suffix, k.signature, "")
			}
			header := fmt.Sprintf("\nfunc %sVector%s", k.name, k.signature)
			absent := header + " {\npanic(\"no such vector kernel on this platform\")\n}\n"
			fallbacks.WriteString(absent)
			declaration, statement := emit(narrow, "Narrow")
			if k.onlyAVX2 {
				fmt.Fprintf(&stubs, "%s%s {\n%s\n}\n", declaration, header, statement)
				neonStubs.WriteString(absent)
				continue
			}
			wideDeclaration, wideStatement := emit(wide, "Wide")
			fmt.Fprintf(&stubs, "%s%s%s {\nif isa.Wide {\n%s\n} else {\n%s\n}\n}\n",
				declaration, wideDeclaration, header, wideStatement, statement)
			declaration, _ = emit(arm, "Vector")
			neonStubs.WriteString(declaration)
		}
		base := filepath.Join("..", dir, name)
		return errors.Join(
			writeByteAssembly(base, narrow, wide, arm),
			writeGo(base+"_amd64.go", "!purego", fmt.Sprintf("import %q\n%s", isaPackage, &stubs)),
			writeGo(base+"_arm64.go", "!purego", neonStubs.String()),
			writeGo(base+"_other.go", "!(amd64 || arm64) || purego", fallbacks.String()),
		)
	}
}

func writeByteAssembly(base string, narrowUnit, wideUnit, armUnit *unit) error {
	narrow, narrowErr := narrowUnit.Result()
	wide, wideErr := wideUnit.Result()
	arm, armErr := armUnit.Result()
	if err := errors.Join(narrowErr, wideErr, armErr); err != nil {
		return err
	}
	used := studyUsage(arm)
	if err := errors.Join(pass.Compile.Execute(narrow), pass.Compile.Execute(wide), pass.Compile.Execute(arm)); err != nil {
		return err
	}
	encodeAVXVNNI(narrow)
	return errors.Join(
		checkNarrow(narrow),
		writeAssembly(base+"_amd64.s", narrow),
		writeAssembly(base+"_wide_amd64.s", wide),
		os.WriteFile(base+"_arm64.s", neonAssembly(arm, used), 0o644),
	)
}

// encodeAVXVNNI spells out each VPDPBUSD in its VEX form. Go's assembler knows only that of AVX-512.
func encodeAVXVNNI(code *ir.File) {
	for _, fn := range code.Functions() {
		var nodes []ir.Node
		for _, node := range fn.Nodes {
			in, ok := node.(*ir.Instruction)
			if !ok || in.Opcode != "VPDPBUSD" {
				nodes = append(nodes, node)
				continue
			}
			signed, unsigned, sum := number(in.Operands[0]), number(in.Operands[1]), number(in.Operands[2])
			if max(signed, unsigned, sum) > 15 {
				panic(fn.Name + ": AVX-VNNI has 16 registers")
			}
			// VEX.256.66.0F38.W0 50 /r, in which the registers' extensions are inverted.
			prefix := 0xc4 | (0xe2^(sum>>3<<7|signed>>3<<5))<<8 | (0x7d^unsigned<<3)<<16 | 0x50<<24
			nodes = append(nodes,
				ir.NewComment(fmt.Sprintf("VPDPBUSD Y%d, Y%d, Y%d", signed, unsigned, sum)),
				&ir.Instruction{Opcode: "LONG", Operands: []Op{operand.U32(prefix)}},
				&ir.Instruction{Opcode: "BYTE", Operands: []Op{U8(0xc0 | sum&7<<3 | signed&7)}})
		}
		fn.Nodes = nodes
	}
}

// panelVectors returns the number of vectors that have a lane for each column of a panel.
func (v Bytes) panelVectors() int { return panelColumns / v.Lanes }

// Do returns the result of an instruction, whose operands are in the assembler's order.
func (v Bytes) Do(mnemonic string, operands ...Op) Reg {
	r := v.Reg()
	v.instruction(mnemonic, append(operands, r)...)
	return r
}

// Pack rounds floats to saturated bytes, in order. NaN gives 0. It takes a panel, or with AVX-512 up to tilePanels.
func (v Bytes) Pack(xs []Reg) Reg {
	words := make([]Reg, len(xs))
	for i, x := range xs {
		words[i] = v.Do("VCVTPS2DQ", v.Min(v.Const(math.MaxUint8), x))
	}
	pair := func(i int) Reg { return v.Do("VPACKSSDW", words[min(i+1, len(xs)-1)], words[i]) }
	low := pair(0)
	if !v.Wide() {
		high := v.XMM()
		v.VEXTRACTI128(U8(1), low, high)
		v.VPACKUSWB(high, low.AsX(), low.AsX())
		v.VPSHUFD(U8(0xd8), low.AsX(), low.AsX())
		return low
	}
	high := low
	if len(xs) > 2 {
		high = pair(2)
	}
	return v.Do("VPERMD", v.Do("VPACKUSWB", high, low), v.Load(v.transposedQuads()))
}

// transposedQuads is the order in which VPERMD transposes the four lanes of each quarter of an AVX-512 vector.
func (v Bytes) transposedQuads() Mem {
	return v.Table(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
}

// StoreBytes writes what Pack makes of one panel, or of tilePanels.
func (v Bytes) StoreBytes(m Mem, xs []Reg) {
	switch {
	case v.NEON:
		for i, x := range xs {
			v.VPMOVDB(v.Do("VCVTPS2DQ", v.Min(v.Const(math.MaxUint8), v.Max(v.Zero(), x))), m.Offset(i*v.Lanes))
		}
	case len(xs) == v.panelVectors():
		v.VMOVDQU(v.Pack(xs).AsX(), m)
	default:
		v.Store(m, v.Pack(xs))
	}
}

// EachOffset runs body for each entry of a table of offsets, which has at least one and ends with -1.
func (v Bytes) EachOffset(table string, body func(offset GP)) {
	next, offset, loop := v.Pointer(table), v.GP64(), v.NewLabel("offsets")
	v.MOVQ(Mem{Base: next}, offset)
	v.Mark(loop)
	body(offset)
	v.ADDQ(Imm(8), next)
	v.MOVQ(Mem{Base: next}, offset)
	v.CMPQ(offset, Imm(0))
	v.JGE(loop)
}

// rowStart returns the argument x plus entry i of a table of offsets.
func (v Bytes) rowStart(table GP, i int) GP {
	row := v.Pointer("x")
	v.ADDQ(Mem{Base: table, Disp: 8 * i}, row)
	return row
}
