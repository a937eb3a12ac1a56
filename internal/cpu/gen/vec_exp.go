package main

func init() {
	family("vec", "exp", func(f *File) {
		f.WideKernel("scaledExp", "(y, x []T, shift, scale T) T", func(v *Vec) {
			y, x, shift, scale := v.Pointer("y"), v.Pointer("x"), v.Scalar("shift"), v.Scalar("scale")
			sum := v.Zero()
			v.Loop(v.Len("y"), 4, func(at Cursor) {
				e := v.Mul(v.Exp(v.Sub(at.Load(x), shift)), scale)
				at.Store(y, e)
				v.AddTo(sum, at.Pad(e, 0))
			})
			v.ReturnLane(v.Reduce(v.Add, sum))
		})
		f.WideKernel("sumExpRows", "(sums, x, shifts []T, width, ahead int)", func(v *Vec) {
			out, x, shifts, ahead := v.Pointer("sums"), v.Pointer("x"), v.Pointer("shifts"), v.Stride("ahead")
			v.ADDQ(x, ahead)
			v.EachRow(v.Len("sums"), []GP{x, ahead}, []GP{out, shifts}, func() {
				shift, sums := v.Broadcast(Mem{Base: shifts}), Regs(2, v.Zero)
				v.Loop(v.Arg("width"), 4, func(at Cursor) {
					v.PREFETCHT1(at.At(ahead))
					v.AddTo(sums[at.Slot%2], at.Pad(v.ExpOfNegative(v.Sub(at.Load(x), shift)), 0))
				})
				v.Single("VMOV", v.Reduce(v.Add, sums...).AsX(), Mem{Base: out})
			})
		})
		f.WideKernel("scaledExpRows", "(y, x, shifts, scales []T, width int)", func(v *Vec) {
			y, x, shifts, scales := v.Pointer("y"), v.Pointer("x"), v.Pointer("shifts"), v.Pointer("scales")
			v.EachRow(v.Len("shifts"), []GP{y, x}, []GP{shifts, scales}, func() {
				shift, scale := v.Broadcast(Mem{Base: shifts}), v.Broadcast(Mem{Base: scales})
				v.Loop(v.Arg("width"), 4, func(at Cursor) {
					v.PREFETCHT0(at.At(x).Offset(prefetchDistance))
					at.Store(y, v.Mul(v.ExpOfNegative(v.Sub(at.Load(x), shift)), scale))
				})
			})
		})
	})
}
