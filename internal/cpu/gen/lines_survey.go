package main

import "math"

func init() {
	family("lines", "survey", func(f *File) {
		f.WideKernel("addSquares", "(dst, src []T)", func(v *Vec) {
			addLines(v, func(sum Reg, x Mem) {
				term := v.Load(x)
				v.AddProduct(sum, term, term)
			})
		})
		f.WideKernel("above", "(masks []uint16, src, limits []T, scale T, keep, counted int) int", above)
	})
}

func above(v *Vec) {
	masks, src, keep, counted := v.Pointer("masks"), v.Pointer("src"), v.Int("keep"), v.Int("counted")
	limits, count := make([]Reg, v.lineVectors()), v.Copy(Imm(0))
	for i := range limits {
		limits[i] = v.Mul(v.Scalar("scale"), Mem{Base: v.Pointer("limits"), Disp: i * v.Bytes})
	}
	magnitude, left := v.Load(v.Bits(pick[uint64](v, math.MaxInt32, math.MaxInt64))), v.Len("masks")
	for _, together := range []int{4, 1} {
		v.Consume(left, together, func() {
			for line := range together {
				bits := make([]GP, len(limits))
				for i, limit := range limits {
					x := v.And(magnitude, Mem{Base: src, Disp: line*lineBytes + i*v.Bytes})
					bits[i] = v.GP64()
					v.Packed("VMOVMSK", v.Compare(x, NotLessOrEqual, limit), bits[i].As32())
				}
				mask := bits[0]
				for _, upper := range bits[1:] {
					v.SHLQ(U8(v.Lanes), upper)
					v.ORQ(upper, mask)
				}
				v.ANDQ(keep, mask)
				v.MOVW(mask.As16(), Mem{Base: masks, Disp: 2 * line})
				v.XORQ(counted, mask)
				v.CMPQ(mask, Imm(1)) // borrows only from 0
				v.ADCQ(Imm(0), count)
			}
			v.ADDQ(Imm(together*lineBytes), src)
			v.ADDQ(Imm(together*2), masks)
		})
	}
	v.Context.Store(count, v.ReturnIndex(0))
}
