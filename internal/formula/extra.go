package formula

import "math"

// none is the gradient of a function that is constant between its steps.
var none = Number(0)

var steps = []Row{
	{
		Name: "Sign", Doc: "returns 1 above 0, -1 below, and 0 for 0 and NaN.", Internal: true,
		Value:    choose(less(X, 0), -1, greater(X, 0).Indicator()),
		Gradient: none, Composed: true,
	},
	{
		Name: "Floor", Doc: "rounds down.", Internal: true,
		Value:    floor(X),
		Gradient: none, Composed: true,
	},
	{
		Name: "Ceil", Doc: "rounds up.", Internal: true,
		Value:    neg(floor(neg(X))),
		Gradient: none, Composed: true,
	},
	{
		Name: "Round", Doc: "rounds to the nearest whole number, and a tie to the even one.", Internal: true,
		Value:    round(X),
		Gradient: none, Composed: true,
	},
	{
		Name: "IsInf", Label: "is inf", Doc: "returns 1 for either infinity, and 0 elsewhere.", Internal: true,
		Value:    choose(equal(X, 0), 0, equal(mul(X, 0.5), X).Indicator()),
		Gradient: none, Composed: true,
	},
}

var powersAndErf = []Row{
	{
		Name: "Reciprocal", Doc: "returns 1/x.",
		Value:    div(1, X),
		Gradient: mul(neg(DY), mul(Y, Y)),
	},
	{
		Name: "Rsqrt", Doc: "returns 1/√x, which is NaN below 0.",
		Value:    div(1, sqrt(X)),
		Gradient: mul(mul(DY, -0.5), mul(mul(Y, Y), Y)),
	},
	{
		Name: "Expm1", Doc: "returns e^x - 1, and keeps its precision near 0.",
		Value:    expm1(X),
		Gradient: mul(DY, add(Y, 1)),
	},
	{
		Name: "Erf", Doc: "returns the error function.",
		Value:    erf(X),
		Gradient: mul(DY, mul(expOfNegative(mul(neg(X), X)), 2/math.SqrtPi)),
	},
}

// oneMinusSquare is 1 - x², without cancellation near ±1.
var oneMinusSquare = mul(sub(1, X), add(X, 1))

var trigonometric = []Row{
	{
		Name: "Sin", Doc: "returns the sine of x, which is in radians.", Partial: true,
		Value:    sin(X),
		Gradient: mul(DY, call("Cos", X)), Composed: true,
	},
	{
		Name: "Cos", Doc: "returns the cosine of x, which is in radians.", Partial: true,
		Value:    cos(X),
		Gradient: mul(neg(DY), call("Sin", X)), Composed: true,
	},
	{
		Name: "Tan", Doc: "returns the tangent of x, which is in radians.", Partial: true,
		Value:    tan(X),
		Gradient: mul(DY, mulAdd(Y, Y, 1)),
	},
	{
		Name: "Asin", Doc: "returns the inverse sine, in [-π/2, π/2]. It is NaN outside [-1, 1].",
		Value:    atan2(X, sqrt(oneMinusSquare)),
		Gradient: div(DY, sqrt(oneMinusSquare)),
	},
	{
		Name: "Acos", Doc: "returns the inverse cosine, in [0, π]. It is NaN outside [-1, 1].",
		Value:    atan2(sqrt(oneMinusSquare), X),
		Gradient: div(neg(DY), sqrt(oneMinusSquare)),
	},
	{
		Name: "Atan", Doc: "returns the inverse tangent, in [-π/2, π/2].",
		Value:    atan2(X, Number(1)),
		Gradient: div(DY, mulAdd(X, X, 1)),
	},
}

// halfExp returns near(grow(|x|)), or far out e^|x|/2 as a product, which is finite for longer than e^|x|.
func halfExp(grow, near func(*Expr) *Expr) *Expr {
	far := greater(abs(X), 80)
	e := grow(choose(far, mul(abs(X), 0.5), abs(X)))
	return choose(far, mul(mul(e, 0.5), e), near(e))
}

// logOfTwice returns log(1 + near), or log(2x) where x is so large that its square may overflow.
func logOfTwice(x, near *Expr) *Expr {
	far := greater(x, 1e18)
	return add(call("Log1p", choose(far, x, near)), choose(far, math.Ln2, 0))
}

