package main

import (
	"fmt"
	"math/bits"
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

// encodings are the instructions that Go's assembler lacks, on 4 lanes and with all registers 0.
var encodings = map[string]uint32{
	"FADD": 0x4e20d400, "FSUB": 0x4ea0d400, "FMUL": 0x6e20dc00, "FDIV": 0x6e20fc00, "FMAX": 0x4e20f400, "FMIN": 0x4ea0f400,
	"FCMEQ": 0x4e20e400, "FCMGE": 0x6e20e400, "FSQRT": 0x6ea1f800, "FMLA lane 0": 0x4f801000, "MUL": 0x4ea09c00, "NOT": 0x6e205800,
	"FCMGT": 0x6ea0e400, "CMLT zero": 0x4ea0a800, "FRINTN": 0x4e218800, "FRINTM": 0x4e219800,
}

// lanewise are the instructions with a direct counterpart. FMAX and FMIN differ in giving NaN
// if either operand is, which comes to the same for a bound and data.
var lanewise = map[string]string{
	"VADD": "FADD", "VSUB": "FSUB", "VMUL": "FMUL", "VDIV": "FDIV", "VMAX": "FMAX", "VMIN": "FMIN",
	"VAND": "VAND", "VOR": "VORR", "VXOR": "VEOR", "VPXOR": "VEOR", "VUNPCKL": "VZIP1", "VUNPCKH": "VZIP2",
	"VPADDD": "VADD", "VPADDQ": "VADD", "VPMULLD": "MUL", "VPMAXUD": "VUMAX", "VPCMPEQD": "VCMEQ",
}

func (n *neon) arrangement() string { return map[int]string{4: "S4", 8: "D2"}[n.size] }

// each emits dst = mnemonic(sources) on both halves.
func (n *neon) each(mnemonic string, dst pair, sources ...pair) {
	arrangement := n.arrangement()
	if slices.Contains([]string{"VAND", "VORR", "VEOR", "VBSL", "VMOV", "NOT"}, mnemonic) {
		arrangement = "B16"
	}
	for half := range dst {
		word, encoded := encodings[mnemonic]
		if arrangement == "D2" {
			word |= 1 << 22
		}
		word |= uint32(dst[half])
		text := fmt.Sprintf("V%d.%s", dst[half], arrangement)
		for i, source := range sources {
			word |= uint32(source[half]) << []int{5, 16}[i]
			text = fmt.Sprintf("V%d.%s, %s", source[half], arrangement, text)
		}
		if encoded {
			n.line("WORD $%#08x // %s %s", word, mnemonic, text)
		} else {
			n.line("%s %s", mnemonic, text)
		}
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

// scratch returns a pair that is free for the length of this instruction.
func (n *neon) scratch() pair {
	busy := slices.Clone(n.taken)
	for virtual := range n.at.LiveOut {
		if virtual.Kind() == reg.KindVector {
			busy = append(busy, pairAt(int(n.fn.Allocation.LookupDefault(virtual).Index())))
		}
	}
	for _, o := range n.at.Operands {
		if operand.IsYMM(o) {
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
	if operand.IsMem(o) {
		n.line("FLDPQ %s, %s", n.memory(o, vectorBytes), dst)
	} else {
		n.move(dst, pairOf(o))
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

func (n *neon) vector() {
	stem, ops := n.at.Opcode, n.at.Operands
	if stem == "VZEROUPPER" {
		return
	}
	n.size = 4
	if slices.Contains([]string{"VPADDQ", "VPSLLQ", "VPSRLQ"}, stem) {
		n.size = 8
	}
	if suffix := stem[len(stem)-2:]; slices.Contains([]string{"PS", "PD", "SS", "SD"}, suffix) {
		stem, n.size = strings.TrimSuffix(stem, suffix), map[byte]int{'S': 4, 'D': 8}[suffix[1]]
	}
	switch last := ops[len(ops)-1]; {
	case stem == "VMOV" || stem == "VMOVU":
		n.plainMove(stem == "VMOV")
	case stem == "VMASKMOV":
		n.maskedMove()
	case stem == "VMOVMSK":
		n.signBits(general(last), pairOf(ops[0]))
	case !operand.IsYMM(last):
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
	case "VCMP":
		n.compare(Relation(ops[0].(U8)), dst, pairOf(ops[2]), n.source(ops[1]))
	case "VBLENDV":
		chosen, maker := n.scratch(), n.maskFrom[n.at]
		if n.isMask[maker] || strings.HasPrefix(maker.Opcode, "VCMP") {
			n.loadInto(chosen, ops[0])
		} else { // only its sign bits count
			n.each("CMLT zero", chosen, pairOf(ops[0]))
		}
		n.each("VBSL", chosen, n.source(ops[1]), pairOf(ops[2]))
		n.move(dst, chosen)
	case "VBROADCAST":
		n.transfer(false, n.size, dst[0], n.memory(ops[0], n.size))
		if _, ok := n.oneLane[n.at]; !ok {
			for _, r := range []int{dst[1], dst[0]} {
				n.line("VDUP V%d.%c[0], V%d.%s", dst[0], n.arrangement()[0], r, n.arrangement())
			}
		}
	case "VBROADCASTF128":
		n.transfer(false, halfBytes, dst[0], n.memory(ops[0], halfBytes))
		n.line("VMOV V%d.B16, V%d.B16", dst[0], dst[1])
	default:
		n.shuffle(stem, dst, ops)
	}
}

func (n *neon) shuffle(stem string, dst pair, ops []Op) {
	order, _ := ops[0].(U8)
	switch {
	case stem == "VINSERTF128" && order == 1:
		n.move(dst, pairOf(ops[2]))
		n.transfer(false, halfBytes, dst[1], n.memory(ops[1], halfBytes))
	case stem == "VPERM2F128" && order == 1:
		x, swapped := pairOf(ops[2]), n.scratch()
		n.move(swapped, pair{x[1], x[0]})
		n.move(dst, swapped)
	case stem == "VPERMIL" && order == map[int]U8{4: 0x4e, 8: 0x5}[n.size]:
		for half, r := range n.source(ops[1]) {
			n.line("VEXT $8, V%[1]d.B16, V%[1]d.B16, V%d.B16", r, dst[half])
		}
	case stem == "VPERMIL" && n.size == 4 && order == 0xb1:
		n.each("VREV64", dst, n.source(ops[1]))
	case stem == "VSHUF" && n.size == 4 && (order == 0x44 || order == 0xee):
		n.size = 8
		n.each(map[U8]string{0x44: "VZIP1", 0xee: "VZIP2"}[order], dst, pairOf(ops[2]), n.source(ops[1]))
	default:
		n.unknown()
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

// signBits gathers the sign of lane i in bit i of a general register.
func (n *neon) signBits(dst string, x pair) {
	signs, lanes := n.scratch(), halfBytes/n.size
	n.shift("VUSHR", 8*n.size-1, signs, x)
	n.line("VSLI $%d, V%d.%s, V%d.%[3]s", lanes, signs[1], n.arrangement(), signs[0])
	n.line("VMOV V%d.D[0], %s", signs[0], dst)
	n.line("VMOV V%d.D[1], %s", signs[0], valueTemp)
	n.line("ORR %s<<%d, %s", valueTemp, lanes/2, dst)
	if n.size == 4 {
		n.line("ORR %[1]s>>31, %[1]s", dst)
		n.line("AND $0xff, %s", dst)
	}
}

func (n *neon) plainMove(single bool) {
	from, to := n.at.Operands[0], n.at.Operands[1]
	store, r, m := operand.IsMem(to), to, from
	if store {
		r, m = from, to
	}
	switch {
	case single:
		n.transfer(store, n.size, pairOf(r)[0], n.memory(m, n.size))
	case operand.IsXMM(r):
		n.transfer(store, halfBytes, pairOf(r)[0], n.memory(m, halfBytes))
	case store:
		n.line("FSTPQ %s, %s", pairOf(r), n.memory(m, vectorBytes))
	default:
		if n.isMask[n.at] {
			table, ok := m.(Mem)
			n.require(ok && table.Index != nil && table.Disp == vectorBytes, "a mask must come from TailMask")
			n.line("NEG %s, %s", general(table.Index), tailLanes)
			n.tail = n.at
		}
		n.loadInto(pairOf(r), m)
	}
}

// maskedMove moves the first tailLanes elements, a piece for each bit of that number.
func (n *neon) maskedMove() {
	n.require(n.maskFrom[n.at] == n.tail, "the mask must be the latest TailMask")
	r, m := n.at.Operands[2], n.at.Operands[0]
	store := operand.IsMem(r)
	if store {
		r, m = m, r
	} else {
		n.zero(pairOf(r))
	}
	base, offset := n.locate(m.(Mem))
	piece := func(start, bytes int) {
		for ; bytes > 0; start, bytes = start+halfBytes, bytes-halfBytes {
			half, within := pairOf(r)[start/halfBytes], start%halfBytes
			if within == 0 {
				n.transfer(store, min(bytes, halfBytes), half, fmt.Sprintf("%d(%s)", offset+start, base))
				continue
			}
			n.line("ADD $%d, %s, %s", offset+start, base, valueTemp)
			n.line(map[bool]string{false: "VLD1 (%[1]s), V%[2]d.S[2]", true: "VST1 V%[2]d.S[2], (%[1]s)"}[store], valueTemp, half)
		}
	}
	label := func() string {
		n.labels++
		return fmt.Sprint("tail", n.labels)
	}
	done := label()
	var from func(start, bytes int)
	from = func(start, bytes int) {
		bit := bits.TrailingZeros(uint(bytes / n.size))
		if bytes == n.size {
			n.line("TBZ $%d, %s, %s", bit, tailLanes, done)
			piece(start, bytes)
			return
		}
		fewer := label()
		n.line("TBZ $%d, %s, %s", bit, tailLanes, fewer)
		if piece(start, bytes); bytes < vectorBytes {
			from(start+bytes, bytes/2)
		}
		n.line("B %s", done)
		n.mark(fewer)
		from(start, bytes/2)
	}
	from(0, vectorBytes)
	n.mark(done)
}
