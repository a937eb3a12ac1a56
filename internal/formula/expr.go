// Package formula is the table of element-wise functions, and the small language that its rows are written in.
//
// The generator in internal/cpu/gen turns the rows into kernels for every backend, and package ops turns
// their gradients into graph ops. The generator imports this package, so it imports nothing of ours.
package formula

import "slices"

// Op is a primitive of the language. The generator has the Go, CUDA and vector form of each.
type Op string

const (
	Variable Op = "variable"
	Constant Op = "constant"
	Call     Op = "call" // of the row Name, on x and the row's constants

	Add       Op = "add"
	Sub       Op = "sub"
	Mul       Op = "mul"
	Div       Op = "div"
	Neg       Op = "neg"
	Abs       Op = "abs"
	MulAdd    Op = "mulAdd"    // a·b + c, rounded once or twice
	NegMulAdd Op = "negMulAdd" // c - a·b, likewise
	AtLeast   Op = "atLeast"   // the larger of x and a bound; only x may be NaN
	AtMost    Op = "atMost"    // the smaller, likewise
	CopySign  Op = "copySign"  // the size of a with the sign of b
	Floor     Op = "floor"
	Round     Op = "round" // a tie goes to the even number

	// A comparison is only ever the condition of Choose. Only NotEqual holds for NaN.

	Equal       Op = "equal"
	NotEqual    Op = "notEqual"
	Less        Op = "less"
	LessOrEqual Op = "lessOrEqual"
	Choose      Op = "choose" // condition ? yes : no

	// The rest are costly. Those with a narrower domain are faster as vector code.

	Sqrt            Op = "sqrt"
	Exp             Op = "exp"
	ExpOfNegative   Op = "expOfNegative"   // for x ≤ 0
	Expm1OfNegative Op = "expm1OfNegative" // e^x - 1, for x ≤ 0
	Log             Op = "log"
	Log1pOfFraction Op = "log1pOfFraction" // log(1 + x), for x in [0, 1]
	Tanh            Op = "tanh"
	Normal          Op = "normal" // the standard normal distribution function; its operands are x and bell(x)
	Expm1           Op = "expm1"
	Erf             Op = "erf"

	// The vector code of these gives NaN for some operands, so a row that may pass those is Partial.

	Sin   Op = "sin"   // for a large x
	Cos   Op = "cos"   // likewise
	Tan   Op = "tan"   // likewise
	Atan2 Op = "atan2" // for two zeros, or two infinities
	FMod  Op = "fmod"  // for a large quotient
	Power Op = "power" // for most bases and results that are not normal numbers
)

var costly = []Op{
	Call, Sqrt, Exp, ExpOfNegative, Expm1OfNegative, Log, Log1pOfFraction, Tanh, Normal, Expm1, Erf,
	Sin, Cos, Tan, Atan2, FMod, Power,
}

// Expr is a formula. It never changes once it is made.
type Expr struct {
	Op     Op
	Args   []*Expr
	Name   string  // of a Variable, or of the row of a Call
	Value  float64 // of a Constant
	Costly bool    // whether arithmetic sets its pace, and not memory
}

// The variables that formulas read.
var (
	X   = variable("x")   // the operand of a function
	P   = variable("p")   // its first constant
	Q   = variable("q")   // its second
	A   = variable("a")   // the first operand of an operator or relation
	B   = variable("b")   // the second
	Y   = variable("y")   // the result
	DY  = variable("dy")  // the gradient of the result
	DDX = variable("ddx") // the gradient of a gradient
)

func variable(name string) *Expr { return &Expr{Op: Variable, Name: name} }

// Number returns a constant.
func Number(value float64) *Expr { return &Expr{Op: Constant, Value: value} }

// IsZero reports whether e is the constant 0.
func (e *Expr) IsZero() bool { return e.Op == Constant && e.Value == 0 }

// Indicator returns 1 where the comparison e holds, and 0 elsewhere.
func (e *Expr) Indicator() *Expr { return choose(e, 1, 0) }

// Reads reports whether the variable occurs in e.
func (e *Expr) Reads(variable *Expr) bool {
	return e == variable || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Reads(variable) })
}

