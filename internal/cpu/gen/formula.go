package main

import (
	"maps"

	"github.com/nn/nn/internal/formula"
)

// bindings says where the values of some parts of a formula are.
type bindings map[*formula.Expr]Op

// evaluate emits a result of ForKernel. known has at least the variables that it reads.
func (v *Vec) evaluate(e *formula.Expr, known bindings) Reg {
	return v.inRegister(formula.Evaluator(func(e *formula.Expr, value func(*formula.Expr) Op) Op {
		switch {
		case known[e] != nil:
			return known[e]
		case e.Op == formula.Variable:
			panic("a formula reads " + e.Name + ", which its kernel does not have")
		case e.IsZero():
			return v.Zero()
		case e.Op == formula.Constant:
			return v.Const(e.Value)
		case e.Op == formula.Choose:
			return v.choose(e.Args[0], e.Args[1], e.Args[2], value)
		}
		return primitives[e.Op].vector(v, func(i int) Op { return value(e.Args[i]) })
	})(e))
}

// choose makes its mask last, so that it holds a register only briefly. A mask alone chooses 0.
func (v *Vec) choose(condition, yes, no *formula.Expr, value func(*formula.Expr) Op) Reg {
	relation := relations[condition.Op]
	if yes.IsZero() {
		relation, yes, no = relation.negated(), no, yes
	}
	mask := func() Reg { return v.Compare(value(condition.Args[0]), relation, value(condition.Args[1])) }
	chosen := value(yes)
	if no.IsZero() {
		return v.And(mask(), chosen)
	}
	other := value(no)
	return v.Select(mask(), chosen, other)
}

// prepare emits what a loop over e needs only once, and returns the function that emits the rest.
func (v *Vec) prepare(e *formula.Expr) func(variables bindings) Reg {
	const spareRegisters = 5
	e = e.ForKernel()
	fixed := bindings{}
	for _, constant := range []*formula.Expr{formula.P, formula.Q} {
		if e.Reads(constant) {
			fixed[constant] = v.Scalar(constant.Name)
		}
	}
	if !e.Costly { // a costly formula has no registers to spare, and its loads are hidden
		for _, part := range invariants(e) {
			if len(fixed) < spareRegisters {
				fixed[part] = v.evaluate(part, fixed)
			}
		}
	}
	return func(variables bindings) Reg {
		maps.Copy(variables, fixed)
		return v.evaluate(e, variables)
	}
}

// invariants lists the values in e that are the same for every element.
func invariants(e *formula.Expr) (parts []*formula.Expr) {
	formula.Evaluator(func(e *formula.Expr, isFixed func(*formula.Expr) bool) bool {
		_, isMask := relations[e.Op]
		fixed := !isMask && (e.Op != formula.Variable || e == formula.P || e == formula.Q)
		for _, arg := range e.Args {
			fixed = isFixed(arg) && fixed
		}
		if fixed && e.Op != formula.Variable {
			parts = append(parts, e)
		}
		return fixed
	})(e)
	return parts
}

// ReLU and Sigmoid are rows of the table, for the kernels that have them built in.
func (v *Vec) ReLU(x Op) Reg    { return v.row("ReLU", x) }
func (v *Vec) Sigmoid(x Op) Reg { return v.row("Sigmoid", x) }

func (v *Vec) row(name string, x Op) Reg {
	return v.evaluate(formula.Functions[formula.Index(name)].Value.ForKernel(), bindings{formula.X: x})
}
