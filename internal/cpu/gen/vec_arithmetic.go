package main

import "github.com/nn/nn/internal/formula"

func init() {
	family("vec", "arithmetic", func(f *File) {
		f.WideKernel("fill", "(dst []T, value T)", func(v *Vec) {
			dst, value := v.Pointer("dst"), v.Scalar("value")
			v.Loop(v.Len("dst"), 4, func(at Cursor) { at.Store(dst, value) })
		})
		f.WideKernel("axpy", "(y []T, a T, x []T)", func(v *Vec) {
			y, a, x := v.Pointer("y"), v.Scalar("a"), v.Pointer("x")
			v.Loop(v.Len("y"), 4, func(at Cursor) {
				sum := at.Load(y)
				v.AddProduct(sum, a, at.Load(x))
				at.Store(y, sum)
			})
		})
		binaryKernel(f, "", formula.Operators[:formula.CommonOperators])
	})
}

func binaryKernel(f *File, suffix string, operators []formula.Row) {
	const signature = "(variant int, dst, a, b *T, rows, width, aStride, bStride int)"
	f.WideKernel("binary"+suffix, signature, func(v *Vec) { binaryRows(v, operators) })
}

// binaryRows has a variant for each operator<<2 | aStep<<1 | bStep.
func binaryRows(v *Vec, operators []formula.Row) {
	dst, a, b := v.Pointer("dst"), v.Pointer("a"), v.Pointer("b")
	dstStride, aStride, bStride := v.Stride("width"), v.Stride("aStride"), v.Stride("bStride")
	reader := func(row GP, step int) func(Cursor) Reg {
		if step == 1 {
			return func(at Cursor) Reg { return at.Load(row) }
		}
		repeated := v.Broadcast(Mem{Base: row})
		return func(Cursor) Reg { return repeated }
	}
	v.Switch(v.Int("variant"), 4*len(operators), func(variant int) {
		row := &operators[variant>>2]
		value := v.prepare(row.Value)
		v.Repeat(v.Arg("rows"), func() {
			left, right := reader(a, variant>>1&1), reader(b, variant&1)
			v.Loop(v.Arg("width"), unrolling(row), func(at Cursor) {
				at.Store(dst, value(bindings{formula.A: left(at), formula.B: right(at)}))
			})
			v.ADDQ(dstStride, dst)
			v.ADDQ(aStride, a)
			v.ADDQ(bStride, b)
		})
	})
}
