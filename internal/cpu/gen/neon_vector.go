package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const halfBytes = vectorBytes / 2

// pair is the two NEON registers that stand for a vector. A full tile of the micro-kernel thus
// has 24 independent sums, where 4 FMA pipes with a latency of 4 need 16.
type pair [2]int

func pairAt(index int) pair { return pair{2 * index, 2*index + 1} }

func pairOf(o Op) pair { return pairAt(number(o)) }

func (p pair) String() string { return fmt.Sprintf("(F%d, F%d)", p[0], p[1]) }

// laneOf names element i of a pair whose elements have the given size.
func laneOf(p pair, size, i int) string {
	lanes := halfBytes / size
	return fmt.Sprintf("V%d.%s[%d]", p[i/lanes], map[int]string{4: "S", 8: "D"}[size], i%lanes)
}

// encodings are the instructions that Go's assembler lacks, on 4 lanes and with all registers 0.
var encodings = map[string]uint32{
	"FADD": 0x4e20d400, "FSUB": 0x4ea0d400, "FMUL": 0x6e20dc00, "FDIV": 0x6e20fc00, "FMAX": 0x4e20f400, "FMIN": 0x4ea0f400,
	"FCMEQ": 0x4e20e400, "FCMGE": 0x6e20e400, "FSQRT": 0x6ea1f800, "FMLA lane 0": 0x4f801000, "MUL": 0x4ea09c00, "NOT": 0x6e205800,
	"FCMGT": 0x6ea0e400, "CMLT zero": 0x4ea0a800, "FRINTN": 0x4e218800, "FRINTM": 0x4e219800, "FADDP": 0x6e20d400,
	"CMGT": 0x4ea03400, "CMEQ zero": 0x4ea09800, "USHL": 0x6ea04400, "SSHL": 0x4ea04400, "BIC": 0x4e601c00, "FCVTZS": 0x4ea1b800,
	"UMULL": 0x2ea0c000, "UMULL2": 0x6ea0c000, "UXTL": 0x2f20a400, "UXTL2": 0x6f20a400, "SXTL": 0x0f20a400, "SXTL2": 0x4f20a400,
	"SDOT lane 0": 0x4f80e000, "SCVTF": 0x4e21d800, "FCVTNS": 0x4e21a800,
}

// lanewise are the instructions with a direct counterpart. FMAX and FMIN differ in giving NaN
// if either operand is, which comes to the same for a bound and data.
var lanewise = map[string]string{
	"VADD": "FADD", "VSUB": "FSUB", "VMUL": "FMUL", "VDIV": "FDIV", "VMAX": "FMAX", "VMIN": "FMIN",
	"VAND": "VAND", "VOR": "VORR", "VXOR": "VEOR", "VPXOR": "VEOR", "VUNPCKL": "VZIP1", "VUNPCKH": "VZIP2",
	"VPADDD": "VADD", "VPADDQ": "VADD", "VPMULLD": "MUL", "VPMAXUD": "VUMAX", "VPCMPEQD": "VCMEQ",
	"VPAND": "VAND", "VPOR": "VORR", "VPSUBQ": "VSUB", "VPCMPEQQ": "VCMEQ", "VPCMPGTD": "CMGT", "VHADD": "FADDP",
}

// onQuadwords are the instructions without a float's suffix whose elements have 8 bytes.
var onQuadwords = []string{
	"VPADDQ", "VPSUBQ", "VPCMPEQQ", "VPSLLQ", "VPSRLQ", "VPSLLVQ", "VPBROADCASTQ", "VCVTSI2SDQ", "VCVTTSD2SIQ", "VCVTTPD2DQY",
}

func (n *neon) arrangement() string { return map[int]string{4: "S4", 8: "D2"}[n.size] }

