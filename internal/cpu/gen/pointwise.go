package main

import "math"

func init() {
	family("pointwise", "kernels", func(f *File) {
		f.WideKernel("apply", "(fn int, y, x []T, p, q T)", func(v *Vec) {
			y, x, functions := v.Pointer("y"), v.Pointer("x"), functions(v, v.Scalar("p"), v.Scalar("q"))
			forFunction(v, len(functions), v.Len("y"), func(fn int, at Cursor) { at.Store(y, functions[fn](at.Load(x))) })
		})
		f.WideKernel("applyGrad", "(fn int, dx, dy, x []T, p, q T)", func(v *Vec) {
			dx, dy, x, gradients := v.Pointer("dx"), v.Pointer("dy"), v.Pointer("x"), gradients(v, v.Scalar("p"), v.Scalar("q"))
			forFunction(v, len(gradients), v.Len("dx"), func(fn int, at Cursor) { at.Store(dx, gradients[fn](at.Load(dy), at.Load(x))) })
		})
		f.WideKernel("compare", "(relation int, dst, a, b []T)", func(v *Vec) {
			dst, a, b := v.Pointer("dst"), v.Pointer("a"), v.Pointer("b")
			relations := []Relation{Equal, NotEqual, Less, LessOrEqual}
			v.Switch(v.Int("relation"), len(relations), func(r int) {
				v.Loop(v.Len("dst"), 2, func(at Cursor) {
					at.Store(dst, v.And(v.Compare(at.Load(a), relations[r], at.Load(b)), v.Const(1)))
				})
			})
		})
		f.WideKernel("where", "(dst, condition, yes, no []T)", func(v *Vec) {
			dst, condition, yes, no := v.Pointer("dst"), v.Pointer("condition"), v.Pointer("yes"), v.Pointer("no")
			v.Loop(v.Len("dst"), 2, func(at Cursor) {
				at.Store(dst, v.Select(v.Compare(at.Load(condition), NotEqual, v.Const(0)), at.Load(yes), at.Load(no)))
			})
		})
		const columns = "(dst, a, b []T, rows, columns, stride, log int)"
		f.WideKernel("softmaxColumns", columns, func(v *Vec) { eachColumnBlock(v, columnBlock.softmax) })
		f.WideKernel("softmaxColumnsGrad", columns, func(v *Vec) { eachColumnBlock(v, columnBlock.softmaxGrad) })
		f.WideKernel("raise", "(best, x []T)", func(v *Vec) {
			best, x := v.Pointer("best"), v.Pointer("x")
			v.Loop(v.Len("best"), 4, func(at Cursor) {
				value := at.Load(x)
				at.Store(best, v.Or(v.Max(value, at.Load(best)), v.Compare(value, Unordered, value)))
			})
		})
	})
}

// forFunction loops over n elements with the function that the argument fn picks.
func forFunction(v *Vec, functions int, n GP, body func(fn int, at Cursor)) {
	const gelu, softplus = 5, 7 // from one to the other they decay to zero
	v.Switch(v.Int("fn"), functions, func(fn int) {
		loop := func() { v.Loop(n, 2, func(at Cursor) { body(fn, at) }) }
		if fn >= gelu && fn <= softplus {
			v.FlushingDenormals(loop)
		} else {
			loop()
		}
	})
}

// functions is in the order of kernel.Function.
func functions(v *Vec, p, q Reg) []func(x Reg) Reg {
	zero := v.Const(0)
	return []func(x Reg) Reg{
		func(x Reg) Reg { return v.magnitude(x) },
		func(x Reg) Reg { return v.Min(q, v.Max(p, x)) },
		func(x Reg) Reg {
			size := v.magnitude(x)
			slope := v.Min(p, size)
			return v.Mul(slope, v.NegMulAdd(slope, v.Const(0.5), size))
		},
		func(x Reg) Reg { return v.Select(v.Compare(x, Greater, zero), x, v.Mul(x, p)) },
		func(x Reg) Reg {
			h := v.halfExpMinusOne(v.Max(v.Const(-40), v.Min(zero, x)))
			return v.Select(v.Compare(x, Greater, zero), x, v.Mul(v.Add(h, h), p))
		},
		func(x Reg) Reg {
			distribution, _ := v.normal(x)
			return v.Mul(x, distribution)
		},
		func(x Reg) Reg { return v.Div(x, v.Add(v.Exp(v.Neg(x)), v.Const(1))) },
		func(x Reg) Reg {
			y := v.Add(v.logOnePlus(v.ExpOfNegative(v.Neg(v.magnitude(x)))), v.ReLU(x))
			return v.Select(v.Compare(x, Greater, p), x, y)
		},
		func(x Reg) Reg { return v.Exp(x) },
		v.logarithm,
		func(x Reg) Reg { return v.Sqrt(x) },
		func(x Reg) Reg { return v.Exp(v.Mul(v.logarithm(x), p)) },
	}
}

