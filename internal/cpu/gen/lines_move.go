package main

import "slices"

// loopType is lines.Loop.
const loopType = "struct{ Count, Dst, Src int }"

func init() {
	family("lines", "move", func(f *File) {
		const mover = "(lines, planes []T, step, lanes int, at []int)"
		const square = "lanes == LANES && len(at) >= LANES"
		f.WideKernelIf(square, "gather", mover, gatherLines)
		f.WideKernelIf(square, "scatter", mover, scatterLines)
		f.WideKernelIf("n >= LANES", "copyRows", "(dst, src []T, n int, outer, inner "+loopType+")", func(v *Vec) {
			dst, src, bytes := v.Pointer("dst"), v.Pointer("src"), v.Stride("n")
			nest(v, dst, src, []string{"outer", "inner"}, func() { copyBytes(v, dst, src, bytes, func(GP) {}) })
		})
	})
}

// nest runs body in the lines.Loop arguments with the given names, outermost first.
func nest(v *Vec, dst, src GP, loops []string, body func()) {
	if len(loops) == 0 {
		body()
		return
	}
	field := func(name string) GP {
		r := v.GP64()
		v.Context.Load(v.Param(loops[0]).Field(name), r)
		return r
	}
	pointers, steps, outer := []GP{dst, src}, []string{"Dst", "Src"}, len(loops) > 1
	count, top := Op(field("Count")), v.NewLabel(loops[0])
	var saved []Mem
	if outer { // which leaves the registers to the inner loop
		saved = []Mem{v.AllocLocal(8), v.AllocLocal(8), v.AllocLocal(8)}
		v.MOVQ(count, saved[2])
		count = saved[2]
	}
	v.Mark(top)
	if outer {
		v.MOVQ(dst, saved[0])
		v.MOVQ(src, saved[1])
	}
	nest(v, dst, src, loops[1:], body)
	for i, p := range pointers {
		if outer {
			v.MOVQ(saved[i], p)
		}
		v.LEAQ(v.element(p, field(steps[i])), p)
	}
	v.DECQ(count)
	v.JGT(top)
}

// eachPlaneBlock runs body on some planes and a run of their elements at a time, for which at
// must be long enough. The last run is moved back to overlap the one before, and the last plane
// stands in for those that are missing. line returns the address of the block's part of a line.
func eachPlaneBlock(v *Vec, count, run int, body func(planes []Mem, line func(i int) Mem)) {
	lines, at, first, last := v.Pointer("lines"), v.Pointer("at"), v.AllocLocal(8), v.AllocLocal(8)
	start, final := v.Pointer("planes"), v.Int("lanes")
	v.DECQ(final)
	v.IMULQ(v.Stride("step"), final)
	v.ADDQ(start, final)
	v.MOVQ(start, first)
	v.MOVQ(final, last)

	outer, inner := v.NewLabel("planes"), v.NewLabel("run")
	v.Mark(outer)
	next, step, i, planes := v.Copy(first), v.Stride("step"), v.GP64(), make([]Mem, count)
	for l := range planes {
		plane := v.Copy(next)
		v.CMPQ(next, last)
		v.CMOVQHI(last, plane)
		v.ADDQ(step, next)
		planes[l] = v.element(plane, i)
	}
	v.MOVQ(next, first)
	stop := v.Len("at")
	v.SUBQ(Imm(run), stop)
	v.MOVQ(Imm(-run), i)
	v.Mark(inner)
	v.ADDQ(Imm(run), i)
	v.CMPQ(i, stop)
	v.CMOVQGT(stop, i)
	body(planes, func(j int) Mem { return v.element(lines, v.Copy(Mem{Base: at, Index: i, Scale: 8, Disp: 8 * j})) })
	v.CMPQ(i, stop)
	v.JLT(inner)
	v.ADDQ(Imm(count*v.Size), lines)
	v.CMPQ(v.Copy(first), last)
	v.JLS(outer)
}

// loadHalves returns a register with half a vector from each of two places.
func (v *Vec) loadHalves(low, high Mem) Reg {
	r := v.Reg()
	v.VBROADCASTF128(low, r)
	v.VINSERTF128(U8(1), high, r, r)
	return r
}

// eachWideBlock is eachPlaneBlock for AVX-512, where a block is all the planes and as many whole lines. plane returns
// the address of the next.
func eachWideBlock(v *Vec, body func(plane func() Mem, line func(i int) Mem)) {
	lines, at, planes, step := v.Pointer("lines"), v.Pointer("at"), v.Pointer("planes"), v.Stride("step")
	stop, i, loop := v.Len("at"), v.Copy(Imm(-v.Lanes)), v.NewLabel("run")
	v.SUBQ(Imm(v.Lanes), stop)
	v.SUBQ(step, planes)
	v.Mark(loop)
	v.ADDQ(Imm(v.Lanes), i)
	v.CMPQ(i, stop)
	v.CMOVQGT(stop, i)
	next := v.Address(v.element(planes, i))
	body(func() Mem {
		v.ADDQ(step, next)
		return Mem{Base: next}
	}, func(j int) Mem { return v.element(lines, v.Copy(Mem{Base: at, Index: i, Scale: 8, Disp: 8 * j})) })
	v.CMPQ(i, stop)
	v.JLT(loop)
}

func gatherLines(v *Vec) {
	if v.Wide() {
		eachWideBlock(v, func(plane func() Mem, line func(int) Mem) {
			for i, x := range v.transposeWide(Regs(v.Lanes, func() Reg { return v.Load(plane()) })) {
				v.Store(line(i), x)
			}
		})
		return
	}
	half := v.Lanes / 2
	eachPlaneBlock(v, v.Lanes, half, func(planes []Mem, line func(int) Mem) {
		rows := make([]Reg, half)
		for l := range rows {
			rows[l] = v.loadHalves(planes[l], planes[half+l])
		}
		for i, x := range v.transposeHalves(rows) {
			v.Store(line(i), x)
		}
	})
}

func scatterLines(v *Vec) {
	if v.Wide() {
		eachWideBlock(v, func(plane func() Mem, line func(int) Mem) {
			rows := make([]Reg, v.Lanes)
			for i := range rows {
				rows[i] = v.Load(line(i))
			}
			for _, x := range v.transposeWide(rows) {
				v.Store(plane(), x)
			}
		})
		return
	}
	half := v.Lanes / 2
	eachPlaneBlock(v, half, v.Lanes, func(planes []Mem, line func(int) Mem) {
		rows := make([]Reg, half)
		for i := range rows {
			rows[i] = v.loadHalves(line(i), line(half+i))
		}
		for l, x := range slices.Backward(v.transposeHalves(rows)) { // a plane after its stand-ins
			v.Store(planes[l], x)
		}
	})
}
