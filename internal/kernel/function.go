package kernel

import "github.com/nn/nn/internal/formula"

// Function is an element-wise function with up to two constants, P and Q. Like those of
// Operator and Relation, its values are generated from the table in package formula.
type Function int

// Activation is a Function whose row says so: Identity, ReLU, Tanh or Sigmoid. Its derivative
// follows from its output, so a product can apply it in its epilogue and keep nothing else.
type Activation = Function

// Operator is an element-wise function of two operands.
type Operator int

// Relation is a comparison. Only NotEqual holds for NaN.
type Relation int

func (f Function) Row() *formula.Row { return &formula.Functions[f] }
func (o Operator) Row() *formula.Row { return &formula.Operators[o] }

func (f Function) String() string { return f.Row().String() }
func (o Operator) String() string { return o.Row().String() }

// Formula is a Function with its constants.
type Formula struct {
	Fn   Function
	P, Q float64
}

// NewFormula takes as many constants as fn has.
func NewFormula(fn Function, constants ...float64) Formula {
	var both [2]float64
	copy(both[:], constants)
	return Formula{fn, both[0], both[1]}
}

// Map sets Y = Fn(X). Y may be X. A result too small to be a normal number may be 0.
// For other elements than floats, Fn is an Activation.
type Map struct {
	Formula
	Y, X Buffer
}

// Activate applies fn to y in place.
func Activate(b *Backend, fn Activation, y Buffer) error {
	if fn == Identity {
		return nil
	}
	return Run(b, Map{Formula: Formula{Fn: fn}, Y: y, X: y})
}

// MapGrad sets DX = DY·Fn'(x), for a function whose row is not Composed. At is x or Fn(x), as the
// row's GradientAt says. DX may be DY or At.
type MapGrad struct {
	Formula
	DX, DY, At Buffer
}

// Compare sets Dst to 1 where the relation holds between A and B, and to 0 elsewhere. Dst may be either.
// It takes floats, and CompareTypes, and rounds no operand.
type Compare struct {
	Relation  Relation
	Dst, A, B Buffer
}

// Where sets Dst to No where Condition is 0, and to Yes elsewhere. Dst may be any of them.
// It takes floats, and WhereTypes.
type Where struct{ Dst, Condition, Yes, No Buffer }

// Max sets Dst [Outer, Inner] to the largest along the middle axis of X [Outer, Len, Inner].
// It takes floats, integers and bools.
type Max struct {
	Dst, X            Buffer
	Outer, Len, Inner int
}

// Softmax sets Y [outer, Width, Inner] to exp(x)/Σ exp(x) along its middle axis, or with Log to
// the logarithm of that. Y may be X.
type Softmax struct {
	Y, X         Buffer
	Width, Inner int
	Log          bool
}

// SoftmaxGrad sets DX from the result of Softmax and its gradient. DX may be Y.
type SoftmaxGrad struct {
	DX, DY, Y    Buffer
	Width, Inner int
	Log          bool
}

// MixRows sets row b of Dst [bags, Width] to Σi Share[b, i]·Table[Index[b, i]], where Index and
// Share are [bags, Bag] and Table is [rows, Width]. A row whose share is 0 is not read.
type MixRows struct {
	Dst, Table, Index, Share Buffer
	Bag, Width               int
}

func (k Map) Elem() Dtype         { return k.Y.Dtype }
func (k MapGrad) Elem() Dtype     { return k.DX.Dtype }
func (k Compare) Elem() Dtype     { return k.Dst.Dtype }
func (k Where) Elem() Dtype       { return k.Dst.Dtype }
func (k Max) Elem() Dtype         { return k.Dst.Dtype }
func (k Softmax) Elem() Dtype     { return k.Y.Dtype }
func (k SoftmaxGrad) Elem() Dtype { return k.DX.Dtype }
func (k MixRows) Elem() Dtype     { return k.Dst.Dtype }