var hyperbolic = []Row{
	{
		Name: "Sinh", Doc: "returns the hyperbolic sine.",
		Value:    copySign(halfExp(expm1, func(m *Expr) *Expr { return mul(add(m, div(m, add(m, 1))), 0.5) }), X),
		Gradient: mul(DY, call("Cosh", X)), Composed: true,
	},
	{
		Name: "Cosh", Doc: "returns the hyperbolic cosine.",
		Value:    halfExp(exp, func(e *Expr) *Expr { return mulAdd(e, 0.5, div(0.5, e)) }),
		Gradient: mul(DY, call("Sinh", X)), Composed: true,
	},
	{
		Name: "Asinh", Doc: "returns the inverse hyperbolic sine.",
		Value:    copySign(logOfTwice(abs(X), add(abs(X), div(mul(X, X), add(sqrt(mulAdd(X, X, 1)), 1)))), X),
		Gradient: div(DY, sqrt(mulAdd(X, X, 1))),
	},
	{
		Name: "Acosh", Doc: "returns the inverse hyperbolic cosine, which is NaN below 1.",
		Value:    logOfTwice(X, add(sub(X, 1), sqrt(mul(sub(X, 1), add(abs(X), 1))))),
		Gradient: div(DY, sqrt(mul(sub(abs(X), 1), add(abs(X), 1)))),
	},
	{
		Name: "Atanh", Doc: "returns the inverse hyperbolic tangent: ±Inf at ±1, and NaN beyond.",
		Value:    copySign(mul(call("Log1p", mul(div(abs(X), sub(1, abs(X))), 2)), 0.5), X),
		Gradient: div(DY, oneMinusSquare),
	},
}

const (
	seluAlpha, seluScale = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946

	// The tanh form of GELU is x·sigmoid(geluLinear·x + geluCubic·x³).
	geluLinear = 4 * density
	geluCubic  = 0.044715 * geluLinear

	// saturated is where GELUTanh and Mish have become straight lines, and nothing overflows yet.
	saturated = 30
)

func geluTanhSlope(x *Expr) *Expr {
	square := mul(x, x)
	w, negative := mul(x, mulAdd(square, geluCubic, geluLinear)), less(x, 0)
	e := expOfNegative(choose(negative, w, neg(w))) // not by abs, whose derivative at 0 is 0
	larger := div(1, add(e, 1))
	smaller := mul(e, larger)
	stretch := mul(x, mulAdd(square, 3*geluCubic, geluLinear))
	return mulAdd(stretch, mul(smaller, larger), choose(negative, smaller, larger))
}

// mishGate returns tanh(softplus(x)) and its derivative.
func mishGate(x *Expr) (gate, slope *Expr) {
	e := exp(x)
	n := mul(e, add(e, 2))
	d := add(n, 2)
	return div(n, d), mul(div(mul(e, 4), d), div(add(e, 1), d))
}

var hardSigmoid = div(atMost(atLeast(add(X, 3), 0), 6), 6)

var gates = []Row{
	{
		Name: "GELUTanh", Label: "gelu tanh", Decays: true,
		Doc:      "returns x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2: GELU with PyTorch's approximate=\"tanh\".",
		Value:    div(X, add(exp(mul(X, mulAdd(mul(X, X), -geluCubic, -geluLinear))), 1)),
		Gradient: mul(DY, geluTanhSlope(atMost(atLeast(X, -saturated), saturated))),
	},
	{
		Name: "SELU", Doc: "returns 1.0507 times ELU with an alpha of 1.6733.",
		Value:    mul(call("ELU", X, Number(seluAlpha)), seluScale),
		Positive: mul(X, seluScale),
		Gradient: mul(DY, choose(greater(X, 0), seluScale, mul(expOfNegative(atMost(X, 0)), seluAlpha*seluScale))),
	},
	{
		Name: "Mish", Doc: "returns x·tanh(softplus(x)).", Decays: true,
		Value: let(atMost(X, saturated), func(x *Expr) *Expr {
			gate, _ := mishGate(x)
			return mul(X, gate)
		}),
		Gradient: let(atMost(X, saturated), func(x *Expr) *Expr {
			gate, slope := mishGate(x)
			return mul(DY, mulAdd(x, slope, gate))
		}),
	},
	{
		Name: "HardSigmoid", Label: "hard sigmoid", Doc: "returns x/6 + 1/2, limited to [0, 1].",
		Value:    hardSigmoid,
		Gradient: choose(less(abs(X), 3), mul(DY, 1.0/6), 0),
	},
	{
		Name: "HardSwish", Label: "hard swish", Doc: "returns x times [HardSigmoid] of x.",
		Value:    mul(X, hardSigmoid),
		Gradient: choose(lessOrEqual(X, -3), 0, choose(less(X, 3), mul(DY, mulAdd(X, 1.0/3, 0.5)), DY)),
	},
	{
		Name: "LogSigmoid", Label: "log sigmoid", Doc: "returns log(sigmoid(x)), and keeps its precision far from 0.",
		Decays:   true,
		Value:    sub(atMost(X, 0), log1pOfFraction(expOfNegative(neg(abs(X))))),
		Gradient: mul(DY, call("Sigmoid", neg(X))),
	},
}