// apply returns op of args. Arithmetic on constants is done at once, in float64.
func apply(op Op, args ...*Expr) *Expr {
	if !slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Op != Constant }) {
		a, b := args[0].Value, args[len(args)-1].Value
		value, folds := map[Op]float64{Add: a + b, Sub: a - b, Mul: a * b, Div: a / b, Neg: -a}[op]
		if folds {
			return Number(value)
		}
	}
	slow := slices.Contains(costly, op) || slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Costly })
	return &Expr{Op: op, Args: args, Costly: slow}
}

// operand is a formula, or a number that stands for one.
type operand interface{ *Expr | int | float64 }

func of[T operand](x T) *Expr {
	switch x := any(x).(type) {
	case int:
		return Number(float64(x))
	case float64:
		return Number(x)
	}
	return any(x).(*Expr)
}

func add[S, T operand](a S, b T) *Expr { return apply(Add, of(a), of(b)) }
func sub[S, T operand](a S, b T) *Expr { return apply(Sub, of(a), of(b)) }
func mul[S, T operand](a S, b T) *Expr { return apply(Mul, of(a), of(b)) }
func div[S, T operand](a S, b T) *Expr { return apply(Div, of(a), of(b)) }

func mulAdd[S, T operand](a *Expr, b S, c T) *Expr    { return apply(MulAdd, a, of(b), of(c)) }
func negMulAdd[S, T operand](a *Expr, b S, c T) *Expr { return apply(NegMulAdd, a, of(b), of(c)) }

func atLeast[T operand](x *Expr, bound T) *Expr { return apply(AtLeast, x, of(bound)) }
func atMost[T operand](x *Expr, bound T) *Expr  { return apply(AtMost, x, of(bound)) }

func equal[T operand](a *Expr, b T) *Expr       { return apply(Equal, a, of(b)) }
func notEqual[T operand](a *Expr, b T) *Expr    { return apply(NotEqual, a, of(b)) }
func less[T operand](a *Expr, b T) *Expr        { return apply(Less, a, of(b)) }
func lessOrEqual[T operand](a *Expr, b T) *Expr { return apply(LessOrEqual, a, of(b)) }
func greater[T operand](a *Expr, b T) *Expr     { return apply(Less, of(b), a) }

func choose[S, T operand](condition *Expr, yes S, no T) *Expr {
	return apply(Choose, condition, of(yes), of(no))
}

func neg(x *Expr) *Expr             { return apply(Neg, x) }
func abs(x *Expr) *Expr             { return apply(Abs, x) }
func sqrt(x *Expr) *Expr            { return apply(Sqrt, x) }
func exp(x *Expr) *Expr             { return apply(Exp, x) }
func expOfNegative(x *Expr) *Expr   { return apply(ExpOfNegative, x) }
func expm1OfNegative(x *Expr) *Expr { return apply(Expm1OfNegative, x) }
func log(x *Expr) *Expr             { return apply(Log, x) }
func log1pOfFraction(x *Expr) *Expr { return apply(Log1pOfFraction, x) }
func tanh(x *Expr) *Expr            { return apply(Tanh, x) }
func normal(x *Expr) *Expr          { return apply(Normal, x, bell(x)) }
func floor(x *Expr) *Expr           { return apply(Floor, x) }
func round(x *Expr) *Expr           { return apply(Round, x) }
func expm1(x *Expr) *Expr           { return apply(Expm1, x) }
func erf(x *Expr) *Expr             { return apply(Erf, x) }
func sin(x *Expr) *Expr             { return apply(Sin, x) }
func cos(x *Expr) *Expr             { return apply(Cos, x) }
func tan(x *Expr) *Expr             { return apply(Tan, x) }

func copySign(a, b *Expr) *Expr { return apply(CopySign, a, b) }
func atan2(a, b *Expr) *Expr    { return apply(Atan2, a, b) }
func fmod(a, b *Expr) *Expr     { return apply(FMod, a, b) }
func power(a, b *Expr) *Expr    { return apply(Power, a, b) }

// bell returns exp(-x²/2).
func bell(x *Expr) *Expr { return expOfNegative(mul(mul(x, -0.5), x)) }

// call applies a row of Functions to x and its constants.
func call(name string, args ...*Expr) *Expr {
	e := apply(Call, args...)
	e.Name = name
	return e
}

// let names a value within a formula.
func let(value *Expr, body func(*Expr) *Expr) *Expr { return body(value) }
