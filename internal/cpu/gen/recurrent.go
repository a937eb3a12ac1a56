package main

import "strings"

// These are the values of kernel.Cell.
const (
	tanhCell = iota
	reluCell
	lstmCell
	gruCell
	cellCount
)

func init() {
	family("recurrent", "gates", func(f *File) {
		f.WideKernel("forward", "(cell, rows, units, stride int, starts *int, table, input, bias *T, "+withRows(forwardArrays), func(v *Vec) {
			k, starts := gateKernel{v}, v.Pointer("starts")
			k.eachRow(forwardArrays, func(cell int) {
				v.MOVQ(v.Address(Mem{Base: v.Pointer("table"), Index: v.Copy(Mem{Base: starts}), Scale: uint8(v.Size)}), v.Arg("input"))
				v.ADDQ(Imm(8), starts)
				k.forward(cell)
			})
		})
		f.WideKernel("backward", "(cell, rows, units, stride int, "+withRows(backwardArrays), func(v *Vec) {
			gateKernel{v}.eachRow(backwardArrays, gateKernel{v}.backward)
		})
	})
}

// These arguments are matrices, each followed by the distance between its rows.
var (
	forwardArrays  = []string{"product", "previous", "h", "c", "gates", "extra"}
	backwardArrays = []string{"gates", "extra", "previous", "dy", "dh", "dc", "dx", "dp"}
)

func withRows(arrays []string) (signature string) {
	for _, name := range arrays {
		signature += name + " *T, " + name + "Row int, "
	}
	return strings.TrimSuffix(signature, ", ") + ")"
}

// eachRow runs body for the cell, and moves the arguments themselves on to the next row.
func (k gateKernel) eachRow(arrays []string, body func(cell int)) {
	k.FlushingDenormals(func() {
		k.Switch(k.Int("cell"), cellCount, func(cell int) {
			k.Repeat(k.Arg("rows"), func() {
				body(cell)
				for _, name := range arrays {
					k.ADDQ(k.Stride(name+"Row"), k.Arg(name))
				}
			})
		})
	})
}

// gateKernel emits one step of one sequence. It makes several short passes over the row, which
// stays in the first cache, since one pass would have too long a chain to overlap with the next.
type gateKernel struct{ *Vec }

// gate returns the address of one gate's block in an argument.
func (k gateKernel) gate(name string, gate int) GP {
	p := k.Pointer(name)
	if gate > 0 {
		offset := k.Stride("stride")
		k.IMUL3Q(Imm(gate), offset, offset)
		k.ADDQ(offset, p)
	}
	return p
}

// activate sets a gate to fn(input + bias + product), and the named arguments as well.
func (k gateKernel) activate(gate int, fn func(Op) Reg, also ...string) {
	input, bias, product, outputs := k.gate("input", gate), k.gate("bias", gate), k.gate("product", gate), []GP{k.gate("gates", gate)}
	for _, name := range also {
		outputs = append(outputs, k.Pointer(name))
	}
	k.Loop(k.Arg("units"), 3, func(at Cursor) {
		value := fn(k.Add(k.Add(at.Load(input), at.Load(bias)), at.Load(product)))
		for _, out := range outputs {
			at.Store(out, value)
		}
	})
}

func (k gateKernel) forward(cell int) {
	switch cell {
	case tanhCell:
		k.activate(0, k.Tanh, "h")
	case reluCell:
		k.activate(0, k.ReLU, "h")
	case lstmCell:
		for gate, fn := range []func(Op) Reg{k.Sigmoid, k.Sigmoid, k.Tanh, k.Sigmoid} {
			k.activate(gate, fn)
		}
		i, f, g, o := k.gate("gates", 0), k.gate("gates", 1), k.gate("gates", 2), k.gate("gates", 3)
		h, c, extra := k.Pointer("h"), k.Pointer("c"), k.Pointer("extra")
		k.Loop(k.Arg("units"), 3, func(at Cursor) {
			before := at.Load(c)
			at.Store(extra, before)
			after := k.MulAdd(at.Load(f), before, k.Mul(at.Load(i), at.Load(g)))
			at.Store(c, after)
			at.Store(h, k.Mul(k.Tanh(after), at.Load(o)))
		})
	case gruCell:
		k.activate(0, k.Sigmoid)
		k.activate(1, k.Sigmoid)
		reset, z, n := k.gate("gates", 0), k.gate("gates", 1), k.gate("gates", 2)
		input, bias, product := k.gate("input", 2), k.gate("bias", 2), k.gate("product", 2)
		previous, h, extra := k.Pointer("previous"), k.Pointer("h"), k.Pointer("extra")
		k.Loop(k.Arg("units"), 3, func(at Cursor) {
			p := at.Load(product)
			at.Store(extra, p)
			candidate := k.Tanh(k.MulAdd(at.Load(reset), p, k.Add(at.Load(input), at.Load(bias))))
			at.Store(n, candidate)
			at.Store(h, k.MulAdd(at.Load(z), k.Sub(at.Load(previous), candidate), candidate))
		})
	}
}

