package main

// The kernels of package spatial that work on planes as they lie. Rows are a vector wide at least.
func init() {
	family("spatial", "rows", func(f *File) {
		f.WideKernelIf("width >= 4*LANES", "mixRows", "(dst, src, weights []T, mixes []int, rows, width int)", mixRows)
		f.Kernel("shuffleRows", "(dst, src, lanes []T, shuffles []int, rows, dstWidth, srcWidth int)", shuffleRows)
		f.WideKernelIf("columns >= LANES", "maxOfSquares", "(y, x []T, winners []int32, rows, columns, width int)", maxOfRowSquares)
		const squares = "(small, large []T, rows, columns int, scale T)"
		f.WideKernelIf("columns >= LANES", "sumSquares", squares, sumSquares)
		f.WideKernelIf("columns >= LANES", "fillSquares", squares, fillSquares)
		const global = "(each, planes []T, size int, count T)"
		f.WideKernelIf("size >= LANES", "means", global, planeMeans)
		f.WideKernelIf("size >= LANES", "shares", global, planeShares)
	})
}

// overlapping covers n items, step at a time. Each of the count places that body gets is moved back to end by n.
func overlapping(v *Vec, n Mem, step, count int, body func(first []GP)) {
	next, loop := v.AllocLocal(8), v.NewLabel("span")
	v.MOVQ(Imm(0), next)
	v.Mark(loop)
	last, first := v.Copy(n), make([]GP, count)
	v.SUBQ(Imm(step), last)
	for i := range first {
		first[i] = v.Copy(next)
		v.ADDQ(Imm(step), next)
		v.CMPQ(first[i], last)
		v.CMOVQGT(last, first[i])
	}
	body(first)
	v.CMPQ(v.Copy(next), n)
	v.JLT(loop)
}

// take returns the next integer of a list.
func take(v *Vec, list GP) GP {
	r := v.Copy(Mem{Base: list})
	v.ADDQ(Imm(8), list)
	return r
}

func mixRows(v *Vec) {
	overlapping(v, v.Arg("width"), v.Lanes, 4, func(columns []GP) {
		dst, src, weights, mixes, stride := v.Pointer("dst"), v.Pointer("src"), v.Pointer("weights"), v.Pointer("mixes"), v.Stride("width")
		v.Repeat(v.Arg("rows"), func() {
			sums := Regs(len(columns), v.Zero)
			v.Consume(take(v, mixes), 1, func() {
				row, weight := take(v, mixes), v.Broadcast(Mem{Base: weights})
				v.ADDQ(Imm(v.Size), weights)
				v.IMULQ(stride, row)
				v.ADDQ(src, row)
				for i, sum := range sums {
					v.AddProduct(sum, weight, v.element(row, columns[i]))
				}
			})
			ahead := v.Address(Mem{Base: dst, Index: stride, Scale: 8})
			for i, sum := range sums {
				if i%2 == 0 {
					v.PREFETCHT0(v.element(ahead, columns[i]))
				}
				v.Store(v.element(dst, columns[i]), sum)
			}
			v.ADDQ(stride, dst)
		})
	})
}

// shuffleRows masks the lanes that a term leaves out, since zero times infinity is not zero.
func shuffleRows(v *Vec) {
	const rows = 4
	dstStride, srcStride := v.Stride("dstWidth"), v.Stride("srcWidth")
	dstRows, srcRows, zero := v.Strided(dstStride, rows), v.Strided(srcStride, rows), v.Zero()
	overlapping(v, v.Arg("rows"), rows, 1, func(first []GP) {
		start := func(array string, stride GP) GP {
			p := v.Copy(first[0])
			v.IMULQ(stride, p)
			v.ADDQ(v.Pointer(array), p)
			return p
		}
		dst, src := start("dst", dstStride), start("src", srcStride)
		lanes, shuffles, loop := v.Pointer("lanes"), v.Pointer("shuffles"), v.NewLabel("vector")
		end := v.Address(Mem{Base: shuffles, Index: v.Len("shuffles"), Scale: 8})
		v.Mark(loop)
		to, sums := v.Address(v.element(dst, take(v, shuffles))), Regs(rows, v.Zero)
		v.Consume(take(v, shuffles), 1, func() {
			from, order, weights := v.Address(v.element(src, take(v, shuffles))), v.Load(Mem{Base: lanes}), v.Load(Mem{Base: lanes, Disp: v.Bytes})
			v.ADDQ(Imm(2*v.Bytes), lanes)
			used := v.Compare(weights, NotEqual, zero)
			for i, sum := range sums {
				x := v.Reg()
				v.VPERMPS(srcRows.Row(from, i), order, x)
				v.AddProduct(sum, v.And(x, used), weights)
			}
		})
		for i, sum := range sums {
			v.Store(dstRows.Row(to, i), sum)
		}
		v.CMPQ(shuffles, end)
		v.JCS(loop)
	})
}