// unlessLess is the gradient of the operand of a maximum or minimum that loses if a < b. A tie shares it.
func unlessLess(a, b *Expr) *Expr {
	return choose(less(a, b), 0, choose(equal(a, b), mul(DY, 0.5), DY))
}

// overRadius returns dy·x/(a² + b²), and 0 at the origin.
func overRadius(x *Expr) *Expr {
	square := add(mul(A, A), mul(B, B))
	return mul(DY, div(x, choose(equal(square, 0), 1, square)))
}

// baseUnless returns the base of a power, with 1 for a base of 0 where the condition holds.
func baseUnless(condition *Expr) *Expr { return choose(condition, choose(equal(A, 0), 1, A), A) }

// timesQuotient is the gradient of the divisor of a remainder.
var timesQuotient = mul(DY, round(div(sub(Y, A), B)))

var extraOperators = []Row{
	{
		Name: "Maximum", Doc: "returns the larger of a and b.", Internal: true,
		Value:    choose(less(A, B), B, choose(equal(B, B), A, B)),
		Gradient: unlessLess(A, B), GradientB: unlessLess(B, A),
	},
	{
		Name: "Minimum", Doc: "returns the smaller of a and b.", Internal: true,
		Value:    choose(less(B, A), B, choose(equal(B, B), A, B)),
		Gradient: unlessLess(B, A), GradientB: unlessLess(A, B),
	},
	{
		Name: "Atan2", Partial: true,
		Doc: "returns the angle of the point (b, a), in [-π, π], broadcast as in [Add].\n" +
			"Its gradient at the origin is 0.",
		Value:    atan2(A, B),
		Gradient: overRadius(B), GradientB: neg(overRadius(A)),
	},
	{
		Name: "Power", Doc: "returns a to the power b.", Partial: true, Internal: true,
		Value:     power(A, B),
		Gradient:  mul(DY, mul(B, power(baseUnless(equal(B, 0)), sub(B, 1)))),
		GradientB: mul(DY, mul(Y, log(baseUnless(lessOrEqual(Number(0), B))))),
	},
	{
		Name: "FMod", Doc: "returns the remainder of a/b with the sign of a.", Partial: true, Internal: true,
		Value:    fmod(A, B),
		Gradient: DY, GradientB: timesQuotient,
	},
	{
		Name: "Mod", Doc: "returns the remainder of a/b with the sign of b.", Partial: true, Internal: true,
		Value: let(fmod(A, B), func(r *Expr) *Expr {
			return choose(less(mul(r, copySign(Number(1), B)), 0), add(r, B), r)
		}),
		Gradient: DY, GradientB: timesQuotient,
	},
	{
		Name: "PReLU", Doc: "returns a above 0, and a·b elsewhere.", Internal: true,
		Value:    choose(greater(A, 0), A, mul(A, B)),
		Gradient: choose(greater(A, 0), DY, mul(DY, B)), GradientB: choose(greater(A, 0), 0, mul(DY, A)),
	},
	{
		Name: "LogicalAnd", Label: "logical and", Doc: "returns 1 where neither is 0.", Internal: true,
		Value:    choose(equal(A, 0), 0, notEqual(B, 0).Indicator()),
		Gradient: none, GradientB: none,
	},
	{
		Name: "LogicalOr", Label: "logical or", Doc: "returns 1 unless both are 0.", Internal: true,
		Value:    choose(equal(A, 0), notEqual(B, 0).Indicator(), 1),
		Gradient: none, GradientB: none,
	},
	{
		Name: "LogicalXor", Label: "logical xor", Doc: "returns 1 where just one is 0.", Internal: true,
		Value:    choose(equal(A, 0), notEqual(B, 0).Indicator(), equal(B, 0).Indicator()),
		Gradient: none, GradientB: none,
	},
	{
		Name: "GLU", Doc: "returns a·sigmoid(b).", Internal: true,
		Value:    mul(A, call("Sigmoid", B)),
		Gradient: mul(DY, call("Sigmoid", B)), GradientB: mul(mul(DY, Y), call("Sigmoid", neg(B))),
	},
}
