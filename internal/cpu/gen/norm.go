package main

// These kernels walk rows of width elements that lie one after another. Package norm has what each computes.
func init() {
	family("norm", "kernels", func(f *File) {
		f.WideKernel("moments", "(pairs, x []T, rows, width int, share T, centred int)", rowMoments)
		f.WideKernel("scaleColumns", "(y, x, weight, bias, pairs []T, rows, width int)", scaleColumns)
		f.WideKernel("rowGradSums", "(sums, dWeight, dBias, dy, x, weight, pairs []T, rows, width int)", rowGradSums)
		f.WideKernel("rowGrads", "(dx, sums, dy, x, weight, pairs []T, rows, width int, share, meanShare T)", rowGrads)
		f.WideKernel("mapRows", "(y, x, other, lines []T, rows, width int, floor T, add int)", mapRows)
		f.WideKernel("gradSums", "(lines, dSum, dy, y, x []T, rows, width, masked int)", gradSums)
		f.WideKernel("columnSums", "(table *T, dSum, dy, y, x []T, rows, width, stride, of int)", columnSums)
		f.WideKernel("mapColumns", "(table *T, y, x, other []T, rows, width, stride int, floor T, add int)", mapColumns)
	})
}

// lineFields is the number of elements in a norm.line.
const lineFields = 4

// eachRow runs body for each row, then moves arrays on by a row and record by its fields.
func eachRow(v *Vec, record GP, fields int, arrays []GP, body func(field func(i int) Mem)) {
	v.Repeat(v.Arg("rows"), func() {
		body(func(i int) Mem { return Mem{Base: record, Disp: i * v.Size} })
		stride := v.Stride("width")
		for _, a := range arrays {
			v.ADDQ(stride, a)
		}
		v.ADDQ(Imm(fields*v.Size), record)
	})
}

func storeLane(v *Vec, m Mem, x Reg) { v.Single("VMOV", x.AsX(), m) }

func rowMoments(v *Vec) {
	x, share := v.Pointer("x"), v.Scalar("share")
	average := func(centre Reg, add func(sum, deviation Reg)) Reg {
		sums := Regs(4, v.Zero)
		v.Loop(v.Arg("width"), len(sums), func(at Cursor) { add(sums[at.Slot], at.Pad(v.Sub(at.Load(x), centre), 0)) })
		return v.Mul(v.Reduce(v.Add, sums...), share)
	}
	eachRow(v, v.Pointer("pairs"), 2, []GP{x}, func(field func(int) Mem) {
		mean := v.Zero()
		v.CMPQ(v.Int("centred"), Imm(0))
		v.Unless(v.JEQ, func() {
			first := v.Broadcast(Mem{Base: x})
			v.Store(mean, v.Add(first, average(first, func(sum, d Reg) { v.AddTo(sum, d) })))
		})
		storeLane(v, field(0), mean)
		storeLane(v, field(1), average(mean, func(sum, d Reg) { v.AddProduct(sum, d, d) }))
	})
}

// standardiser reads a row's moments. It returns the function that standardises its elements, and that function's slope.
func standardiser(v *Vec, field func(int) Mem) (func(x Reg) Reg, Reg) {
	mean, scale := v.Broadcast(field(0)), v.Broadcast(field(1))
	return func(x Reg) Reg { return v.Mul(v.Sub(x, mean), scale) }, scale
}

func scaleColumns(v *Vec) {
	y, x, weight, bias := v.Pointer("y"), v.Pointer("x"), v.Pointer("weight"), v.Pointer("bias")
	eachRow(v, v.Pointer("pairs"), 2, []GP{y, x}, func(field func(int) Mem) {
		standard, _ := standardiser(v, field)
		v.Loop(v.Arg("width"), 2, func(at Cursor) {
			sum := at.Load(bias)
			v.AddProduct(sum, standard(at.Load(x)), at.Load(weight))
			at.Store(y, sum)
		})
	})
}

func rowGradSums(v *Vec) {
	results, dy, x := v.Pointer("sums"), v.Pointer("dy"), v.Pointer("x")
	dWeight, dBias, weight := v.Pointer("dWeight"), v.Pointer("dBias"), v.Pointer("weight")
	eachRow(v, v.Pointer("pairs"), 2, []GP{dy, x}, func(field func(int) Mem) {
		standard, _ := standardiser(v, field)
		sums, dots := Regs(2, v.Zero), Regs(2, v.Zero)
		v.Loop(v.Arg("width"), 2, func(at Cursor) {
			g, w := at.Load(dy), at.Load(weight)
			product := v.Mul(g, at.Pad(standard(at.Load(x)), 0))
			v.AddProduct(sums[at.Slot], g, w)
			v.AddProduct(dots[at.Slot], product, w)
			at.Store(dWeight, v.Add(product, at.Load(dWeight)))
			at.Store(dBias, v.Add(g, at.Load(dBias)))
		})
		storeLane(v, Mem{Base: results}, v.Reduce(v.Add, sums...))
		storeLane(v, Mem{Base: results, Disp: v.Size}, v.Reduce(v.Add, dots...))
		v.ADDQ(Imm(2*v.Size), results)
	})
}

