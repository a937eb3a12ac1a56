package main

// These match the constants of package gemm.
const (
	stripRows      = 6
	flagAccumulate = 1
	flagReLU       = 2
	flagOneStream  = 4
	packedRows     = 8
	dotColumns     = 4
	widePanels     = 4
	panelBytes     = 64
)

// prefetchDistance is in bytes: down a panel of a packed B, and along a row of an unpacked one.
const prefetchDistance = 512

const stripSignature = "(rows, n, k int, a *T, aRow, aStep int, b *T, bStep, bPanel int, c *T, cStride int, " +
	"bias, rowBias *T, flags int)"

func init() {
	family("gemm", "kernel", func(f *File) {
		f.WideKernel("strip", stripSignature, func(v *Vec) { strip(v, tile.multiply, 0, stripper.panelByPanel) })
		f.Kernel("packRows", "(dst *T, dstPanel int, src *T, srcStride, groups, panels int)", packRows)
		f.WideKernel("dots", "(out *T, a []T, b *T, bStride int)", dots)
	})
}

// stripper emits the micro-kernel: 1 to stripRows rows of C, tile after tile.
type stripper struct {
	*Vec
	rows                   int
	aRows                  Strided
	aStep, bStep, bPanel   GP
	b, column, columnsLeft GP // column is in bytes
	nextA                  GP // the distance to a row of the next strip: each tile prefetches one
	step                   stripStep
}

// stripStep adds to a tile what one of the k steps brings: the elements of A at a, times a row of B.
type stripStep func(t tile, a GP, loadB func(j int) Reg)

// strip gives up to thinRows rows a tile of twice the width with AVX-512, for a step that needs more sums to keep busy.
// If there is a loneRow, one row with flagOneStream goes through that first.
func strip(v *Vec, step stripStep, thinRows int, loneRow func(stripper)) {
	v.FlushingDenormals(func() {
		s := stripper{
			Vec: v, aStep: v.Stride("aStep"), bStep: v.Stride("bStep"), bPanel: v.Stride("bPanel"),
			b: v.Pointer("b"), column: v.Copy(Imm(0)), columnsLeft: v.Int("n"), step: step,
		}
		variant := v.Int("rows")
		v.DECQ(variant)
		v.Switch(variant, stripRows, func(variant int) {
			s.rows = variant + 1
			s.aRows = v.Strided(v.Stride("aRow"), s.rows)
			s.nextA = v.Stride("aRow")
			v.IMUL3Q(U8(s.rows), s.nextA, s.nextA)
			if v.Wide() && s.rows == 1 && loneRow != nil {
				v.TESTQ(Imm(flagOneStream), v.Arg("flags"))
				v.Unless(v.JEQ, func() { loneRow(s) })
			}
			s.tiles(s.rows <= thinRows)
		})
	})
}

// panelVectors returns the number of vectors in a row of a panel.
func (s stripper) panelVectors() int { return panelBytes / s.Bytes }

// fullWidth returns the vectors in a row of the widest tile that has registers for stripRows rows.
func (s stripper) fullWidth() int {
	if s.Wide() {
		return widePanels
	}
	return s.panelVectors()
}

func (s stripper) tiles(doubled bool) {
	// It takes 8 sums to keep both multipliers busy, so few rows span several panels.
	spans := [][]int{{4, 2, 1}, {2, 1}, {2, 1}, {1}, {1}, {1}}[s.rows-1]
	if s.Wide() {
		if spans = []int{widePanels}; doubled {
			spans = []int{2 * widePanels, widePanels}
		}
	}
	for _, panels := range spans {
		width := panels * s.panelVectors()
		s.Consume(s.columnsLeft, width*s.Lanes, func() {
			s.tile(width, nil)
			s.LEAQ(Mem{Base: s.b, Index: s.bPanel, Scale: uint8(panels)}, s.b)
			s.ADDQ(Imm(panels*panelBytes), s.column)
			s.CMPQ(s.column, Imm(stripRows*s.fullWidth()*s.Bytes))
			s.Unless(s.JGE, func() { s.ADDQ(s.Stride("aRow"), s.nextA) })
		})
	}
	s.Unless(s.JEQ, func() {
		done := s.NewLabel("done")
		for width := 1; width < s.fullWidth(); width++ {
			s.CMPQ(s.columnsLeft, Imm(s.Lanes))
			s.Unless(s.JGT, func() {
				s.Unless(s.JLT, func() {
					s.tile(width, nil)
					s.JMP(done)
				})
				s.tile(width, s.TailMask(s.columnsLeft))
				s.JMP(done)
			})
			s.SUBQ(Imm(s.Lanes), s.columnsLeft)
		}
		s.tile(s.fullWidth(), s.TailMask(s.columnsLeft))
		s.Mark(done)
	})
}