// each emits dst = mnemonic(sources) on the halves in use.
func (n *neon) each(mnemonic string, dst pair, sources ...pair) {
	for half := range n.halves {
		var registers []int
		for _, source := range sources {
			registers = append(registers, source[half])
		}
		n.one(mnemonic, n.arrangement(), dst[half], registers...)
	}
}

// one emits dst = mnemonic(sources) on single registers.
func (n *neon) one(mnemonic, arrangement string, dst int, sources ...int) {
	if slices.Contains([]string{"VAND", "VORR", "VEOR", "VBSL", "VMOV", "NOT", "BIC"}, mnemonic) {
		arrangement = "B16"
	}
	word, encoded := encodings[mnemonic]
	if arrangement == "D2" {
		word |= 1 << 22
	}
	word |= uint32(dst)
	text := fmt.Sprintf("V%d.%s", dst, arrangement)
	for i, source := range sources {
		word |= uint32(source) << []int{5, 16}[i]
		text = fmt.Sprintf("V%d.%s, %s", source, arrangement, text)
	}
	if encoded {
		n.line("WORD $%#08x // %s %s", word, mnemonic, text)
	} else {
		n.line("%s %s", mnemonic, text)
	}
}

func (n *neon) move(dst, src pair) {
	if dst != src {
		n.each("VMOV", dst, src)
	}
}

func (n *neon) zero(dst pair) {
	for _, r := range dst {
		n.line("VMOVI $0, V%d.B16", r)
	}
}

func (n *neon) shift(mnemonic string, count int, dst, src pair) {
	n.each(fmt.Sprintf("%s $%d,", mnemonic, count), dst, src)
}

func isVector(o Op) bool { return operand.IsYMM(o) || operand.IsXMM(o) }

// constant returns a free register with the same 32 bits in every lane, as both halves of a pair.
func (n *neon) constant(free int, bits uint32) pair {
	word := fmt.Sprintf("$%#08x%08[1]x", bits)
	n.transfer(false, halfBytes, free, fmt.Sprintf("%d(%s)", n.place(word, word), tableBase))
	return pair{free, free}
}

// scratch returns a pair that is free for the length of this instruction.
func (n *neon) scratch() pair {
	busy := slices.Clone(n.taken)
	for virtual := range n.at.LiveOut {
		if virtual.Kind() == reg.KindVector {
			busy = append(busy, pairAt(int(n.fn.Allocation.LookupDefault(virtual).Index())))
		}
	}
	for _, o := range n.at.Operands {
		if m, ok := o.(Mem); ok && m.Index != nil {
			o = m.Index
		}
		if isVector(o) {
			busy = append(busy, pairOf(o))
		}
	}
	index := 0
	for slices.Contains(busy, pairAt(index)) {
		index++
	}
	n.require(index < 16, "no register is free")
	n.taken = append(n.taken, pairAt(index))
	return pairAt(index)
}

// source returns an operand in registers.
func (n *neon) source(o Op) pair {
	if operand.IsMem(o) {
		return n.loadInto(n.scratch(), o)
	}
	return pairOf(o)
}

func (n *neon) loadInto(dst pair, o Op) pair {
	switch {
	case !operand.IsMem(o):
		n.move(dst, pairOf(o))
	case n.oneElement:
		n.transfer(false, n.size, dst[0], n.memory(o, n.size))
	case n.halves == 1:
		n.transfer(false, halfBytes, dst[0], n.memory(o, halfBytes))
	default:
		n.line("FLDPQ %s, %s", n.memory(o, vectorBytes), dst)
	}
	return dst
}

// transfer loads or stores the low bytes of one register. A load clears the rest.
func (n *neon) transfer(store bool, bytes, r int, memory string) {
	mnemonic := map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}[bytes]
	if store {
		n.line("%s F%d, %s", mnemonic, r, memory)
	} else {
		n.line("%s %s, F%d", mnemonic, memory, r)
	}
}