func gradients(v *Vec, p, q Reg) []func(dy, x Reg) Reg {
	zero, one := v.Const(0), v.Const(1)
	return []func(dy, x Reg) Reg{
		func(dy, x Reg) Reg {
			return v.Mul(dy, v.Sub(v.And(v.Compare(x, Greater, zero), one), v.And(v.Compare(x, Less, zero), one)))
		},
		func(dy, x Reg) Reg {
			return v.And(dy, v.And(v.Compare(p, LessOrEqual, x), v.Compare(x, LessOrEqual, q)))
		},
		func(dy, x Reg) Reg { return v.Mul(dy, v.Min(p, v.Max(v.Neg(p), x))) },
		func(dy, x Reg) Reg { return v.Select(v.Compare(x, Greater, zero), dy, v.Mul(dy, p)) },
		func(dy, x Reg) Reg {
			below := v.Mul(v.Mul(v.ExpOfNegative(v.Min(zero, x)), p), dy)
			return v.Select(v.Compare(x, Greater, zero), dy, below)
		},
		func(dy, x Reg) Reg {
			slope, bell := v.normal(x)
			v.AddProduct(slope, v.Mul(x, v.Const(1/(math.Sqrt2*math.SqrtPi))), bell)
			return v.Mul(dy, slope)
		},
		func(dy, x Reg) Reg {
			s := v.Sigmoid(x)
			return v.Mul(v.Mul(dy, s), v.MulAdd(x, v.Sub(one, s), one))
		},
		func(dy, x Reg) Reg {
			below := v.Mul(dy, v.Sigmoid(x))
			return v.Select(v.Compare(x, Greater, p), dy, below)
		},
	}
}

// columnBlock is a few vectors of columns of the arguments dst, a and b.
type columnBlock struct {
	*Vec
	at  []Cursor
	log bool
}

func eachColumnBlock(v *Vec, body func(columnBlock)) {
	v.Switch(v.Int("log"), 2, func(log int) {
		v.Blocks(v.Arg("columns"), 2, func(at []Cursor) { body(columnBlock{v, at, log == 1}) })
	})
}

func (c columnBlock) down(body func(at Cursor, dst, a, b GP)) {
	dst, a, b, stride := c.Pointer("dst"), c.Pointer("a"), c.Pointer("b"), c.Stride("stride")
	c.Repeat(c.Arg("rows"), func() {
		c.Interleave(len(c.at), func(i int) { body(c.at[i], dst, a, b) })
		for _, p := range []GP{dst, a, b} {
			c.ADDQ(stride, p)
		}
	})
}

// softmax is that of a. A NaN that the peak misses still reaches the total.
func (c columnBlock) softmax() {
	peaks, totals := Regs(len(c.at), func() Reg { return c.Load(c.Const(math.Inf(-1))) }), Regs(len(c.at), c.Zero)
	c.down(func(at Cursor, _, a, _ GP) { c.Packed("VMAX", at.Load(a), peaks[at.Slot], peaks[at.Slot]) })
	c.down(func(at Cursor, dst, a, _ GP) {
		power := c.ExpOfNegative(c.Sub(at.Load(a), peaks[at.Slot]))
		if c.AddTo(totals[at.Slot], power); !c.log {
			at.Store(dst, power)
		}
	})
	for i, total := range totals {
		if c.log {
			totals[i] = c.logarithm(total)
		} else {
			totals[i] = c.Div(c.Const(1), total)
		}
	}
	c.down(func(at Cursor, dst, a, _ GP) {
		if c.log { // two subtractions, as a large peak would swallow the logarithm
			at.Store(dst, c.Sub(c.Sub(at.Load(a), peaks[at.Slot]), totals[at.Slot]))
		} else {
			at.Store(dst, c.Mul(at.Load(dst), totals[at.Slot]))
		}
	})
}

// softmaxGrad takes a as dy and b as y.
func (c columnBlock) softmaxGrad() {
	totals := Regs(len(c.at), c.Zero)
	c.down(func(at Cursor, _, dy, y GP) {
		if c.log {
			c.AddTo(totals[at.Slot], at.Load(dy))
		} else {
			c.AddProduct(totals[at.Slot], at.Load(dy), at.Load(y))
		}
	})
	c.down(func(at Cursor, dx, dy, y GP) {
		if c.log {
			at.Store(dx, c.NegMulAdd(c.ExpOfNegative(at.Load(y)), totals[at.Slot], at.Load(dy)))
		} else {
			at.Store(dx, c.Mul(c.Sub(at.Load(dy), totals[at.Slot]), at.Load(y)))
		}
	})
}
