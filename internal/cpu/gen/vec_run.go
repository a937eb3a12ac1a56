package main

import "github.com/nn/nn/internal/formula"

func init() {
	family("vec", "run", func(f *File) {
		f.WideKernel("run", "(code, operands *int, rows, width int)", runMoves)
	})
}

var stems = map[formula.Op]string{formula.Add: "VADD", formula.Sub: "VSUB", formula.Mul: "VMUL", formula.Div: "VDIV"}

// runMoves is vec.Run. Its accumulator is a strip of vectors, so that one choice of move serves them all.
// The cases are in the order of vec.Move's actions.
func runMoves(v *Vec) {
	const strip = 12
	operands, row := v.Pointer("operands"), v.Copy(Imm(0))
	operators := formula.Operators[:formula.CommonOperators]
	v.Repeat(v.Arg("rows"), func() {
		v.Strips(v.Arg("width"), []int{strip, 4, 1}, func(at []Cursor) {
			values, code := Regs(len(at), v.Zero), v.Pointer("code")
			next, done := v.NewLabel("next"), v.NewLabel("end")
			v.Mark(next)
			action, data := v.Copy(Mem{Base: code}), v.Copy(Mem{Base: code, Disp: 8})
			v.ADDQ(Imm(16), code)
			v.SHLQ(U8(4), data)
			offset := v.Copy(Mem{Base: operands, Index: data, Scale: 1, Disp: 8})
			v.MOVQ(Mem{Base: operands, Index: data, Scale: 1}, data)
			v.IMULQ(row, offset)
			v.ADDQ(offset, data)
			each := func(repeated bool, do func(value Reg, operand Op)) {
				var one Reg
				if repeated {
					one = v.Broadcast(Mem{Base: data})
				}
				for i, c := range at {
					switch {
					case repeated:
						do(values[i], one)
					case c.Mask == nil:
						do(values[i], c.At(data))
					default:
						do(values[i], c.Load(data))
					}
				}
			}
			const end, store, square, load = 0, 1, 2, 3
			v.SwitchThen(next, action, load+2+4*len(operators), func(action int) {
				switch action {
				case end:
					v.JMP(done)
				case store:
					for i, c := range at {
						c.Store(data, values[i])
					}
				case square:
					for _, value := range values {
						v.Packed("VMUL", value, value, value)
					}
				case load, load + 1:
					each(action > load, func(value Reg, operand Op) { v.Packed("VMOVU", operand, value) })
				default:
					variant := action - load - 2
					stem := stems[operators[variant>>2].Value.Op]
					each(variant&1 == 1, func(value Reg, operand Op) {
						if variant&2 == 0 {
							v.Packed(stem, operand, value, value)
						} else {
							v.Packed(stem, value, v.inRegister(operand), value)
						}
					})
				}
			})
			v.Mark(done)
		})
		v.ADDQ(Imm(1), row)
	})
}