// vector restates an instruction on vector registers. Where the result is half a vector or
// one element, the rest of the pair is left undefined.
func (n *neon) vector() {
	stem, ops := n.at.Opcode, n.at.Operands
	if stem == "VZEROUPPER" {
		return
	}
	n.size, n.halves, n.oneElement = 4, 1, false
	if slices.ContainsFunc(ops, operand.IsYMM) {
		n.halves = 2
	}
	if slices.Contains(onQuadwords, stem) {
		n.size = 8
	}
	if suffix := stem[len(stem)-2:]; slices.Contains([]string{"PS", "PD", "SS", "SD"}, suffix) {
		stem, n.size, n.oneElement = strings.TrimSuffix(stem, suffix), map[byte]int{'S': 4, 'D': 8}[suffix[1]], suffix[0] == 'S'
	}
	switch last := ops[len(ops)-1]; {
	case n.bytes(n.at.Opcode, ops):
	case stem == "VMOV" || stem == "VMOVU" || stem == "VMOVDQU":
		n.plainMove()
	case stem == "VMASKMOV":
		n.maskedMove()
	case stem == "VMOVMSK":
		n.signBits(general(last), pairOf(ops[0]))
	case stem == "VCVTTSS2SIQ" || stem == "VCVTTSD2SIQ":
		n.line("FCVTZS%c F%d, %s", n.arrangement()[0], pairOf(ops[0])[0], general(last))
	case !isVector(last):
		n.unknown()
	case stem == "VXOR" && ops[0] == ops[1]:
		n.zero(pairOf(last))
	case lanewise[stem] != "":
		dst, a := pairOf(last), pairOf(ops[1])
		if operand.IsMem(ops[0]) && dst != a {
			n.each(lanewise[stem], dst, a, n.loadInto(dst, ops[0]))
		} else {
			n.each(lanewise[stem], dst, a, n.source(ops[0]))
		}
	default:
		n.compute(stem, pairOf(last), ops)
	}
}