// panelByPanel takes the whole panels of a packed B, for one row of a row-major A. Each of its sums has every eighth term.
func (s stripper) panelByPanel() {
	s.Consume(s.columnsLeft, s.Lanes, func() {
		a, b, depth, sums := s.Pointer("a"), s.Copy(s.b), s.Int("k"), Regs(8, s.Zero)
		for _, terms := range []int{len(sums), 1} {
			s.Consume(depth, terms, func() {
				for i, sum := range sums[:terms] {
					s.AddProduct(sum, s.Broadcast(Mem{Base: a, Disp: i * s.Size}), Mem{Base: b, Disp: i * panelBytes})
				}
				s.ADDQ(Imm(terms*s.Size), a)
				s.ADDQ(Imm(terms*panelBytes), b)
			})
		}
		for len(sums) > 1 {
			sums = append(sums[2:], s.Add(sums[0], sums[1]))
		}
		tile{stripper: s, sums: [][]Reg{sums}, masks: []Reg{nil}}.finish()
		s.ADDQ(s.bPanel, s.b)
		s.ADDQ(Imm(panelBytes), s.column)
	})
}

// tile is the sums for rows × width vectors of C. The mask, if any, is for the last vector of a row.
type tile struct {
	stripper
	sums  [][]Reg
	masks []Reg
}

func (s stripper) tile(width int, mask Reg) {
	t := tile{stripper: s, masks: append(make([]Reg, width-1), mask)}
	for range s.rows {
		t.sums = append(t.sums, Regs(width, s.Zero))
	}
	t.eachRowOfC(func(_ int, row Mem) {
		for j := 1; j <= width; j++ {
			if s.Wide() || j == width {
				s.PREFETCHT0(row.Offset(j*s.Bytes - 1))
			}
		}
	})
	a, b, depth := s.Pointer("a"), s.Copy(s.b), s.Int("k")
	per := s.panelVectors()
	panels := s.Strided(s.bPanel, width/per)
	unrolls := []int{4, 1}
	if width != s.fullWidth() || mask != nil {
		unrolls = []int{1}
	}
	for _, unroll := range unrolls {
		s.Consume(depth, unroll, func() {
			if unroll > 1 {
				s.PREFETCHT1(Mem{Base: a, Index: s.nextA, Scale: 1})
			}
			for range unroll {
				for panel := range (width + per - 1) / per {
					s.PREFETCHT0(panels.Row(b, panel).Offset(prefetchDistance))
				}
				s.step(t, a, func(j int) Reg { return s.LoadMasked(panels.Row(b, j/per).Offset(j%per*s.Bytes), t.masks[j]) })
				s.ADDQ(s.aStep, a)
				s.ADDQ(s.bStep, b)
			}
		})
	}
	t.finish()
}

// multiply is the stripStep of one term.
func (t tile) multiply(a GP, loadB func(j int) Reg) {
	t.outer(func(i int) Reg { return t.Broadcast(t.aRows.Row(a, i)) }, loadB, t.AddProduct)
}

// outer adds the outer product of a column of A and a row of B, holding the shorter in registers.
func (t tile) outer(loadA, loadB func(int) Reg, addProduct func(sum Reg, a, b Op)) {
	as, bs := make([]Reg, t.rows), make([]Reg, len(t.masks))
	add := func(i, j int) {
		if bs[j] == nil {
			bs[j] = loadB(j)
		}
		if as[i] == nil {
			as[i] = loadA(i)
		}
		addProduct(t.sums[i][j], as[i], bs[j])
	}
	for n := range len(as) * len(bs) {
		if len(as) < len(bs) {
			add(n%len(as), n/len(as))
		} else {
			add(n/len(bs), n%len(bs))
		}
	}
}

