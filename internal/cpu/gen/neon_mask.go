package main

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// pageBits gives the smallest size of a page of memory.
const pageBits = 12

// signBits gathers the sign of lane i in bit i of a general register. It returns its scratch.
func (n *neon) signBits(dst string, x pair) pair {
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
	return signs
}

// maskedMove restates a load or store that must not fault outside its mask, which NEON lacks.
func (n *neon) maskedMove() {
	m, mask, r := n.at.Operands[0], pairOf(n.at.Operands[1]), n.at.Operands[2]
	store := operand.IsMem(r)
	if store {
		r, m = m, r
	}
	tails := latest(n.at, func(in *ir.Instruction) bool { return n.isTail[in] })
	switch {
	case slices.Equal(tails, []*ir.Instruction{n.maskFrom[n.at]}):
		n.moveTail(store, pairOf(r), m.(Mem))
	case store:
		n.require(false, "the mask of a store must be the latest TailMask")
	default:
		n.loadAnyLanes(pairOf(r), m.(Mem), mask)
	}
}

// moveTail moves the first tailLanes elements, a piece for each bit of that number.
func (n *neon) moveTail(store bool, r pair, m Mem) {
	if !store {
		n.zero(r)
	}
	base, offset := n.locate(m)
	piece := func(start, bytes int) {
		for ; bytes > 0; start, bytes = start+halfBytes, bytes-halfBytes {
			half, within := r[start/halfBytes], start%halfBytes
			if within == 0 {
				n.transfer(store, min(bytes, halfBytes), half, fmt.Sprintf("%d(%s)", offset+start, base))
				continue
			}
			n.line("ADD $%d, %s, %s", offset+start, base, valueTemp)
			n.line(map[bool]string{false: "VLD1 (%[1]s), V%[2]d.S[2]", true: "VST1 V%[2]d.S[2], (%[1]s)"}[store], valueTemp, half)
		}
	}
	done := n.newLabel("tail")
	var from func(start, bytes int)
	from = func(start, bytes int) {
		bit := bits.TrailingZeros(uint(bytes / n.size))
		if bytes == n.size {
			n.line("TBZ $%d, %s, %s", bit, tailLanes, done)
			piece(start, bytes)
			return
		}
		fewer := n.newLabel("tail")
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

// loadAnyLanes loads the whole vector if it lies in one page and some lane is wanted, as that
// cannot fault. Otherwise it goes lane by lane.
func (n *neon) loadAnyLanes(dst pair, m Mem, mask pair) {
	slow, done := n.newLabel("lanes"), n.newLabel("lanes")
	signs := n.signBits(resultTemp, mask)
	base, offset := n.locate(m)
	n.line("ADD $%d, %s, %s", offset, base, addressTemp)
	n.line("ADD $%d, %s, %s", vectorBytes-1, addressTemp, valueTemp)
	n.line("EOR %s, %s", addressTemp, valueTemp)
	n.line("TBNZ $%d, %s, %s", pageBits, valueTemp, slow)
	n.line("CBZ %s, %s", resultTemp, slow)
	n.each("CMLT zero", signs, mask)
	n.line("FLDPQ (%s), %s", addressTemp, dst)
	n.each("VAND", dst, dst, signs)
	n.line("B %s", done)
	n.mark(slow)
	n.zero(dst)
	n.loadLanes(dst, func(lane int) { n.line("ADD $%d, %s, %s", lane*n.size, addressTemp, valueTemp) })
	n.mark(done)
}

// gather takes 32-bit indices. Unlike the original, it leaves the mask as it is.
func (n *neon) gather(dst pair, m Mem, mask pair) {
	n.require(m.Disp == 0 && n.halves == 2, "no rule for an offset or half a vector")
	n.signBits(resultTemp, mask)
	n.loadLanes(dst, func(lane int) {
		n.line("VMOV %s, %s", laneOf(pairOf(m.Index), 4, lane), valueTemp)
		n.line("ADD %s.SXTW<<%d, %s, %[1]s", valueTemp, bits.TrailingZeros8(m.Scale), general(m.Base))
	})
}

// loadLanes loads the lanes whose bits are set in resultTemp. For each, address sets valueTemp.
func (n *neon) loadLanes(dst pair, address func(lane int)) {
	for lane := range vectorBytes / n.size {
		skip := n.newLabel("lane")
		n.line("TBZ $%d, %s, %s", lane, resultTemp, skip)
		address(lane)
		n.line("VLD1 (%s), %s", valueTemp, laneOf(dst, n.size, lane))
		n.mark(skip)
	}
}
