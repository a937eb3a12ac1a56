package formula

import (
	"cmp"
	"slices"
	"strings"
)

// Row is one element-wise function.
type Row struct {
	Name  string // in packages kernel and op
	Label string // in errors and plans, if that is not Name in lower case
	Doc   string // a sentence that follows Name

	// Constants names P and then Q. The function in package op takes them, and wants them finite.
	Constants []string

	Value *Expr
	// Positive, on an Extra row, is a shorter form of Value for an X that is not negative. Vector code
	// takes it where no lane is.
	Positive *Expr

	// Gradient is that of X, or of A, and GradientB that of B. Each is linear in DY.
	// The constant 0 stands for no gradient.
	// One that has a kernel reads X or Y, but not both.
	Gradient, GradientB *Expr

	// Activation lets products and convolutions apply the function in their epilogues. It has no
	// constants, its gradient reads Y, it never decreases, and package generic has it for other types.
	Activation bool
	// Composed builds the gradient from graph ops, as those of operators are, and gives it no kernel.
	Composed bool
	// Decays says that values fall through the denormal numbers, which vector code then takes as 0.
	Decays bool
	// Internal leaves the function out of the generated part of package op.
	Internal bool
	// Extra is set on the rows of extra.go. They have kernels of their own, with no unrolling, so
	// that their long code costs the common rows no registers and no time to compile.
	Extra bool
	// Partial says that the vector code of an Extra row's value gives NaN for operands that it
	// cannot do. Portable code then does those again.
	Partial bool
}

// extra joins lists of rows, and marks them Extra.
func extra(lists ...[]Row) []Row {
	rows := slices.Concat(lists...)
	for i := range rows {
		rows[i].Extra = true
	}
	return rows
}

func (r *Row) String() string { return cmp.Or(r.Label, strings.ToLower(r.Name)) }

// GradientAt returns the variable besides DY that the gradient's kernel is given: X or Y.
func (r *Row) GradientAt() *Expr {
	if r.Activation || r.Gradient.Reads(Y) {
		return Y
	}
	return X
}

// Index returns where a row is in Functions.
func Index(name string) int {
	i := slices.IndexFunc(Functions, func(r Row) bool { return r.Name == name })
	if i < 0 {
		panic("formula: no function is named " + name)
	}
	return i
}

// IndexOf returns which of the rows is op itself, on variables, or -1.
func IndexOf(rows []Row, op Op) int {
	return slices.IndexFunc(rows, func(r Row) bool { return r.Value.Op == op && r.Value.Args[0].Op == Variable })
}
