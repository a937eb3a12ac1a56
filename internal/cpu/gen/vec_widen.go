package main

func init() {
	family("vec", "widen", func(f *File) {
		f.Float32Kernel("widen", "(dst *T, src *uint16, lines int)", func(v *Vec) {
			dst, src := v.Pointer("dst"), v.Pointer("src")
			v.Repeat(v.Arg("lines"), func() {
				for offset := 0; offset < lineBytes; offset += v.Bytes {
					x := v.Reg()
					v.VPMOVZXWD(Mem{Base: src, Disp: offset / 2}, x)
					v.first(x, x)
					v.Store(Mem{Base: dst, Disp: offset}, x)
				}
				v.ADDQ(Imm(lineBytes/2), src)
				v.ADDQ(Imm(lineBytes), dst)
			})
		})
	})
}
