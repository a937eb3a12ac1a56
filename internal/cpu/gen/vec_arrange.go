package main

func init() {
	family("vec", "arrange", func(f *File) {
		f.Kernel("reverseRows", "(dst, src *T, rows, width int)", reverseRows)
		f.Kernel("productRows", "(dst, x []T, width int)", func(v *Vec) {
			dst, x := v.Pointer("dst"), v.Pointer("x")
			v.EachRow(v.Len("dst"), []GP{x}, []GP{dst}, func() {
				products := Regs(4, func() Reg { return v.Load(v.Const(1)) })
				v.Loop(v.Arg("width"), len(products), func(at Cursor) {
					v.Packed("VMUL", at.Pad(at.Load(x), 1), products[at.Slot], products[at.Slot])
				})
				v.Single("VMOV", v.Reduce(v.Mul, products...).AsX(), Mem{Base: dst})
			})
		})
		f.Kernel("multiplyColumns", "(dst, x []T, rows, stride int)", func(v *Vec) {
			dst, x, stride := v.Pointer("dst"), v.Pointer("x"), v.Stride("stride")
			v.Blocks(v.Len("dst"), 8, func(block []Cursor) {
				row, products := v.Copy(x), make([]Reg, len(block))
				for i, at := range block {
					products[i] = at.Load(dst)
				}
				v.Repeat(v.Arg("rows"), func() {
					for i, at := range block {
						v.Packed("VMUL", at.Load(row), products[i], products[i])
					}
					v.ADDQ(stride, row)
				})
				for i, at := range block {
					at.Store(dst, products[i])
				}
			})
		})
		f.Kernel("bitwise", "(variant int, dst []T, a, b *T)", bitwise)
	})
}

// reverseRows needs a width of at least Lanes: the last vector overlaps the one before.
func reverseRows(v *Vec) {
	dst, src, bytes := v.Pointer("dst"), v.Pointer("src"), v.Stride("width")
	order := v.Load(v.Table(pick(v, []uint64{7, 6, 5, 4, 3, 2, 1, 0}, []uint64{7<<32 | 6, 5<<32 | 4, 3<<32 | 2, 1 << 32})...))
	move := func(to, from Mem) {
		reversed := v.Reg()
		v.VPERMPS(from, order, reversed)
		v.Store(to, reversed)
	}
	v.Repeat(v.Arg("rows"), func() {
		in, out := v.Copy(src), v.Address(Mem{Base: dst, Index: bytes, Scale: 1, Disp: -v.Bytes})
		v.Consume(v.Copy(bytes), v.Bytes, func() {
			move(Mem{Base: out}, Mem{Base: in})
			v.ADDQ(Imm(v.Bytes), in)
			v.SUBQ(Imm(v.Bytes), out)
		})
		v.ADDQ(bytes, src)
		move(Mem{Base: dst}, Mem{Base: src, Disp: -v.Bytes})
		v.ADDQ(bytes, dst)
	})
}

// bitwise takes its elements as integers. It has a variant for each operator<<1 | bStep, and the operators
// are and, or, xor, and shift left.
func bitwise(v *Vec) {
	dst, a, b := v.Pointer("dst"), v.Pointer("a"), v.Pointer("b")
	operators := []string{"VPAND", "VPOR", "VPXOR", pick(v, "VPSLLVD", "VPSLLVQ")}
	v.Switch(v.Int("variant"), 2*len(operators), func(variant int) {
		right := func(at Cursor) Reg { return at.Load(b) }
		if variant&1 == 0 {
			repeated := v.Broadcast(Mem{Base: b})
			right = func(Cursor) Reg { return repeated }
		}
		v.Loop(v.Len("dst"), 4, func(at Cursor) {
			result := v.Reg()
			v.emit(operators[variant>>1], right(at), at.Load(a), result)
			at.Store(dst, result)
		})
	})
}
