package ops

import (
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

// variables gives the node of each variable of a gradient's formula. It has formula.DY.
type variables map[*formula.Expr]*Node

// compose adds a formula to the graph, an op for each of its parts.
func (v variables) compose(e *formula.Expr) *Node {
	return formula.Evaluator(func(e *formula.Expr, node func(*formula.Expr) *Node) *Node {
		switch e.Op {
		case formula.Variable:
			return v[e]
		case formula.Constant:
			return coefficient(v[formula.DY], e.Value)
		case formula.Choose:
			return Where(node(e.Args[0]), node(e.Args[1]), node(e.Args[2]))
		case formula.Call:
			return called(e, node(e.Args[0]))
		}
		a, b := node(e.Args[0]), node(e.Args[1])
		if relation := formula.IndexOf(formula.Relations, e.Op); relation >= 0 {
			return Compare(kernel.Relation(relation), a, b)
		}
		return Binary(kernel.Operator(formula.IndexOf(formula.Operators, e.Op)), a, b)
	})(e.ForGraph())
}

// called applies to x the function of a call, whose constants are numbers by now.
func called(call *formula.Expr, x *Node) *Node {
	var constants []float64
	for _, c := range call.Args[1:] {
		constants = append(constants, c.Value)
	}
	f := kernel.NewFormula(kernel.Function(formula.Index(call.Name)), constants...)
	if f.Fn == kernel.Pow {
		return Pow(x, f.P)
	}
	return Map(f, x)
}

// gradientOf returns the formula of the gradient of f, with numbers for its constants.
func gradientOf(f kernel.Formula) *formula.Expr {
	numbers := map[*formula.Expr]*formula.Expr{formula.P: formula.Number(f.P), formula.Q: formula.Number(f.Q)}
	return f.Fn.Row().Gradient.With(numbers)
}
