package formula

import (
	"math"
	"slices"
)

// density is that of the standard normal distribution at 0.
const density = 1 / (math.Sqrt2 * math.SqrtPi)

// After a change to the table, run go generate ./... and scripts/ptx.
var (
	// Functions has the functions of one operand, with the activations first and the Extra rows last.
	Functions = slices.Concat(commonFunctions, extra(steps, powersAndErf, trigonometric, hyperbolic, gates))
	// Operators has the functions of two operands, which broadcast, with the Extra rows last.
	Operators = slices.Concat(commonOperators, extra(extraOperators))

	// CommonFunctions counts the rows of Functions that are not Extra.
	CommonFunctions = len(commonFunctions)
	// CommonOperators is the same for Operators.
	CommonOperators = len(commonOperators)
)

var commonFunctions = []Row{
	{
		Name: "Identity", Doc: "returns x.", Activation: true, Internal: true,
		Value:    X,
		Gradient: DY,
	},
	{
		Name: "ReLU", Doc: "returns max(x, 0), element by element. NaN stays NaN.", Activation: true,
		Value:    atLeast(X, 0),
		Gradient: choose(lessOrEqual(Y, 0), 0, DY),
	},
	{
		Name: "Tanh", Doc: "returns the hyperbolic tangent of each element.", Activation: true,
		Value:    tanh(X),
		Gradient: mul(DY, negMulAdd(Y, Y, 1)),
	},
	{
		Name: "Sigmoid", Doc: "returns 1/(1+exp(-x)), element by element.", Activation: true,
		Value:    div(1, add(exp(neg(X)), 1)),
		Gradient: mul(DY, mul(Y, sub(1, Y))),
	},
	{
		Name: "Abs", Doc: "returns |x|. Its gradient at 0 is 0.", Internal: true,
		Value:    abs(X),
		Gradient: mul(DY, sub(choose(greater(X, 0), 1, 0), choose(less(X, 0), 1, 0))),
	},
	{
		Name: "Clamp", Doc: "limits x to [low, high]. The gradient passes at both ends.", Internal: true,
		Constants: []string{"low", "high"},
		Value:     atMost(atLeast(X, P), Q),
		Gradient:  choose(lessOrEqual(P, X), choose(lessOrEqual(X, Q), DY, 0), 0),
	},
	{
		Name: "Huber", Doc: "returns x²/2 where |x| ≤ delta, and delta·(|x| - delta/2) elsewhere.", Internal: true,
		Constants: []string{"delta"},
		Value:     let(atMost(abs(X), P), func(slope *Expr) *Expr { return mul(slope, negMulAdd(slope, 0.5, abs(X))) }),
		Gradient:  mul(DY, atMost(atLeast(X, neg(P)), P)),
	},
	{
		Name: "LeakyReLU", Label: "leaky relu",
		Doc:       "returns x above 0, and slope·x elsewhere. PyTorch's default slope is 0.01.",
		Constants: []string{"slope"},
		Value:     choose(greater(X, 0), X, mul(X, P)),
		Gradient:  choose(greater(X, 0), DY, mul(DY, P)),
	},
	{
		Name: "ELU", Doc: "returns x above 0, and alpha·(e^x - 1) elsewhere. PyTorch's default alpha is 1.",
		Constants: []string{"alpha"},
		Value:     choose(greater(X, 0), X, mul(expm1OfNegative(atMost(X, 0)), P)),
		Gradient:  choose(greater(X, 0), DY, mul(mul(expOfNegative(atMost(X, 0)), P), DY)),
	},
	{
		Name: "Normal", Doc: "returns the standard normal distribution function.", Decays: true, Internal: true,
		Value:    normal(X),
		Gradient: mul(DY, mul(bell(X), density)), Composed: true,
	},
	{
		Name: "GELU", Doc: "returns x·(1 + erf(x/√2))/2: the exact form, not the one with tanh.", Decays: true,
		Value:    mul(X, normal(X)),
		Gradient: mul(DY, mulAdd(mul(X, density), bell(X), normal(X))),
	},
	{
		Name: "SiLU", Doc: "returns x·sigmoid(x), also called swish.", Decays: true,
		Value:    div(X, add(exp(neg(X)), 1)),
		Gradient: let(call("Sigmoid", X), func(s *Expr) *Expr { return mul(mul(DY, s), mulAdd(X, sub(1, s), 1)) }),
	},
	{
		Name: "Softplus", Doc: "returns x above the threshold, and log(1 + e^x) elsewhere.", Decays: true, Internal: true,
		Constants: []string{"threshold"},
		Value:     choose(greater(X, P), X, add(log1pOfFraction(expOfNegative(neg(abs(X)))), atLeast(X, 0))),
		Gradient:  choose(greater(X, P), DY, mul(DY, call("Sigmoid", X))),
	},
	{
		Name: "Exp", Doc: "returns e^x.",
		Value:    exp(X),
		Gradient: mul(DY, Y), Composed: true,
	},
	{
		Name: "Log", Doc: "returns the natural logarithm: -Inf at 0, and NaN below.",
		Value:    log(X),
		Gradient: div(DY, X), Composed: true,
	},
	{
		Name: "Sqrt", Doc: "returns the square root, which is NaN below 0.",
		Value:    sqrt(X),
		Gradient: div(DY, add(Y, Y)),
	},
	{
		Name: "Pow", Doc: "returns exp(exponent·log x), which is NaN below 0.", Internal: true,
		Constants: []string{"exponent"},
		Value:     exp(mul(log(X), P)),
		Gradient:  mul(DY, mul(call("Pow", X, sub(P, 1)), P)), Composed: true, // the lower power may have a cheaper form
	},
	{
		Name: "Log1p", Doc: "returns log(1 + x), and keeps its precision near 0.",
		Value: let(add(X, 1), func(u *Expr) *Expr {
			lost := sub(X, sub(u, 1)) // in rounding u
			ordinary := choose(equal(sub(u, 1), X), log(u), add(log(u), div(lost, u)))
			return choose(equal(u, 1), X, ordinary)
		}),
		Gradient: div(DY, add(X, 1)),
	},
}

var commonOperators = []Row{
	{
		Name: "Add",
		Doc: "returns a + b, element by element. Shapes broadcast as in NumPy: they are aligned\n" +
			"at the last axis, and a missing axis or one of length 1 repeats.",
		Value:    add(A, B),
		Gradient: DY, GradientB: DY,
	},
	{
		Name: "Sub", Doc: "returns a - b, broadcast as in [Add].",
		Value:    sub(A, B),
		Gradient: DY, GradientB: neg(DY),
	},
	{
		Name: "Mul", Doc: "returns a * b, element by element, broadcast as in [Add].",
		Value:    mul(A, B),
		Gradient: mul(DY, B), GradientB: mul(DY, A),
	},
	{
		Name: "Div", Doc: "returns a / b, broadcast as in [Add].",
		Value:    div(A, B),
		Gradient: div(DY, B), GradientB: neg(mul(DY, div(Y, B))),
	},
}

// Relations has the comparisons. They have no gradient.
var Relations = []Row{
	{Name: "Equal", Doc: "is a = b.", Value: equal(A, B)},
	{Name: "NotEqual", Label: "not equal", Doc: "is a ≠ b.", Value: notEqual(A, B)},
	{Name: "Less", Doc: "is a < b.", Value: less(A, B)},
	{Name: "LessOrEqual", Label: "less or equal", Doc: "is a ≤ b.", Value: lessOrEqual(A, B)},
}
