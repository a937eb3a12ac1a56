package main

import "github.com/nn/nn/internal/cpu/eightbit/epilogue"

func init() {
	byteFamily("eightbit", "scale",
		byteKernel{name: "extent", signature: "(bounds *float32, x []float32)", body: extentOfFloats},
		byteKernel{name: "round", signature: "(y *uint8, x []float32, gain, shift float32)", body: roundToBytes},
		byteKernel{name: "divide", signature: "(y *uint8, x []float32, scale, zero float32)", body: divideToBytes},
		byteKernel{name: "finish", body: finishSums, signature: "(y, from, residual *byte, yStride, fromStride, residualStride, " +
			"count, n int, ranges, totals *int32, scale, bias, gain, shift, settings *float32, variant int)"},
	)
}

// extentOfFloats writes the least and the largest of x and 0. The largest is NaN unless all are finite.
func extentOfFloats(v Bytes) {
	const unroll = 4
	x, zero := v.Pointer("x"), v.Zero()
	lows, highs, poison := Regs(unroll, v.Zero), Regs(unroll, v.Zero), Regs(2, v.Zero)
	v.Blocks(v.Len("x"), unroll, func(cursors []Cursor) {
		for i, at := range cursors {
			value := at.Load(x)
			v.Packed("VMIN", value, lows[i], lows[i])
			v.Packed("VMAX", value, highs[i], highs[i])
			v.Packed("VOR", v.Mul(value, zero), poison[i%2], poison[i%2])
		}
	})
	bounds := v.Pointer("bounds")
	v.Single("VMOV", v.Reduce(v.Min, lows...).AsX(), Mem{Base: bounds})
	v.Single("VMOV", v.Add(v.Reduce(v.Max, highs...), v.Reduce(v.Or, poison...)).AsX(), Mem{Base: bounds, Disp: 4})
}

func roundToBytes(v Bytes) {
	gain, shift := v.Scalar("gain"), v.Scalar("shift")
	v.mapToBytes(func(x Reg) Reg {
		v.Packed("VFMADD213", shift, gain, x)
		return x
	})
}

// divideToBytes rounds x/scale, which must fit an int32, and then adds zero.
func divideToBytes(v Bytes) {
	scale, zero := v.Scalar("scale"), v.Scalar("zero")
	v.mapToBytes(func(x Reg) Reg { return v.Add(v.Do("VCVTDQ2PS", v.Do("VCVTPS2DQ", v.Div(x, scale))), zero) })
}

// mapToBytes takes whole panels.
func (v Bytes) mapToBytes(f func(x Reg) Reg) {
	y, x, left := v.Pointer("y"), v.Pointer("x"), v.Len("x")
	each := func(columns int) {
		v.Consume(left, columns, func() {
			values := make([]Reg, columns/v.Lanes)
			for j := range values {
				values[j] = f(v.Load(Mem{Base: x, Disp: j * v.Bytes}))
			}
			v.StoreBytes(Mem{Base: y}, values)
			v.ADDQ(Imm(4*columns), x)
			v.ADDQ(Imm(columns), y)
		})
	}
	if v.Wide() {
		each(tilePanels * panelColumns)
	}
	each(panelColumns)
}

// geluSeries has, for each form of GELU, a polynomial P with Φ(x) = 1/2 + x·P(x²) up to geluReach, where Φ is taken
// to be 1. They are minimax fits, and put GELU off by 1.3e-4 at most.
var geluSeries = map[int][]float64{
	epilogue.ToGELU:     {0.398371082, -0.065314214, 0.00916167982, -0.000911825421, 6.11553648e-05, -2.57995723e-06, 6.06511876e-08, -5.92513367e-10},
	epilogue.ToGELUTanh: {0.398585599, -0.0659997537, 0.00958232795, -0.00102100676, 7.59125652e-05, -3.67110563e-06, 1.02508961e-07, -1.24428207e-09},
}

const geluReach = 4

func (v Bytes) roughGELU(x Reg, series []float64) Reg {
	x = v.Max(v.Const(-geluReach), x)
	near := v.Min(v.Const(geluReach), x)
	share := v.Polynomial(v.Mul(near, near), series)
	v.Packed("VFMADD213", v.Const(0.5), near, share)
	return v.Mul(x, share)
}

// finisher is one variant of finishSums.
type finisher struct {
	Bytes
	source, target          int
	y, from, residual       GP
	residualGain, low, high Reg
	rowScale, minusZero     Reg
}

// channelNumbers is those of the channels of one vector.
type channelNumbers struct{ total, scale, bias, gain, shift Op }

// finishSums is the epilogue of count rows of n columns. Without AVX-512 it reads and writes whole panels.
// Strides are in bytes. Each row has a scale and its negated zero in ranges. settings is the residual's gain and two limits.
func finishSums(v Bytes) {
	v.Switch(v.Int("variant"), epilogue.Sources*epilogue.Targets, func(variant int) {
		if variant%epilogue.Targets >= epilogue.ToGELU && variant/epilogue.Targets != epilogue.FromSums {
			return
		}
		settings := v.Pointer("settings")
		setting := func(i int) Reg { return v.Broadcast(Mem{Base: settings, Disp: 4 * i}) }
		e := &finisher{Bytes: v, source: variant / epilogue.Targets, target: variant % epilogue.Targets,
			residualGain: setting(0), low: setting(1), high: setting(2)}
		if !v.Wide() {
			e.panelByPanel()
			return
		}
		last := v.Int("n")
		v.DECQ(last)
		v.SHRQ(U8(4), last)
		v.Switch(last, tilePanels, func(last int) { e.rowByRow(last + 1) })
	})
}