// maxOfRowSquares keeps places as 32-bit integers; a lane of float64 holds its place twice.
func maxOfRowSquares(v *Vec) {
	addWords := func(a Reg, b Op) Reg {
		r := v.Reg()
		v.VPADDD(b, a, r)
		return r
	}
	corners := make([]uint64, v.Lanes)
	for i := range corners {
		corners[i] = uint64(2*i) * (1<<32 + 1)
	}
	across, down, slot := v.Load(v.Bits(1<<32+1)), v.Reg(), v.AllocLocal(8)
	v.VPBROADCASTD(v.Arg("width"), down)
	inPlaces, xRow, columns := [4]Reg{v.Zero(), across, down, addWords(down, across)}, v.Stride("width"), v.Int("columns")
	overlapping(v, v.Arg("columns"), v.Lanes, 1, func(first []GP) {
		at, twice, corner := first[0], v.Address(Mem{Base: first[0], Index: first[0], Scale: 1}), v.Reg()
		y, x, winners, wanted := v.Pointer("y"), v.Address(v.element(v.Pointer("x"), twice)), v.Pointer("winners"), v.Len("winners")
		v.MOVQ(twice, slot)
		v.VPBROADCASTD(slot, corner)
		v.VPADDD(v.Table(corners...), corner, corner)
		v.Repeat(v.Arg("rows"), func() {
			ofRow := func(row int) contender {
				low, high := v.Load(Mem{Base: x}), v.Load(Mem{Base: x, Disp: v.Bytes})
				v.ADDQ(xRow, x)
				return v.larger(contender{v.everyOther(low, high, 0), inPlaces[2*row]}, contender{v.everyOther(low, high, 1), inPlaces[2*row+1]})
			}
			best := v.larger(ofRow(0), ofRow(1))
			v.Store(v.element(y, at), v.undeal(best.value))
			v.TESTQ(wanted, wanted)
			v.Unless(v.JEQ, func() {
				places, to := addWords(v.undeal(best.place), corner), Mem{Base: winners, Index: at, Scale: 4}
				if v.Size == 4 {
					v.Store(to, places)
				} else {
					v.VMOVUPS(v.lowerHalf(v.undeal(v.evenWords(places))), to)
				}
				v.VPADDD(addWords(down, down), corner, corner)
			})
			v.ADDQ(columns, at)
		})
	})
}

// eachOfSquares runs body on each vector of small [rows, columns], with the two rows of large that it stands for.
func eachOfSquares(v *Vec, body func(small, upper, lower Mem)) {
	small, large, stride := v.Pointer("small"), v.Pointer("large"), v.Stride("columns")
	last := v.Address(Mem{Base: stride, Disp: -v.Bytes})
	v.Repeat(v.Arg("rows"), func() {
		at, lower, loop := v.Copy(Imm(-v.Bytes)), v.Address(Mem{Base: large, Index: stride, Scale: 2}), v.NewLabel("vector")
		v.Mark(loop)
		v.ADDQ(Imm(v.Bytes), at)
		v.CMPQ(at, last)
		v.CMOVQGT(last, at)
		v.PREFETCHT0(Mem{Base: large, Index: at, Scale: 2, Disp: 2048})
		v.PREFETCHT0(Mem{Base: lower, Index: at, Scale: 2, Disp: 2048})
		body(Mem{Base: small, Index: at, Scale: 1}, Mem{Base: large, Index: at, Scale: 2}, Mem{Base: lower, Index: at, Scale: 2})
		v.CMPQ(at, last)
		v.JLT(loop)
		v.ADDQ(stride, small)
		v.LEAQ(Mem{Base: large, Index: stride, Scale: 4}, large)
	})
}

func sumSquares(v *Vec) {
	scale := v.Scalar("scale")
	eachOfSquares(v, func(small, upper, lower Mem) {
		column := func(disp int) Reg { return v.MulAdd(scale, upper.Offset(disp), v.Mul(scale, lower.Offset(disp))) }
		low, high := column(0), column(v.Bytes)
		v.Store(small, v.undeal(v.Add(v.everyOther(low, high, 0), v.everyOther(low, high, 1))))
	})
}

func fillSquares(v *Vec) {
	scale := v.Scalar("scale")
	eachOfSquares(v, func(small, upper, lower Mem) {
		x := v.deal(v.Mul(scale, small))
		low, high := v.apply("VUNPCKL", x, x), v.apply("VUNPCKH", x, x)
		for _, row := range []Mem{upper, lower} {
			v.Store(row, low)
			v.Store(row.Offset(v.Bytes), high)
		}
	})
}

func (v *Vec) lowerHalf(x Reg) Op {
	if v.Wide() {
		return x.AsY()
	}
	return x.AsX()
}

func (v *Vec) evenWords(x Reg) Reg {
	r := v.Reg()
	v.VSHUFPS(U8(0x88), x, x, r)
	return r
}

// eachPlane runs body with the address of each plane and of its element of each.
func eachPlane(v *Vec, body func(each Mem, plane GP, count Reg)) {
	each, plane, count, stride := v.Pointer("each"), v.Pointer("planes"), v.Scalar("count"), v.Stride("size")
	v.Repeat(v.Len("each"), func() {
		body(Mem{Base: each}, plane, count)
		v.ADDQ(Imm(v.Size), each)
		v.ADDQ(stride, plane)
	})
}

func planeMeans(v *Vec) {
	eachPlane(v, func(mean Mem, plane GP, count Reg) {
		sums := Regs(2, v.Zero)
		v.Loop(v.Arg("size"), len(sums), func(at Cursor) { v.AddTo(sums[at.Slot], at.Load(plane)) })
		storeLane(v, mean, v.Div(v.Reduce(v.Add, sums...), count))
	})
}

func planeShares(v *Vec) {
	eachPlane(v, func(total Mem, plane GP, count Reg) {
		share, at := v.Div(v.Broadcast(total), count), v.Int("size")
		v.Consume(at, v.Lanes, func() { v.Store(v.element(plane, at), share) })
		v.Store(Mem{Base: plane}, share)
	})
}
