package main

// The kernels of package spatial, whose passes.go gives their meaning.
func init() {
	const geometry = "runs []int, outer, length, inner, step int"
	family("spatial", "passes", func(f *File) {
		f.WideKernelIf("inner >= LANES", "blend", "(short, long, weights []T, "+geometry+")", blendRuns)
		f.WideKernelIf("inner >= LANES", "spread", "(short, long, weights []T, "+geometry+")", spreadRuns)
		f.WideKernelIf("inner >= LANES", "peaks", "(short, long []T, "+geometry+")", peaksOfRuns)
		f.WideKernelIf("inner >= LANES", "largest", "(short, long []T, gap, apart int, "+geometry+")", func(v *Vec) { largestOfRuns(v, false) })
		f.WideKernelIf("inner >= LANES", "largestAgain", "(short, long []T, gap, apart int, "+geometry+")", func(v *Vec) { largestOfRuns(v, true) })
	})
}

// run is one vector of one run, which has at least one tap.
type run struct {
	*Vec
	short, tap Mem // in the two arrays
	mask       Reg
	table      Mem // the run's first position and its count
	step       GP
}

// laterTaps runs body with r.tap at each tap after the first.
func (r run) laterTaps(body func()) {
	left := r.Copy(r.table.Offset(8))
	r.DECQ(left)
	r.Unless(r.JEQ, func() {
		loop := r.NewLabel("tap")
		r.Mark(loop)
		r.ADDQ(r.step, r.tap.Base)
		body()
		r.DECQ(left)
		r.JNE(loop)
	})
}

// weight returns that of the first tap, or with later that of the others.
func (r run) weight(weights GP, later int) Reg {
	return r.Broadcast(Mem{Base: weights, Index: r.table.Index, Scale: uint8(r.Size), Disp: later * r.Size})
}

// eachRun takes one vector of the inner axis at a time, and within it the outer axis and the runs.
func eachRun(v *Vec, body func(r run)) {
	runs, inner, step := v.Pointer("runs"), v.Stride("inner"), v.Int("step")
	v.IMULQ(inner, step)
	entries := place(v.Param("runs").Len())
	v.Blocks(v.Arg("inner"), 1, func(at []Cursor) {
		short, long := v.Address(at[0].At(v.Pointer("short"))), v.Address(at[0].At(v.Pointer("long")))
		v.Repeat(v.Arg("outer"), func() {
			entry, loop := v.Copy(Imm(0)), v.NewLabel("run")
			v.Mark(loop)
			table := Mem{Base: runs, Index: entry, Scale: 8}
			tap := v.Copy(table)
			v.IMULQ(inner, tap)
			v.ADDQ(long, tap)
			body(run{v, Mem{Base: short}, Mem{Base: tap}, at[0].Mask, table, step})
			v.ADDQ(inner, short)
			v.ADDQ(Imm(2), entry)
			v.CMPQ(entry, entries)
			v.JLT(loop)
			skip := v.Int("length")
			v.IMULQ(inner, skip)
			v.ADDQ(skip, long)
		})
	})
}

func blendRuns(v *Vec) {
	weights := v.Pointer("weights")
	eachRun(v, func(r run) {
		sum, later := v.Mul(r.weight(weights, 0), v.LoadMasked(r.tap, r.mask)), r.weight(weights, 1)
		r.laterTaps(func() { v.AddProduct(sum, later, v.LoadMasked(r.tap, r.mask)) })
		v.StoreMasked(r.short, r.mask, sum)
	})
}

func spreadRuns(v *Vec) {
	weights := v.Pointer("weights")
	eachRun(v, func(r run) {
		value, later := v.LoadMasked(r.short, r.mask), r.weight(weights, 1)
		add := func(weight Reg) { v.StoreMasked(r.tap, r.mask, v.MulAdd(weight, value, v.LoadMasked(r.tap, r.mask))) }
		add(r.weight(weights, 0))
		r.laterTaps(func() { add(later) })
	})
}

// beats returns the lanes in which a later value wins: the larger, or the first NaN.
func (r run) beats(value, best Reg) Reg {
	return r.And(r.Compare(value, NotLessOrEqual, best), r.Compare(best, Equal, best))
}

// peaksOfRuns is largestOfRuns without the places.
func peaksOfRuns(v *Vec) {
	eachRun(v, func(r run) {
		best := v.LoadMasked(r.tap, r.mask)
		r.laterTaps(func() {
			value := v.LoadMasked(r.tap, r.mask)
			v.Packed("VBLENDV", r.beats(value, best), value, best, best)
		})
		v.StoreMasked(r.short, r.mask, best)
	})
}

// largestOfRuns keeps places as 32-bit integers; a lane of float64 holds its place twice.
func largestOfRuns(v *Vec, again bool) {
	gap, apart, advance := v.Stride("gap"), v.Reg(), v.Reg()
	v.VPBROADCASTD(v.Arg("apart"), apart)
	v.VPBROADCASTD(v.Arg("step"), advance)
	v.VPMULLD(apart, advance, advance)
	eachRun(v, func(r run) {
		along := v.Reg()
		v.VPBROADCASTD(r.table, along)
		v.VPMULLD(apart, along, along)
		place := func() Reg {
			if !again {
				return along
			}
			sum := v.LoadMasked(r.tap.Idx(gap, 1), r.mask)
			v.VPADDD(along, sum, sum)
			return sum
		}
		best, winner := v.LoadMasked(r.tap, r.mask), v.Load(place())
		r.laterTaps(func() {
			v.VPADDD(advance, along, along)
			value := v.LoadMasked(r.tap, r.mask)
			beats := r.beats(value, best)
			v.Packed("VBLENDV", beats, value, best, best)
			v.Packed("VBLENDV", beats, place(), winner, winner)
		})
		v.StoreMasked(r.short, r.mask, best)
		v.StoreMasked(r.short.Idx(gap, 1), r.mask, winner)
	})
}