// numbers returns the function that finds a vector's, given how to address an array.
func (e *finisher) numbers() func(at func(GP) Op) channelNumbers {
	total, scale, bias, gain, shift := e.Pointer("totals"), e.Pointer("scale"), e.Pointer("bias"), e.Pointer("gain"), e.Pointer("shift")
	return func(at func(GP) Op) channelNumbers {
		return channelNumbers{at(total), at(scale), at(bias), at(gain), at(shift)}
	}
}

func (e *finisher) eachRow(body func()) {
	ranges := e.Pointer("ranges")
	e.y, e.from, e.residual = e.Pointer("y"), e.Pointer("from"), e.Pointer("residual")
	e.Repeat(e.Arg("count"), func() {
		e.rowScale, e.minusZero = e.Broadcast(Mem{Base: ranges}), e.Broadcast(Mem{Base: ranges, Disp: 4})
		body()
		e.ADDQ(e.Arg("yStride"), e.y)
		e.ADDQ(e.Arg("fromStride"), e.from)
		e.ADDQ(e.Arg("residualStride"), e.residual)
		e.ADDQ(Imm(8), ranges)
	})
}

// value computes one vector. at addresses it in an array whose elements have a size, and mask limits it in the residual.
func (e *finisher) value(c channelNumbers, at func(base GP, size int) Mem, mask Reg) (x Reg) {
	if e.source == epilogue.FromFloats {
		x = e.Load(at(e.from, 4))
	} else {
		x = e.Mul(e.Do("VCVTDQ2PS", e.Do("VPADDD", at(e.from, 4), e.Do("VPMULLD", c.total, e.minusZero))), c.scale)
		e.Packed("VFMADD213", c.bias, e.rowScale, x)
	}
	switch {
	case e.source == epilogue.FromSumsAndFloats:
		e.AddProduct(x, e.residualGain, e.LoadMasked(at(e.residual, 4), mask))
	case e.source == epilogue.FromSumsAndBytes && mask != nil:
		e.AddProduct(x, e.residualGain, e.Do("VCVTDQ2PS", e.Do("VPMOVZXBD_Z", at(e.residual, 1), e.opmask(mask))))
	case e.source == epilogue.FromSumsAndBytes:
		e.AddProduct(x, e.residualGain, e.Do("VCVTDQ2PS", e.Do("VPMOVZXBD", at(e.residual, 1))))
	}
	switch e.target {
	case epilogue.ToFloats, epilogue.ToBytes:
		x = e.Min(e.high, e.Max(e.low, x))
		e.Packed("VFMADD213", c.shift, e.inRegister(c.gain), x)
	case epilogue.ToGELU, epilogue.ToGELUTanh:
		x = e.roughGELU(x, geluSeries[e.target])
	}
	return x
}

func (e *finisher) panelByPanel() {
	numbers := e.numbers()
	e.eachRow(func() {
		column, loop := e.Copy(Imm(0)), e.NewLabel("columns")
		e.Mark(loop)
		values := make([]Reg, e.panelVectors())
		for j := range values {
			at := func(base GP, size int) Mem {
				return Mem{Base: base, Index: column, Scale: uint8(size), Disp: j * e.Lanes * size}
			}
			values[j] = e.value(numbers(func(base GP) Op { return at(base, 4) }), at, nil)
			if e.target != epilogue.ToBytes {
				e.Store(at(e.y, 4), values[j])
			}
		}
		if e.target == epilogue.ToBytes {
			e.StoreBytes(Mem{Base: e.y, Index: column, Scale: 1}, values)
		}
		e.ADDQ(Imm(panelColumns), column)
		e.CMPQ(column, e.Arg("n"))
		e.JLT(loop)
	})
}

// rowByRow keeps the numbers of all channels in AVX-512's registers.
func (e *finisher) rowByRow(panels int) {
	numbers, channels, masks := e.numbers(), make([]channelNumbers, panels), make([]Reg, panels)
	for j := range channels {
		channels[j] = numbers(func(base GP) Op { return e.Load(Mem{Base: base, Disp: j * e.Vec.Bytes}) })
	}
	n, bits, wholeRow := e.Int("n"), e.Copy(Imm(-1)), e.K()
	e.BZHIQ(n, bits, bits)
	e.KMOVQ(bits, wholeRow)
	e.SUBQ(Imm((panels-1)*panelColumns), n)
	masks[panels-1] = e.TailMask(n)
	e.eachRow(func() {
		values := make([]Reg, panels)
		compute := func(j int) {
			at := func(base GP, size int) Mem { return Mem{Base: base, Disp: j * e.Lanes * size} }
			if values[j] = e.value(channels[j], at, masks[j]); e.target != epilogue.ToBytes {
				e.StoreMasked(at(e.y, 4), masks[j], values[j])
			}
		}
		if e.target >= epilogue.ToGELU {
			e.Interleave(panels, compute)
			return
		}
		for j := range values {
			compute(j)
		}
		if e.target == epilogue.ToBytes {
			e.VMOVDQU8(e.Pack(values), wholeRow, Mem{Base: e.y})
		}
	})
}
