package main

import (
	"fmt"
	"slices"
)

// This matches the constant of package gemm.
const aheadStreams = 4

func init() {
	family("gemm", "thin", func(f *File) {
		const signature = "(rows, panels, k int, a *T, aRow int, b *T, bPanel int, c *T, cStride int, " +
			"bias, rowBias *T, flags int, ahead *T, aheadStep int)"
		wideIf := fmt.Sprint("panels == ", widePanels)
		f.WideKernelIf(wideIf, "thinStrip", signature, func(v *Vec) { thinStrip(v, tile.multiply, 1) })
		f.float32Kernel(" && "+wideIf, "thinWideningStrip", signature, func(v *Vec) { thinStrip(v, wideningStep, 2) })
	})
}

// thinStrip is strip for 1 to stripRows rows and whole panels. For every four lines of B that it reads, it
// prefetches from each of aheadStreams panels, starting at ahead and moving on by aheadStep bytes.
// Each of its k steps takes some terms of A.
func thinStrip(v *Vec, step stripStep, terms int) {
	v.FlushingDenormals(func() {
		s := stripper{Vec: v, bPanel: v.Stride("bPanel"), b: v.Pointer("b"), column: v.Copy(Imm(0)), step: step}
		ahead, streams, variant := v.Pointer("ahead"), v.Strided(s.bPanel, aheadStreams), v.Int("rows")
		v.DECQ(variant)
		v.Switch(variant, stripRows, func(variant int) {
			s.rows = variant + 1
			s.aRows = v.Strided(v.Stride("aRow"), s.rows)
			together := s.fullWidth() / s.panelVectors()
			v.Consume(v.Int("panels"), together, func() {
				thinTile(s, together, terms, ahead, streams)
				v.LEAQ(Mem{Base: s.b, Index: s.bPanel, Scale: uint8(together)}, s.b)
				v.ADDQ(Imm(together*panelBytes), s.column)
			})
		})
	})
}

func thinTile(s stripper, panels, terms int, ahead GP, streams Strided) {
	per := s.panelVectors()
	t := tile{stripper: s, masks: make([]Reg, panels*per)}
	for range s.rows {
		t.sums = append(t.sums, Regs(panels*per, s.Zero))
	}
	a, b, depth := s.Pointer("a"), s.Copy(s.b), s.Int("k")
	for _, unroll := range slices.Compact([]int{aheadStreams / panels, 1}) {
		s.Consume(depth, unroll, func() {
			for term := range unroll {
				for panel := range panels {
					s.PREFETCHT1(streams.Row(ahead, term*panels+panel))
				}
				s.step(t, a, func(j int) Reg { return s.Load(streams.Row(b, j/per).Offset(term*panelBytes + j%per*s.Bytes)) })
				s.ADDQ(Imm(terms*s.Size), a)
			}
			s.ADDQ(Imm(unroll*panelBytes), b)
			s.ADDQ(s.Arg("aheadStep"), ahead)
		})
	}
	t.finish()
}
