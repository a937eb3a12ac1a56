package main

import "slices"

// rearrangements are NEON's shuffles. Each gives the four 32-bit words that it takes, of
// which 0 to 3 are those of its first source and 4 to 7 those of its second.
var rearrangements = []struct {
	mnemonic, arrangement string
	words                 [4]int
}{
	{"VMOV", "B16", [4]int{0, 1, 2, 3}},
	{"VREV64", "S4", [4]int{1, 0, 3, 2}},
	{"VEXT $8,", "B16", [4]int{2, 3, 4, 5}},
	{"VZIP1", "D2", [4]int{0, 1, 4, 5}},
	{"VZIP2", "D2", [4]int{2, 3, 6, 7}},
	{"VUZP1", "S4", [4]int{0, 2, 4, 6}},
	{"VUZP2", "S4", [4]int{1, 3, 5, 7}},
}

// halfShuffle is half of a shuffle's result: words of two registers, numbered as in rearrangements.
type halfShuffle struct {
	sources [2]int
	words   [4]int
}

// quadwords takes one 64-bit element from each of two registers.
func quadwords(a, inA, b, inB int) halfShuffle {
	return halfShuffle{[2]int{a, b}, [4]int{2 * inA, 2*inA + 1, 4 + 2*inB, 5 + 2*inB}}
}

func (n *neon) shuffle(stem string, dst pair, ops []Op) {
	order, fixed := ops[0].(U8)
	field := func(i, bits int) int { return int(order) >> (i * bits) & (1<<bits - 1) }
	switch {
	case stem == "VPERM" && n.size == 4:
		n.permuteWords(dst, n.source(ops[0]), pairOf(ops[1]))
	case !fixed:
		n.unknown()
	case stem == "VINSERTF128" && order == 1:
		n.move(dst, pairOf(ops[2]))
		n.transfer(false, halfBytes, dst[1], n.memory(ops[1], halfBytes))
	case stem == "VPERM2F128" && order&0x88 == 0:
		a, b := pairOf(ops[2]), n.source(ops[1])
		n.rearrange(dst, func(half int) halfShuffle {
			r := []int{a[0], a[1], b[0], b[1]}[field(2*half, 2)]
			return halfShuffle{[2]int{r, r}, [4]int{0, 1, 2, 3}}
		})
	case stem == "VPERM":
		x := n.source(ops[1])
		n.rearrange(dst, func(half int) halfShuffle {
			i, j := field(2*half, 2), field(2*half+1, 2)
			return quadwords(x[i/2], i%2, x[j/2], j%2)
		})
	case stem == "VSHUF" || stem == "VPERMIL":
		b := n.source(ops[1])
		a := b
		if stem == "VSHUF" {
			a = pairOf(ops[2])
		}
		n.rearrange(dst, func(half int) halfShuffle {
			if n.size == 8 {
				return quadwords(a[half], field(2*half, 1), b[half], field(2*half+1, 1))
			}
			return halfShuffle{[2]int{a[half], b[half]}, [4]int{field(0, 2), field(1, 2), 4 + field(2, 2), 4 + field(3, 2)}}
		})
	default:
		n.unknown()
	}
}

// rearrange makes each half of dst with one instruction.
func (n *neon) rearrange(dst pair, describe func(half int) halfShuffle) {
	low := dst[0]
	if high := describe(1); n.halves == 2 && slices.Contains(high.sources[:], low) {
		low = n.scratch()[0]
	}
	for half, r := range []int{low, dst[1]}[:n.halves] {
		n.rearrangeHalf(r, describe(half))
	}
	if low != dst[0] {
		n.one("VMOV", "B16", dst[0], low)
	}
}

func (n *neon) rearrangeHalf(dst int, h halfShuffle) {
	same := func(a, b int) bool { return a%4 == b%4 && h.sources[a/4] == h.sources[b/4] }
	for _, r := range rearrangements {
		if slices.EqualFunc(r.words[:], h.words[:], same) {
			n.one(r.mnemonic, r.arrangement, dst, h.sources[:1+slices.Max(r.words[:])/4]...)
			return
		}
	}
	n.unknown()
}

// permuteWords looks up the four bytes of each word of x that order names.
func (n *neon) permuteWords(dst, x, order pair) {
	bytes, free := n.scratch(), n.scratch()[0]
	n.each("VAND", bytes, order, n.constant(free, 7))
	n.each("MUL", bytes, bytes, n.constant(free, 0x04040404))
	n.each("VORR", bytes, bytes, n.constant(free, 0x03020100))
	result := dst
	if dst == x {
		result = bytes
	}
	for half, r := range result {
		n.line("VTBL V%d.B16, [V%d.B16, V%d.B16], V%d.B16", bytes[half], x[0], x[1], r)
	}
	n.move(dst, result)
}
