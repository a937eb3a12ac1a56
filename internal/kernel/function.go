package kernel

// Function is an element-wise function of floats, with up to two constants P and Q.
// Unlike an Activation, its derivative needs its input.
type Function int

const (
	Abs       Function = iota // its derivative at 0 is 0
	Clamp                     // to [P, Q], where the derivative is 1 at both ends
	Huber                     // x²/2 where |x| ≤ P, and P·(|x| - P/2) elsewhere
	LeakyReLU                 // x above 0, and P·x elsewhere
	ELU                       // x above 0, and P·(exp(x) - 1) elsewhere
	GELU                      // x·Φ(x), with the normal distribution function
	SiLU                      // x·sigmoid(x)
	Softplus                  // x above P, and log(1 + exp(x)) elsewhere

	// MapGrad does not take the rest: arithmetic gives their derivatives.

	Exp
	Log
	Sqrt
	Pow // exp(P·log x), so NaN below 0
)

func (f Function) String() string {
	return [...]string{"abs", "clamp", "huber", "leaky relu", "elu", "gelu", "silu", "softplus", "exp", "log", "sqrt", "pow"}[f]
}

// Formula is a Function with its constants.
type Formula struct {
	Fn   Function
	P, Q float64
}

// Map sets Y = Fn(X). Y may be X. A result too small to be a normal number may be 0.
type Map struct {
	Formula
	Y, X Buffer
}

// MapGrad sets DX = DY·Fn'(X). DX may be DY or X.
type MapGrad struct {
	Formula
	DX, DY, X Buffer
}

// Relation is a comparison. Only NotEqual holds for NaN.
type Relation int

const (
	Equal Relation = iota
	NotEqual
	Less
	LessOrEqual
)

// Compare sets Dst to 1 where the relation holds between A and B, and to 0 elsewhere. Dst may be either.
type Compare struct {
	Relation  Relation
	Dst, A, B Buffer
}

// Where sets Dst to No where Condition is 0, and to Yes elsewhere. Dst may be any of them.
type Where struct{ Dst, Condition, Yes, No Buffer }

// Max sets Dst [Outer, Inner] to the largest along the middle axis of X [Outer, Len, Inner].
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
