package main

func init() {
	family("vec", "move", func(f *File) {
		f.WideKernelIf("min(rows, cols) >= LANES", "transpose", "(dst *T, dstStride int, src *T, srcStride, rows, cols int)", transpose)
		f.WideKernelIf("width >= LANES", "copyRows", "(dst *T, dstStride int, src *T, srcStride, rows, width int)", func(v *Vec) {
			dst, dstStride, src, srcStride := v.Pointer("dst"), v.Stride("dstStride"), v.Pointer("src"), v.Stride("srcStride")
			bytes := v.Stride("width")
			v.Repeat(v.Arg("rows"), func() {
				copyBytes(v, dst, src, bytes, func(GP) {})
				v.ADDQ(dstStride, dst)
				v.ADDQ(srcStride, src)
			})
		})
		f.WideKernelIf("width >= LANES", "takeRows", "(dst, src *T, starts, next *int, rows, width int)", func(v *Vec) {
			dst, src, starts, next, bytes := v.Pointer("dst"), v.Pointer("src"), v.Pointer("starts"), v.Pointer("next"), v.Stride("width")
			rowAt := func(start GP) GP {
				row := v.Address(Mem{Base: src, Index: v.Copy(Mem{Base: start}), Scale: uint8(v.Size)})
				v.ADDQ(Imm(8), start)
				return row
			}
			v.Repeat(v.Arg("rows"), func() {
				row, ahead := rowAt(starts), rowAt(next)
				v.PREFETCHT0(Mem{Base: ahead, Index: bytes, Scale: 1, Disp: -1})
				copyBytes(v, dst, row, bytes, func(offset GP) { v.PREFETCHT0(Mem{Base: ahead, Index: offset, Scale: 1}) })
				v.ADDQ(bytes, dst)
			})
		})
		f.WideKernel("takeFarRows", "(dst, src *T, starts, next *int, rows, width int)", takeFarRows)
	})
}

// takeFarRows copies a cache line of each row in turn. Rows are at least that long.
func takeFarRows(v *Vec) {
	starts, next, bytes := v.Pointer("starts"), v.Pointer("next"), v.Stride("width")
	offset, last, loop := v.Copy(Imm(0)), v.Address(Mem{Base: bytes, Disp: -lineBytes}), v.NewLabel("line")
	v.Mark(loop)
	v.CMPQ(offset, last)
	v.CMOVQGT(last, offset)
	dst, src, row := v.Pointer("dst"), v.Pointer("src"), v.Copy(Imm(0))
	v.ADDQ(offset, dst)
	v.ADDQ(offset, src)
	line := func(table GP) Mem {
		return Mem{Base: src, Index: v.Copy(Mem{Base: table, Index: row, Scale: 8}), Scale: uint8(v.Size)}
	}
	v.Repeat(v.Arg("rows"), func() {
		v.PREFETCHT1(line(next))
		from := line(starts)
		for disp := 0; disp < lineBytes; disp += v.Bytes {
			v.Store(Mem{Base: dst, Disp: disp}, v.Load(from.Offset(disp)))
		}
		v.ADDQ(bytes, dst)
		v.ADDQ(Imm(1), row)
	})
	v.ADDQ(Imm(lineBytes), offset)
	v.CMPQ(offset, bytes)
	v.JLT(loop)
}

// copyBytes copies a multiple of 4 bytes. It ends on a move that overlaps the one before,
// which is faster than a mask.
func copyBytes(v *Vec, dst, src, bytes GP, eachLine func(offset GP)) {
	move := func(size int, offset GP, disp int) {
		from, to := Mem{Base: src, Index: offset, Scale: 1, Disp: disp}, Mem{Base: dst, Index: offset, Scale: 1, Disp: disp}
		mnemonic, r := map[int]string{4: "VMOVSS", 8: "VMOVSD", 16: "VMOVUPS", 32: "VMOVUPS", 64: "VMOVUPS"}[size], Op(v.XMM())
		switch size {
		case v.Bytes:
			r = v.Reg()
		case vectorBytes:
			r = v.YMM()
		}
		v.emit(mnemonic, from, r)
		v.emit(mnemonic, r, to)
	}
	done, offset, left := v.NewLabel("copied"), v.Copy(Imm(0)), v.Copy(bytes)
	v.Consume(left, lineBytes, func() {
		eachLine(offset)
		for disp := 0; disp < lineBytes; disp += v.Bytes {
			move(v.Bytes, offset, disp)
		}
		v.ADDQ(Imm(lineBytes), offset)
	})
	v.JEQ(done)
	for size := vectorBytes; size >= v.Size; size /= 2 {
		v.CMPQ(left, Imm(size))
		v.Unless(v.JLT, func() {
			move(size, offset, 0)
			move(size, bytes, -size)
			v.JMP(done)
		})
	}
	v.Mark(done)
}