func (n *neon) compute(stem string, dst pair, ops []Op) {
	switch stem {
	case "VFMADD231":
		if i, ok := n.oneLane[n.at]; ok {
			lane := pairOf(ops[i])[0]
			n.each("FMLA lane 0", dst, n.source(ops[1-i]), pair{lane, lane})
		} else {
			n.each("VFMLA", dst, pairOf(ops[1]), n.source(ops[0]))
		}
	case "VFNMADD231":
		n.each("VFMLS", dst, pairOf(ops[1]), n.source(ops[0]))
	case "VFMADD213":
		sum := n.loadInto(n.scratch(), ops[0])
		n.each("VFMLA", sum, dst, pairOf(ops[1]))
		n.move(dst, sum)
	case "VROUND":
		n.each(map[Op]string{toNearest: "FRINTN", down: "FRINTM"}[ops[0]], dst, n.source(ops[1]))
	case "VSQRT":
		n.each("FSQRT", dst, n.source(ops[0]))
	case "VPSLLD", "VPSLLQ", "VPSRLD", "VPSRLQ":
		n.shift(map[string]string{"SLL": "VSHL", "SRL": "VUSHR"}[stem[2:5]], int(ops[0].(U8)), dst, pairOf(ops[1]))
	case "VPSRAD":
		n.each("SSHL", dst, pairOf(ops[1]), n.constant(n.scratch()[0], -uint32(ops[0].(U8))))
	case "VPSLLVD", "VPSLLVQ": // USHL reads only the low byte of a count
		counts, small := n.source(ops[0]), n.scratch()
		n.shift("VUSHR", map[int]int{4: 5, 8: 6}[n.size], small, counts)
		n.each("CMEQ zero", small, small)
		n.each("USHL", dst, pairOf(ops[1]), counts)
		n.each("VAND", dst, dst, small)
	case "VPANDN":
		n.each("BIC", dst, n.source(ops[0]), pairOf(ops[1]))
	case "VPMULUDQ":
		low := n.scratch()
		for i, x := range []pair{n.source(ops[0]), pairOf(ops[1])} {
			n.one("VUZP1", "S4", low[i], x[0], x[1])
		}
		n.one("UMULL", "S4", dst[0], low[0], low[1])
		n.one("UMULL2", "S4", dst[1], low[0], low[1])
	case "VPMOVZXDQ", "VPMOVSXDQ":
		n.halves = 1
		extend, words := map[byte]string{'Z': "UXTL", 'S': "SXTL"}[stem[5]], n.source(ops[0])[0]
		n.one(extend+"2", "S4", dst[1], words)
		n.one(extend, "S4", dst[0], words)
	case "VCVTTPS2DQ", "VCVTTPD2DQY": // for values in range
		if n.each("FCVTZS", dst, pairOf(ops[0])); n.size == 8 {
			n.one("VUZP1", "S4", dst[0], dst[0], dst[1])
		}
	case "VCVTSI2SSQ", "VCVTSI2SDQ":
		n.line("SCVTF%c %s, F%d", n.arrangement()[0], n.value(ops[0]), dst[0])
	case "VGATHERD":
		n.gather(dst, ops[1].(Mem), pairOf(ops[0]))
	case "VCMP":
		n.compare(Relation(ops[0].(U8)), dst, pairOf(ops[2]), n.source(ops[1]))
	case "VBLENDV":
		chosen, maker := n.scratch(), n.maskFrom[n.at]
		if n.isTail[maker] || strings.HasPrefix(maker.Opcode, "VCMP") {
			n.loadInto(chosen, ops[0])
		} else { // only its sign bits count
			n.each("CMLT zero", chosen, pairOf(ops[0]))
		}
		n.each("VBSL", chosen, n.source(ops[1]), pairOf(ops[2]))
		n.move(dst, chosen)
	case "VBROADCAST", "VPBROADCASTD", "VPBROADCASTQ":
		n.oneElement = true
		from := dst
		if operand.IsMem(ops[0]) {
			n.loadInto(dst, ops[0])
		} else {
			from = pairOf(ops[0])
		}
		if _, ok := n.oneLane[n.at]; !ok {
			for _, r := range slices.Backward(dst[:n.halves]) {
				n.line("VDUP %s, V%d.%s", laneOf(from, n.size, 0), r, n.arrangement())
			}
		}
	case "VBROADCASTF128":
		n.transfer(false, halfBytes, dst[0], n.memory(ops[0], halfBytes))
		n.line("VMOV V%d.B16, V%d.B16", dst[0], dst[1])
	default:
		n.shuffle(stem, dst, ops)
	}
}

func (n *neon) compare(relation Relation, dst, a, b pair) {
	switch relation {
	case Equal, NotEqual:
		n.each("FCMEQ", dst, a, b)
	case Less, Less.negated():
		n.each("FCMGT", dst, b, a)
	case LessOrEqual, NotLessOrEqual:
		n.each("FCMGE", dst, b, a)
	case Unordered:
		n.each("FMAX", dst, a, b)
		n.each("FCMEQ", dst, dst, dst)
	default:
		n.unknown()
	}
	if relation != Equal && relation != Less && relation != LessOrEqual {
		n.each("NOT", dst, dst)
	}
}

func (n *neon) plainMove() {
	from, to := n.at.Operands[0], n.at.Operands[1]
	n.require(len(n.at.Operands) == 2, "no rule for merging registers")
	switch {
	case !operand.IsMem(to):
		if n.isTail[n.at] {
			n.line("NEG %s, %s", general(from.(Mem).Index), tailLanes)
		}
		n.loadInto(pairOf(to), from)
	case n.oneElement:
		n.transfer(true, n.size, pairOf(from)[0], n.memory(to, n.size))
	case n.halves == 1:
		n.transfer(true, halfBytes, pairOf(from)[0], n.memory(to, halfBytes))
	default:
		n.line("FSTPQ %s, %s", pairOf(from), n.memory(to, vectorBytes))
	}
}
