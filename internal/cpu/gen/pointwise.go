package main

import "math"

func init() {
	family("pointwise", "kernels", func(f *File) {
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