// blocksOf returns the address of each gate's block in an argument. It keeps
// them on the stack, as there are too few registers.
func (k gateKernel) blocksOf(name string, gates int) []Mem {
	slots := make([]Mem, gates)
	for gate := range slots {
		slots[gate] = k.AllocLocal(8)
		k.MOVQ(k.gate(name, gate), slots[gate])
	}
	return slots
}

func (k gateKernel) backward(cell int) {
	count := []int{1, 1, 4, 3}[cell]
	gates, dx, dp := k.blocksOf("gates", count), k.blocksOf("dx", count), k.blocksOf("dp", count)
	extra, dy, dh, dc := k.Pointer("extra"), k.Pointer("dy"), k.Pointer("dh"), k.Pointer("dc")
	tanhSlope := func(y Reg) Reg { return k.NegMulAdd(y, y, k.Const(1)) }
	sigmoidSlope := func(y Reg) Reg { return k.NegMulAdd(y, y, y) }
	if cell == lstmCell {
		// tanh(c) waits in the block of dp that is written last.
		i, f, g, squashed := k.Copy(gates[0]), k.Copy(gates[1]), k.Copy(gates[2]), k.Copy(dp[3])
		k.Loop(k.Arg("units"), 3, func(at Cursor) {
			at.Store(squashed, k.Tanh(k.MulAdd(at.Load(f), at.Load(extra), k.Mul(at.Load(i), at.Load(g)))))
		})
	}
	k.Loop(k.Arg("units"), 1, func(at Cursor) {
		gate := func(i int) Reg { return at.Load(k.Copy(gates[i])) }
		both := func(i int, grad Reg) {
			at.Store(k.Copy(dx[i]), grad)
			at.Store(k.Copy(dp[i]), grad)
		}
		total, carried := k.Add(at.Load(dh), at.Load(dy)), k.Zero()
		switch cell {
		case tanhCell:
			both(0, k.Mul(total, tanhSlope(gate(0))))
		case reluCell:
			both(0, k.And(total, k.Compare(gate(0), NotLessOrEqual, k.Zero())))
		case lstmCell:
			i, f, g, o, squashed := gate(0), gate(1), gate(2), gate(3), at.Load(k.Copy(dp[3]))
			cellGrad := k.MulAdd(k.Mul(total, o), tanhSlope(squashed), at.Load(dc))
			both(0, k.Mul(k.Mul(cellGrad, g), sigmoidSlope(i)))
			both(1, k.Mul(k.Mul(cellGrad, at.Load(extra)), sigmoidSlope(f)))
			both(2, k.Mul(k.Mul(cellGrad, i), tanhSlope(g)))
			both(3, k.Mul(k.Mul(total, squashed), sigmoidSlope(o)))
			at.Store(dc, k.Mul(cellGrad, f))
		case gruCell:
			reset, z, n := gate(0), gate(1), gate(2)
			dn := k.Mul(k.NegMulAdd(total, z, total), tanhSlope(n))
			both(0, k.Mul(k.Mul(dn, at.Load(extra)), sigmoidSlope(reset)))
			both(1, k.Mul(k.Mul(total, k.Sub(at.Load(k.Pointer("previous")), n)), sigmoidSlope(z)))
			at.Store(k.Copy(dx[2]), dn)
			at.Store(k.Copy(dp[2]), k.Mul(dn, reset))
			carried = k.Mul(total, z)
		}
		at.Store(dh, carried)
	})
}
