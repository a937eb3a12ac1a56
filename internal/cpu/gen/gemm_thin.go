package main

// This matches the constant of package gemm.
const aheadStreams = 4

func init() {
	family("gemm", "thin", func(f *File) {
		f.Kernel("thinStrip", "(rows, panels, k int, a *T, aRow int, b *T, bPanel int, c *T, cStride int, bias, rowBias *T, "+
			"flags int, ahead *T, aheadStep int)", thinStrip)
	})
}

// thinStrip is strip for 1 to stripRows rows and whole panels. At every fourth term it prefetches from each of
// aheadStreams panels, starting at ahead and moving on by aheadStep bytes.
func thinStrip(v *Vec) {
	v.FlushingDenormals(func() {
		s := stripper{Vec: v, bPanel: v.Stride("bPanel"), b: v.Pointer("b"), column: v.Copy(Imm(0))}
		ahead, streams, variant := v.Pointer("ahead"), v.Strided(s.bPanel, aheadStreams), v.Int("rows")
		v.DECQ(variant)
		v.Switch(variant, stripRows, func(variant int) {
			s.rows = variant + 1
			s.aRows = v.Strided(v.Stride("aRow"), s.rows)
			v.Repeat(v.Arg("panels"), func() {
				t := tile{stripper: s, masks: make([]Reg, s.panelVectors())}
				for range s.rows {
					t.sums = append(t.sums, Regs(s.panelVectors(), v.Zero))
				}
				a, b, depth := v.Pointer("a"), v.Copy(s.b), v.Int("k")
				for _, unroll := range []int{aheadStreams, 1} {
					v.Consume(depth, unroll, func() {
						for term := range unroll {
							v.PREFETCHT1(streams.Row(ahead, term))
							t.multiply(a, func(j int) Reg { return v.Load(Mem{Base: b, Disp: term*panelBytes + j*v.Bytes}) })
							v.ADDQ(Imm(v.Size), a)
						}
						v.ADDQ(Imm(unroll*panelBytes), b)
						v.ADDQ(v.Arg("aheadStep"), ahead)
					})
				}
				t.finish()
				v.ADDQ(s.bPanel, s.b)
				v.ADDQ(Imm(panelBytes), s.column)
			})
		})
	})
}
