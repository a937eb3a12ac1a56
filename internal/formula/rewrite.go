package formula

import (
	"cmp"
	"math"
)

// Evaluator returns the function that gives the value of a formula. It calls step once for each
// part that is asked for, and step asks for the operands that it needs.
func Evaluator[V any](step func(e *Expr, value func(*Expr) V) V) func(*Expr) V {
	known := map[*Expr]V{}
	var value func(*Expr) V
	value = func(e *Expr) V {
		if _, ok := known[e]; !ok {
			known[e] = step(e, value)
		}
		return known[e]
	}
	return value
}

// rewrite replaces each part of e, operands first.
func rewrite(e *Expr, replace func(*Expr) *Expr) *Expr {
	return Evaluator(func(e *Expr, rewritten func(*Expr) *Expr) *Expr {
		if len(e.Args) == 0 {
			return replace(e)
		}
		args := make([]*Expr, len(e.Args))
		for i, arg := range e.Args {
			args[i] = rewritten(arg)
		}
		rebuilt := apply(e.Op, args...)
		rebuilt.Name = e.Name
		return replace(rebuilt)
	})(e)
}

// With returns e with formulas in place of some of its variables.
func (e *Expr) With(values map[*Expr]*Expr) *Expr {
	return rewrite(e, func(part *Expr) *Expr {
		if value, ok := values[part]; ok {
			return value
		}
		return part
	})
}

// arguments pairs the variables of a called row with the operands of the call.
func arguments(call *Expr) map[*Expr]*Expr {
	values := map[*Expr]*Expr{}
	for i, arg := range call.Args {
		values[[]*Expr{X, P, Q}[i]] = arg
	}
	return values
}

// ForKernel returns e without calls, and with equal parts as one.
func (e *Expr) ForKernel() *Expr {
	type identity struct {
		op   Op
		name string
		bits uint64
		args [3]*Expr
	}
	inlined := rewrite(e, func(part *Expr) *Expr {
		if part.Op == Call {
			return Functions[Index(part.Name)].Value.ForKernel().With(arguments(part))
		}
		return part
	})
	first := map[identity]*Expr{}
	return rewrite(inlined, func(part *Expr) *Expr {
		id := identity{op: part.Op, name: part.Name, bits: math.Float64bits(part.Value)}
		copy(id.args[:], part.Args)
		if first[id] == nil {
			first[id] = part
		}
		return first[id]
	})
}

// ForGraph returns e in the terms that have graph ops: operators, relations, Choose and Call.
func (e *Expr) ForGraph() *Expr {
	return rewrite(e, func(part *Expr) *Expr {
		args := part.Args
		switch part.Op {
		case Neg:
			return mul(args[0], -1)
		case MulAdd:
			return add(mul(args[0], args[1]), args[2])
		case NegMulAdd:
			return sub(args[2], mul(args[0], args[1]))
		case AtLeast:
			return choose(less(args[0], args[1]), args[1], args[0])
		case AtMost:
			return choose(greater(args[0], args[1]), args[1], args[0])
		case ExpOfNegative:
			return call("Exp", args[0])
		case Variable, Constant, Call, Choose:
			return part
		}
		if IndexOf(Operators, part.Op) >= 0 || IndexOf(Relations, part.Op) >= 0 {
			return part
		}
		row := IndexOf(Functions, part.Op)
		if row < 0 {
			panic("formula: " + part.Op + " has no row of its own, so a gradient cannot use it")
		}
		return call(Functions[row].Name, args[0])
	})
}

// Derivative returns seed times the derivative of e by a variable, or nil if that is 0.
// The table's gradients are its rules. A branch that is not chosen has no effect, even if it is NaN.
func (e *Expr) Derivative(variable, seed *Expr) *Expr {
	return Evaluator(func(e *Expr, slope func(*Expr) *Expr) *Expr {
		// through applies one of a row's gradients to the slope of its operand.
		through := func(gradient, operand *Expr, values map[*Expr]*Expr) *Expr {
			if slope(operand) == nil {
				return nil
			}
			values[DY], values[Y] = slope(operand), e
			return gradient.With(values)
		}
		switch e.Op {
		case Variable, Constant:
			return map[*Expr]*Expr{variable: seed}[e]
		case Call:
			return through(Functions[Index(e.Name)].Gradient, e.Args[0], arguments(e))
		case Choose:
			yes, no := slope(e.Args[1]), slope(e.Args[2])
			if yes == nil && no == nil {
				return nil
			}
			return choose(e.Args[0], cmp.Or(yes, Number(0)), cmp.Or(no, Number(0)))
		}
		row, values := Operators[IndexOf(Operators, e.Op)], map[*Expr]*Expr{A: e.Args[0], B: e.Args[1]}
		a, b := through(row.Gradient, e.Args[0], values), through(row.GradientB, e.Args[1], values)
		if a == nil || b == nil {
			return cmp.Or(a, b)
		}
		return add(a, b)
	})(e.ForGraph())
}