func rowGrads(v *Vec) {
	dx, sums, dy, x, weight := v.Pointer("dx"), v.Pointer("sums"), v.Pointer("dy"), v.Pointer("x"), v.Pointer("weight")
	eachRow(v, v.Pointer("pairs"), 2, []GP{dx, dy, x}, func(field func(int) Mem) {
		standard, scale := standardiser(v, field)
		mean := v.Mul(v.Broadcast(Mem{Base: sums}), v.Scalar("meanShare"))
		slope := v.Mul(v.Broadcast(Mem{Base: sums, Disp: v.Size}), v.Scalar("share"))
		v.Loop(v.Arg("width"), 2, func(at Cursor) {
			fitted := v.MulAdd(standard(at.Load(x)), slope, mean)
			at.Store(dx, v.Mul(v.Sub(v.Mul(at.Load(dy), at.Load(weight)), fitted), scale))
		})
		v.ADDQ(Imm(2*v.Size), sums)
	})
}

// lineOf returns the function that a norm.line describes.
func lineOf(v *Vec, field func(int) Mem) func(x Reg) Reg {
	mean, slope, offset := v.Broadcast(field(0)), v.Broadcast(field(1)), v.Broadcast(field(2))
	return func(x Reg) Reg {
		y := v.Sub(x, mean)
		v.Packed("VFMADD213", offset, slope, y)
		return y
	}
}

func mapRows(v *Vec) {
	y, x, other, lines, floor := v.Pointer("y"), v.Pointer("x"), v.Pointer("other"), v.Pointer("lines"), v.Scalar("floor")
	v.Switch(v.Int("add"), 2, func(add int) {
		eachRow(v, lines, lineFields, []GP{y, x, other}, func(field func(int) Mem) {
			line, gain := lineOf(v, field), v.Broadcast(field(3))
			v.Loop(v.Arg("width"), 4, func(at Cursor) {
				sum := line(at.Load(x))
				if add == 1 {
					v.AddProduct(sum, gain, at.Load(other))
				}
				at.Store(y, v.Max(floor, sum))
			})
		})
	})
}

func gradSums(v *Vec) {
	lines, dSum, dy, y, x := v.Pointer("lines"), v.Pointer("dSum"), v.Pointer("dy"), v.Pointer("y"), v.Pointer("x")
	v.Switch(v.Int("masked"), 2, func(masked int) {
		eachRow(v, lines, lineFields, []GP{dSum, dy, y, x}, func(field func(int) Mem) {
			mean, sums, dots := v.Broadcast(field(0)), Regs(2, v.Zero), Regs(2, v.Zero)
			v.Loop(v.Arg("width"), 2, func(at Cursor) {
				g, deviation := at.Load(dy), v.Sub(at.Load(x), mean)
				if masked == 1 {
					g = v.And(g, v.Compare(at.Load(y), NotLessOrEqual, v.Const(0)))
					at.Store(dSum, g)
				}
				v.AddTo(sums[at.Slot], g)
				v.AddProduct(dots[at.Slot], g, deviation)
			})
			storeLane(v, field(1), v.Reduce(v.Add, dots...))
			storeLane(v, field(2), v.Reduce(v.Add, sums...))
		})
	})
}

// stripColumns is the length of each field of a norm.table.
const stripColumns = 512

// eachOfStrip runs body on each vector of each row. The table has room past the last column.
func eachOfStrip(v *Vec, arrays []GP, body func(at Cursor, field func(i int) Mem)) {
	table := v.Pointer("table")
	stride := v.Stride("stride")
	v.Repeat(v.Arg("rows"), func() {
		v.Loop(v.Arg("width"), 2, func(at Cursor) {
			body(at, func(i int) Mem { return at.At(table).Offset(i * stripColumns * v.Size) })
		})
		for _, a := range arrays {
			v.ADDQ(stride, a)
		}
	})
}

func columnSums(v *Vec) {
	const ofDeviations, ofMaskedGradients = 0, 2
	dSum, dy, y, x := v.Pointer("dSum"), v.Pointer("dy"), v.Pointer("y"), v.Pointer("x")
	v.Switch(v.Int("of"), 3, func(of int) {
		eachOfStrip(v, []GP{x, dy, y, dSum}[:1<<of], func(at Cursor, field func(int) Mem) {
			deviation := v.Sub(at.Load(x), field(0))
			g := deviation
			if of != ofDeviations {
				g = at.Load(dy)
			}
			if of == ofMaskedGradients {
				g = v.And(g, v.Compare(at.Load(y), NotLessOrEqual, v.Const(0)))
				at.Store(dSum, g)
			}
			v.Store(field(1), v.MulAdd(g, deviation, field(1)))
			v.Store(field(2), v.Add(g, field(2)))
		})
	})
}

func mapColumns(v *Vec) {
	y, x, other, floor := v.Pointer("y"), v.Pointer("x"), v.Pointer("other"), v.Scalar("floor")
	v.Switch(v.Int("add"), 2, func(add int) {
		eachOfStrip(v, []GP{y, x, other}[:2+add], func(at Cursor, field func(int) Mem) {
			sum := v.MulAdd(v.Sub(at.Load(x), field(0)), field(1), field(2))
			if add == 1 {
				v.AddProduct(sum, at.Load(other), field(3))
			}
			at.Store(y, v.Max(floor, sum))
		})
	})
}
