package main

import "github.com/nn/nn/internal/formula"

func init() {
	family("vec", "function", func(f *File) {
		mapKernels(f, "", formula.Functions[:formula.CommonFunctions])
		f.WideKernel("where", "(dst, condition, yes, no []T)", func(v *Vec) {
			dst, condition, yes, no := v.Pointer("dst"), v.Pointer("condition"), v.Pointer("yes"), v.Pointer("no")
			v.Loop(v.Len("dst"), 2, func(at Cursor) {
				at.Store(dst, v.Select(v.Compare(at.Load(condition), NotEqual, v.Const(0)), at.Load(yes), at.Load(no)))
			})
		})
		f.WideKernel("compare", "(relation int, dst, a, b []T)", func(v *Vec) {
			dst, a, b := v.Pointer("dst"), v.Pointer("a"), v.Pointer("b")
			v.Switch(v.Int("relation"), len(formula.Relations), func(r int) {
				holds := v.prepare(formula.Relations[r].Value.Indicator())
				v.Loop(v.Len("dst"), 2, func(at Cursor) {
					at.Store(dst, holds(bindings{formula.A: at.Load(a), formula.B: at.Load(b)}))
				})
			})
		})
	})
}

func mapKernels(f *File, suffix string, rows []formula.Row) {
	f.WideKernel("map"+suffix, "(fn int, y, x []T, p, q T)", func(v *Vec) {
		y, x, n := v.Pointer("y"), v.Pointer("x"), v.Len("y")
		forFunction(v, rows, func(row *formula.Row) {
			value := v.prepare(row.Value)
			if row.Positive != nil {
				value = v.bySign(v.prepare(row.Positive), value)
			}
			v.Loop(n, unrolling(row), func(at Cursor) { at.Store(y, value(bindings{formula.X: at.Load(x)})) })
		})
	})
	f.WideKernel("mapGrad"+suffix, "(fn int, dx, dy, at []T, p, q T)", func(v *Vec) {
		dx, dy, point, n := v.Pointer("dx"), v.Pointer("dy"), v.Pointer("at"), v.Len("dx")
		forFunction(v, rows, func(row *formula.Row) {
			if row.Composed {
				return
			}
			gradient := v.prepare(row.Gradient)
			v.Loop(n, unrolling(row), func(at Cursor) {
				at.Store(dx, gradient(bindings{formula.DY: at.Load(dy), row.GradientAt(): at.Load(point)}))
			})
		})
	})
}

// bySign branches, so its loop must not be unrolled.
func (v *Vec) bySign(positive, other func(bindings) Reg) func(bindings) Reg {
	return func(known bindings) Reg {
		result, signs, done := v.Reg(), v.GP64(), v.NewLabel("signed")
		v.Packed("VMOVMSK", known[formula.X], signs.As32())
		v.TESTQ(signs, signs)
		v.Unless(v.JEQ, func() {
			v.Store(result, other(known))
			v.JMP(done)
		})
		v.Store(result, positive(known))
		v.Mark(done)
		return result
	}
}

// unrolling is how many vectors a loop takes at once. Activations need few registers.
func unrolling(row *formula.Row) int {
	switch {
	case row.Activation:
		return 3
	case row.Extra:
		return 1
	}
	return 2
}

// forFunction runs body for the row that the argument fn picks.
func forFunction(v *Vec, rows []formula.Row, body func(row *formula.Row)) {
	v.Switch(v.Int("fn"), len(rows), func(fn int) {
		row := &rows[fn]
		if row.Decays {
			v.FlushingDenormals(func() { body(row) })
		} else {
			body(row)
		}
	})
}
