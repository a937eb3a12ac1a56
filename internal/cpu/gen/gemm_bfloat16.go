package main

// pairedRows is how many rows pairAcross reads at once, and how far ahead it prefetches.
const pairedRows = 8

func init() {
	family("gemm", "mixed", func(f *File) {
		f.BFloat16Kernel("mixedStrip", stripSignature, func(h halves) { strip(h.Vec, h.pairStep, 2, nil) })
		f.BFloat16Kernel("pairAlong", "(dst *T, dstStride int, src *T, srcStride, rows, n int)", pairAlong)
		f.BFloat16Kernel("pairAcross", "(dst *T, dstStep, dstPanel int, src *T, srcStep, srcPanel, k, n int)", pairAcross)
	})
	family("gemm", "widen", func(f *File) {
		f.Float32Kernel("wideningStrip", stripSignature, func(v *Vec) { strip(v, wideningStep, 0, nil) })
	})
}

// widened returns load with one of each pair that it loads widened in place.
func widened(widen func(Reg, Op), load func(int) Reg) func(int) Reg {
	return func(i int) Reg {
		x := load(i)
		widen(x, x)
		return x
	}
}

// pairStep is the stripStep of two terms, where both operands are pairs.
func (h halves) pairStep(t tile, a GP, loadB func(j int) Reg) {
	loadA := func(i int) Reg { return t.Broadcast(t.aRows.Row(a, i)) }
	if h.Wide() {
		t.outer(loadA, loadB, h.addPairProducts)
		return
	}
	// AVX2 has no spare register, so all sums take the first half of addPairProducts before any takes the second.
	for _, widen := range []func(Reg, Op){h.second, h.first} {
		t.outer(widened(widen, loadA), widened(widen, loadB), t.AddProduct)
	}
}

// wideningStep is the stripStep of two terms, where B is pairs and A has its two float32 side by side.
func wideningStep(t tile, a GP, loadB func(j int) Reg) {
	second := t.second
	if !t.Wide() && t.rows*len(t.masks) > 8 { // NEON then has no register for a constant
		second = func(dst Reg, pairs Op) {
			t.VPSRLD(U8(16), pairs, dst)
			t.first(dst, dst)
		}
	}
	for term, widen := range []func(Reg, Op){t.first, second} {
		loadA := func(i int) Reg { return t.Broadcast(t.aRows.Row(a, i).Offset(term * t.Size)) }
		t.outer(loadA, widened(widen, loadB), t.AddProduct)
	}
}

// masksOfTwo returns the masks of the first n lanes of two vectors, for n in [0, 2·Lanes].
func (v *Vec) masksOfTwo(n GP) (low, high Reg) {
	inLow, inHigh := v.Copy(Imm(v.Lanes)), v.Copy(n)
	v.CMPQ(n, inLow)
	v.CMOVQLT(n, inLow)
	v.SUBQ(inLow, inHigh)
	return v.TailMask(inLow), v.TailMask(inHigh)
}

// pairAlong pairs the neighbours in rows of n elements. It fills the last vector of each row of dst with zeros.
func pairAlong(h halves) {
	dst, dstStride, src, srcStride := h.Pointer("dst"), h.Stride("dstStride"), h.Pointer("src"), h.Stride("srcStride")
	rest := h.Int("n")
	h.ANDQ(Imm(2*h.Lanes-1), rest)
	lowMask, highMask := h.masksOfTwo(rest)
	h.Repeat(h.Arg("rows"), func() {
		in, out := h.Copy(src), h.Copy(dst)
		pair := func(lowMask, highMask Reg) {
			for i := 0; i < 2*h.Bytes; i += lineBytes {
				h.PREFETCHT0(Mem{Base: in, Index: srcStride, Scale: 2, Disp: i})
			}
			low, high := h.LoadMasked(Mem{Base: in}, lowMask), h.LoadMasked(Mem{Base: in, Disp: h.Bytes}, highMask)
			h.Store(Mem{Base: out}, h.narrow(low, high))
		}
		h.Consume(h.Int("n"), 2*h.Lanes, func() {
			pair(nil, nil)
			h.ADDQ(Imm(2*h.Bytes), in)
			h.ADDQ(Imm(h.Bytes), out)
		})
		h.Unless(h.JEQ, func() { pair(lowMask, highMask) })
		h.ADDQ(srcStride, src)
		h.ADDQ(dstStride, dst)
	})
}

// pairAcross pairs each even row of a [k, n] matrix with the next, or with zeros. In both arrays a step leads to
// the next row, and a panel to the next panelBytes of a row. It fills the last vector of each row of dst with zeros.
func pairAcross(h halves) {
	for _, name := range []string{"dstStep", "dstPanel", "srcPanel"} {
		h.SHLQ(U8(2), h.Arg(name))
	}
	dst, src, srcStep, k := h.Pointer("dst"), h.Pointer("src"), h.Stride("srcStep"), h.Int("k")
	rows, zip, rest := h.Strided(srcStep, pairedRows), h.zipper(), h.Int("n")
	h.ANDQ(Imm(h.Lanes-1), rest)
	restMask := h.TailMask(rest)
	for _, count := range []int{pairedRows, 2, 1} {
		h.Consume(k, count, func() {
			in, out := h.Copy(src), h.Copy(dst)
			pair := func(offset int, mask Reg) {
				to := h.Copy(out)
				for i := 0; i < count; i += 2 {
					even, odd := h.LoadMasked(rows.Row(in, i).Offset(offset), mask), Reg(nil)
					if i+1 < count {
						odd = h.LoadMasked(rows.Row(in, i+1).Offset(offset), mask)
					} else {
						odd = h.Zero()
					}
					h.Store(Mem{Base: to, Disp: offset}, zip(h.narrow(even, odd)))
					h.ADDQ(h.Arg("dstStep"), to)
				}
			}
			n := h.Int("n")
			h.Consume(n, panelBytes/h.Size, func() {
				if count == pairedRows {
					next := h.Address(Mem{Base: in, Index: srcStep, Scale: pairedRows})
					for i := range count {
						h.PREFETCHT0(rows.Row(next, i))
					}
				}
				for offset := 0; offset < panelBytes; offset += h.Bytes {
					pair(offset, nil)
				}
				h.ADDQ(h.Arg("srcPanel"), in)
				h.ADDQ(h.Arg("dstPanel"), out)
			})
			if !h.Wide() {
				h.Consume(n, h.Lanes, func() {
					pair(0, nil)
					h.ADDQ(Imm(h.Bytes), in)
					h.ADDQ(Imm(h.Bytes), out)
				})
			}
			h.Unless(h.JEQ, func() { pair(0, restMask) })
			h.LEAQ(Mem{Base: src, Index: srcStep, Scale: uint8(count)}, src)
			for range count / 2 {
				h.ADDQ(h.Arg("dstStep"), dst)
			}
		})
	}
}
