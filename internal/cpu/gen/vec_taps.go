package main

func init() {
	family("vec", "taps", func(f *File) {
		f.Kernel("addAxis", "(at *int32, weights *T, outerAt *int32, outerWeights, positions, factors *T, n, length int, last T)", addAxis)
		f.Kernel("sumTaps", "(dst []T, src *T, at *int32, weights *T, taps, stride int)", sumTaps)
		f.Kernel("cubic", "(y, x []T, c0, c1, c2, c3 T)", func(v *Vec) {
			y, x := v.Pointer("y"), v.Pointer("x")
			c0, c1, c2, c3 := v.Scalar("c0"), v.Scalar("c1"), v.Scalar("c2"), v.Scalar("c3")
			v.Loop(v.Len("y"), 2, func(at Cursor) {
				t := at.Load(x)
				at.Store(y, v.MulAdd(v.MulAdd(v.MulAdd(c3, t, c2), t, c1), t, c0))
			})
		})
	})
}

// words returns a new register for an int32 in place of each element.
func (v *Vec) words() Op { return pick[Op](v, v.YMM(), v.XMM()) }

// addAxis takes n in whole vectors.
func addAxis(v *Vec) {
	at, outerAt := v.Pointer("at"), v.Pointer("outerAt")
	weights, outerWeights := v.Pointer("weights"), v.Pointer("outerWeights")
	positions, factors := v.Pointer("positions"), v.Pointer("factors")
	last, outside, zero, length, i := v.Scalar("last"), v.Load(v.Const(-1)), v.Zero(), v.words(), v.Copy(Imm(0))
	v.VPBROADCASTD(Mem{Base: v.Address(v.Arg("length"))}, length)
	element := func(base GP) Mem { return Mem{Base: base, Index: i, Scale: uint8(v.Size)} }
	word := func(base GP) Mem { return Mem{Base: base, Index: i, Scale: 4} }
	v.Consume(v.Int("n"), v.Lanes, func() {
		v.Store(element(weights), v.Mul(element(outerWeights), element(factors)))
		position, inner, outer, signs := v.Load(element(positions)), v.words(), v.words(), v.words()
		inside := v.And(v.Compare(zero, LessOrEqual, position), v.Compare(position, LessOrEqual, last))
		v.emit(pick(v, "VCVTTPS2DQ", "VCVTTPD2DQY"), v.Select(inside, position, outside), inner)
		v.VMOVDQU(word(outerAt), outer)
		v.VPOR(inner, outer, signs)
		v.VPSRAD(U8(31), signs, signs)
		v.VPMULLD(length, outer, outer)
		v.VPADDD(inner, outer, outer)
		v.VPOR(signs, outer, outer)
		v.VMOVDQU(outer, word(at))
		v.ADDQ(Imm(v.Lanes), i)
	})
}

// sumTaps reads at and weights in whole vectors. Its stride counts bytes.
func sumTaps(v *Vec) {
	dst, src, stride := v.Pointer("dst"), v.Pointer("src"), v.Int("stride")
	at, weights, ones := v.Pointer("at"), v.Pointer("weights"), v.Load(v.Bits(1<<64-1))
	v.Blocks(v.Len("dst"), 1, func(block []Cursor) {
		sum, i := v.Zero(), block[0].Index
		offset := v.Address(Mem{Base: at, Index: i, Scale: 4})
		weight := v.Address(Mem{Base: weights, Index: i, Scale: uint8(v.Size)})
		v.Repeat(v.Arg("taps"), func() {
			offsets, signs := v.words(), v.Reg()
			v.VMOVDQU(Mem{Base: offset}, offsets)
			v.emit(pick(v, "VMOVDQU", "VPMOVSXDQ"), offsets, signs)
			inside, values := v.Xor(signs, ones), v.Zero()
			v.Packed("VGATHERD", inside, Mem{Base: src, Index: offsets.(Reg), Scale: uint8(v.Size)}, values)
			v.AddProduct(sum, values, Mem{Base: weight})
			v.ADDQ(stride, offset)
			v.ADDQ(stride, weight)
		})
		block[0].Store(dst, sum)
	})
}
