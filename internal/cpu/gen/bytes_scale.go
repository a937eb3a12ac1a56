package main

import "math"

func init() {
	byteFamily("eightbit", "scale",
		byteKernel{name: "extent", signature: "(bounds *float32, x []float32)", body: extentOfFloats},
		byteKernel{name: "round", signature: "(y *uint8, x []float32, gain, shift float32)", body: roundToBytes},
		byteKernel{name: "finish", body: finishSums, signature: "(y, from, residual *byte, yStride, fromStride, residualStride, " +
			"count, n int, ranges, totals *int32, scale, bias, settings *float32, variant int)"},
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

// rescale returns the function that multiplies by a gain, adds a shift and limits, in place.
func (v Bytes) rescale(gain, shift, low, high Reg) func(x Reg) Reg {
	return func(x Reg) Reg {
		v.Packed("VFMADD213", shift, gain, x)
		return v.Min(high, v.Max(low, x))
	}
}

// roundToBytes takes whole panels.
func roundToBytes(v Bytes) {
	y, x := v.Pointer("y"), v.Pointer("x")
	rescale := v.rescale(v.Scalar("gain"), v.Scalar("shift"), v.Zero(), v.Load(v.Const(math.MaxUint8)))
	v.Consume(v.Len("x"), panelColumns, func() {
		var values []Reg
		for j := range v.panelVectors() {
			values = append(values, rescale(v.Load(Mem{Base: x, Disp: j * v.Vec.Bytes})))
		}
		v.StoreBytes(Mem{Base: y}, values)
		v.ADDQ(Imm(4*panelColumns), x)
		v.ADDQ(Imm(panelColumns), y)
	})
}

// What finishSums starts from. Its variant is twice this, plus 1 if it writes bytes.
const (
	fromSums = iota
	fromSumsAndFloats
	fromSumsAndBytes
	fromFloats
	sources
)

// finishSums is the epilogue of count rows of n columns, which are whole panels. Strides are in bytes.
// Each row has a scale and its negated zero in ranges. settings is the residual's gain, and then those of rescale.
func finishSums(v Bytes) {
	v.Switch(v.Int("variant"), 2*sources, func(variant int) {
		source, toBytes := variant/2, variant%2 == 1
		settings := v.Pointer("settings")
		setting := func(i int) Reg { return v.Broadcast(Mem{Base: settings, Disp: 4 * i}) }
		residualGain, rescale := setting(0), v.rescale(setting(1), setting(2), setting(3), setting(4))
		y, from, residual, ranges := v.Pointer("y"), v.Pointer("from"), v.Pointer("residual"), v.Pointer("ranges")
		totals, scale, bias, n := v.Pointer("totals"), v.Pointer("scale"), v.Pointer("bias"), v.Int("n")
		v.Repeat(v.Arg("count"), func() {
			rowScale, minusZero := v.Broadcast(Mem{Base: ranges}), v.Broadcast(Mem{Base: ranges, Disp: 4})
			column, loop := v.Copy(Imm(0)), v.NewLabel("columns")
			v.Mark(loop)
			var values []Reg
			for j := range v.panelVectors() {
				at := func(base GP, size int) Mem {
					return Mem{Base: base, Index: column, Scale: uint8(size), Disp: j * v.Lanes * size}
				}
				if source == fromFloats {
					values = append(values, rescale(v.Load(at(from, 4))))
					continue
				}
				sum := v.Do("VPADDD", at(from, 4), v.Do("VPMULLD", at(totals, 4), minusZero))
				value := v.Mul(v.Do("VCVTDQ2PS", sum), at(scale, 4))
				v.Packed("VFMADD213", at(bias, 4), rowScale, value)
				switch source {
				case fromSumsAndFloats:
					v.AddProduct(value, residualGain, at(residual, 4))
				case fromSumsAndBytes:
					v.AddProduct(value, residualGain, v.Do("VCVTDQ2PS", v.Do("VPMOVZXBD", at(residual, 1))))
				}
				values = append(values, rescale(value))
			}
			if toBytes {
				v.StoreBytes(Mem{Base: y, Index: column, Scale: 1}, values)
			} else {
				for j, value := range values {
					v.Store(Mem{Base: y, Index: column, Scale: 4, Disp: j * v.Vec.Bytes}, value)
				}
			}
			v.ADDQ(Imm(panelColumns), column)
			v.CMPQ(column, n)
			v.JLT(loop)
			v.ADDQ(v.Arg("yStride"), y)
			v.ADDQ(v.Arg("fromStride"), from)
			v.ADDQ(v.Arg("residualStride"), residual)
			v.ADDQ(Imm(8), ranges)
		})
	})
}