func (t tile) eachRowOfC(body func(i int, row Mem)) {
	row, stride := t.Pointer("c"), t.Int("cStride")
	t.ADDQ(t.column, row)
	for i := range t.rows {
		if i > 0 {
			t.LEAQ(Mem{Base: row, Index: stride, Scale: uint8(t.Size)}, row)
		}
		body(i, Mem{Base: row})
	}
}

// finish applies the epilogue and stores the tile.
func (t tile) finish() {
	ifFlag := func(flag int, body func()) {
		t.TESTQ(Imm(flag), t.Arg("flags"))
		t.Unless(t.JEQ, body)
	}
	ifGiven := func(name string, body func(p GP)) {
		p := t.Pointer(name)
		t.TESTQ(p, p)
		t.Unless(t.JEQ, func() { body(p) })
	}
	ifFlag(flagAccumulate, func() {
		t.eachRowOfC(func(i int, row Mem) {
			for j, sum := range t.sums[i] {
				t.AddTo(sum, t.LoadMasked(row.Offset(j*t.Bytes), t.masks[j]))
			}
		})
	})
	ifGiven("bias", func(p GP) {
		for j, mask := range t.masks {
			bias := t.LoadMasked(Mem{Base: p, Index: t.column, Scale: 1, Disp: j * t.Bytes}, mask)
			for _, row := range t.sums {
				t.AddTo(row[j], bias)
			}
		}
	})
	ifGiven("rowBias", func(p GP) {
		for i, row := range t.sums {
			bias := t.Broadcast(Mem{Base: p, Disp: i * t.Size})
			for _, sum := range row {
				t.AddTo(sum, bias)
			}
		}
	})
	ifFlag(flagReLU, func() {
		zero := t.Zero()
		for _, row := range t.sums {
			for _, sum := range row {
				t.Packed("VMAX", sum, zero, sum)
			}
		}
	})
	t.eachRowOfC(func(i int, row Mem) {
		for j, sum := range t.sums[i] {
			t.StoreMasked(row.Offset(j*t.Bytes), t.masks[j], sum)
		}
	})
}

// packRows copies groups of packedRows rows into whole panels, and prefetches the next group.
func packRows(v *Vec) {
	dst, dstPanel, src, srcStride := v.Pointer("dst"), v.Stride("dstPanel"), v.Pointer("src"), v.Stride("srcStride")
	rows := v.Strided(srcStride, packedRows)
	v.Repeat(v.Arg("groups"), func() {
		in, out := v.Copy(src), v.Copy(dst)
		v.LEAQ(Mem{Base: src, Index: srcStride, Scale: packedRows}, src)
		v.ADDQ(Imm(packedRows*2*v.Bytes), dst)
		next := v.Copy(src)
		v.Repeat(v.Arg("panels"), func() {
			for i := range packedRows {
				v.PREFETCHT1(rows.Row(next, i))
				for j := range 2 {
					v.Store(Mem{Base: out, Disp: (2*i + j) * v.Bytes}, v.Load(rows.Row(in, i).Offset(j*v.Bytes)))
				}
			}
			v.ADDQ(Imm(2*v.Bytes), in)
			v.ADDQ(Imm(2*v.Bytes), next)
			v.ADDQ(dstPanel, out)
		})
	})
}

// dots sets out to the products of a with dotColumns rows of b.
func dots(v *Vec) {
	a, stride := v.Pointer("a"), v.Stride("bStride")
	rows := []GP{v.Pointer("b")}
	for i := 1; i < dotColumns; i++ {
		rows = append(rows, v.Address(Mem{Base: rows[i-1], Index: stride, Scale: 1}))
	}
	sums := Regs(2*dotColumns, v.Zero)
	v.Loop(v.Len("a"), 2, func(at Cursor) {
		x := at.Load(a)
		for i, row := range rows {
			v.AddProduct(sums[2*i+at.Slot], x, at.Load(row))
		}
	})
	out := v.Pointer("out")
	for i := range rows {
		v.Single("VMOV", v.Reduce(v.Add, sums[2*i:2*i+2]...).AsX(), Mem{Base: out, Disp: i * v.Size})
	}
}
