package main

// bytes restates the instructions of the kernels on bytes, and reports whether it has.
func (n *neon) bytes(opcode string, ops []Op) bool {
	last := ops[len(ops)-1]
	switch opcode {
	case "VPDPBUSD": // its caller has made the unsigned bytes signed
		n.size, n.halves, n.oneElement = 4, 2, false // its name only looks like that of one float64
		_, inOneLane := n.oneLane[n.at]
		n.require(inOneLane, "the unsigned operand must be a broadcast")
		lane := pairOf(ops[1])[0]
		n.each("SDOT lane 0", pairOf(last), pairOf(ops[0]), pair{lane, lane})
	case "VCVTDQ2PS":
		n.each("SCVTF", pairOf(last), n.source(ops[0]))
	case "VCVTPS2DQ":
		n.each("FCVTNS", pairOf(last), n.source(ops[0]))
	case "VPMAXUB":
		a, b := pairOf(ops[1]), n.source(ops[0])
		for half, dst := range pairOf(last) {
			n.line("VUMAX V%d.B16, V%d.B16, V%d.B16", b[half], a[half], dst)
		}
	case "VPMOVZXBD":
		dst := pairOf(last)
		n.transfer(false, 8, dst[0], n.memory(ops[0], 8))
		n.line("VUXTL V%[1]d.B8, V%[1]d.H8", dst[0])
		n.line("VUXTL2 V%d.H8, V%d.S4", dst[0], dst[1])
		n.line("VUXTL V%[1]d.H4, V%[1]d.S4", dst[0])
	case "VPMOVDB":
		x, packed := pairOf(ops[0]), n.scratch()[0]
		n.line("VUZP1 V%d.H8, V%d.H8, V%d.H8", x[1], x[0], packed)
		n.line("VUZP1 V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", packed)
		n.transfer(true, 8, packed, n.memory(last, 8))
	default:
		return false
	}
	return true
}