// transpose needs rows and cols of at least Lanes: a ragged edge is a block moved back to
// overlap the one before.
func transpose(v *Vec) {
	srcStride, dstStride := v.Stride("srcStride"), v.Stride("dstStride")
	half := v.Lanes / 2
	var srcRows, dstRows Strided
	if !v.Wide() {
		srcRows, dstRows = v.Strided(srcStride, half), v.Strided(dstStride, half)
	}
	blocks := func(size string, body func(first GP)) {
		first, loop := v.Copy(Imm(0)), v.NewLabel("block")
		v.Mark(loop)
		last := v.Int(size)
		v.SUBQ(Imm(v.Lanes), last)
		v.CMPQ(first, last)
		v.CMOVQGT(last, first)
		body(first)
		v.ADDQ(Imm(v.Lanes), first)
		v.CMPQ(first, v.Arg(size))
		v.JLT(loop)
	}
	corner := func(array string, row, stride, col GP) GP {
		p := v.Copy(row)
		v.IMULQ(stride, p)
		v.ADDQ(v.Arg(array), p)
		v.LEAQ(Mem{Base: p, Index: col, Scale: uint8(v.Size)}, p)
		return p
	}
	blocks("rows", func(row GP) {
		blocks("cols", func(col GP) {
			top, out := corner("src", row, srcStride, col), corner("dst", col, dstStride, row)
			ahead := v.Address(Mem{Base: top, Index: srcStride, Scale: 8})
			v.LEAQ(Mem{Base: ahead, Index: srcStride, Scale: 8}, ahead)
			for range v.Lanes {
				v.PREFETCHT1(Mem{Base: ahead})
				v.ADDQ(srcStride, ahead)
			}
			if v.Wide() {
				rows := Regs(v.Lanes, func() Reg {
					defer v.ADDQ(srcStride, top)
					return v.Load(Mem{Base: top})
				})
				for _, r := range v.transposeWide(rows) {
					v.Store(Mem{Base: out}, r)
					v.ADDQ(dstStride, out)
				}
				return
			}
			bottom := v.Address(Mem{Base: top, Index: srcStride, Scale: uint8(half)})
			for _, disp := range []int{0, v.Bytes / 2} {
				halves := Regs(half, v.Reg)
				for i, r := range halves {
					v.VBROADCASTF128(srcRows.Row(top, i).Offset(disp), r)
					v.VINSERTF128(U8(1), srcRows.Row(bottom, i).Offset(disp), r, r)
				}
				for i, r := range v.transposeHalves(halves) {
					v.Store(dstRows.Row(out, i), r)
				}
				v.LEAQ(Mem{Base: out, Index: dstStride, Scale: uint8(half)}, out)
			}
		})
	})
}

// transposeWide transposes the square that Lanes AVX-512 registers hold: first its 16-byte pieces, then within them.
func (v *Vec) transposeWide(r []Reg) (out []Reg) {
	shuffle := func(order U8, a, b Reg) Reg {
		x := v.Reg()
		v.VSHUFF64X2(order, b, a, x)
		return x
	}
	n, pieces := v.Lanes/4, [4][]Reg{}
	for i := range n {
		for half, order := range []U8{0x44, 0xee} {
			a, b := shuffle(order, r[i], r[n+i]), shuffle(order, r[2*n+i], r[3*n+i])
			pieces[2*half], pieces[2*half+1] = append(pieces[2*half], shuffle(0x88, a, b)), append(pieces[2*half+1], shuffle(0xdd, a, b))
		}
	}
	for _, piece := range pieces {
		out = append(out, v.transposeHalves(piece)...)
	}
	return out
}

// transposeHalves transposes the square that some registers hold in each 16 bytes.
func (v *Vec) transposeHalves(r []Reg) []Reg {
	if v.Size == 8 {
		return []Reg{v.apply("VUNPCKL", r[1], r[0]), v.apply("VUNPCKH", r[1], r[0])}
	}
	var out []Reg
	for _, unpack := range []string{"VUNPCKL", "VUNPCKH"} {
		a, b := v.apply(unpack, r[1], r[0]), v.apply(unpack, r[3], r[2])
		out = append(out, v.apply("VSHUF", U8(0x44), b, a), v.apply("VSHUF", U8(0xee), b, a))
	}
	return out
}
