package main

import "github.com/nn/nn/internal/formula"

// primitive is the forms of one op of package formula. The texts are formats over its operands,
// and $T is the type that Go computes in.
type primitive struct {
	golang, cuda string
	vector       vectorForm
}

// vectorForm emits an op. Asking for an operand emits that, so the form decides the order.
type vectorForm func(v *Vec, operand func(i int) Op) Reg

var primitives = map[formula.Op]primitive{
	formula.Add:       {"(%s + %s)", "(%s + %s)", ofTwo((*Vec).Add)},
	formula.Sub:       {"(%s - %s)", "(%s - %s)", ofTwo((*Vec).Sub)},
	formula.Mul:       {"(%s * %s)", "(%s * %s)", ofTwo((*Vec).Mul)},
	formula.Div:       {"(%s / %s)", "(%s / %s)", ofTwo((*Vec).Div)},
	formula.Neg:       {"(-%s)", "(-%s)", ofOne((*Vec).Neg)},
	formula.Abs:       {"$T(math.Abs(float64(%s)))", "fabs(%s)", ofOne((*Vec).magnitude)},
	formula.MulAdd:    {"(%s*%s + %s)", "(%s * %s + %s)", accumulating((*Vec).MulAdd)},
	formula.NegMulAdd: {"(%[3]s - %[1]s*%[2]s)", "(%[3]s - %[1]s * %[2]s)", accumulating((*Vec).NegMulAdd)},
	formula.AtLeast:   {"max(%s, %s)", "at_least(%s, %s)", bounding((*Vec).Max)},
	formula.AtMost:    {"min(%s, %s)", "at_most(%s, %s)", bounding((*Vec).Min)},
	formula.CopySign:  {"$T(math.Copysign(float64(%s), float64(%s)))", "copysign(%s, %s)", ofTwo((*Vec).copySign)},
	formula.Floor:     {"$T(math.Floor(float64(%s)))", "floor(%s)", ofOne((*Vec).floor)},
	formula.Round:     {"$T(math.RoundToEven(float64(%s)))", "rint(%s)", ofOne((*Vec).round)},

	// Vec.choose makes the vector forms of these.
	formula.Equal:       {"(%s == %s)", "(%s == %s)", nil},
	formula.NotEqual:    {"(%s != %s)", "(%s != %s)", nil},
	formula.Less:        {"(%s < %s)", "(%s < %s)", nil},
	formula.LessOrEqual: {"(%s <= %s)", "(%s <= %s)", nil},
	formula.Choose:      {"choose[$T](%s, %s, %s)", "(%s ? %s : %s)", nil},

	formula.Sqrt:            {"math.Sqrt(%s)", "sqrt(%s)", ofOne((*Vec).Sqrt)},
	formula.Exp:             {"math.Exp(%s)", "exp(%s)", ofOne((*Vec).Exp)},
	formula.ExpOfNegative:   {"math.Exp(%s)", "exp(%s)", ofOne((*Vec).ExpOfNegative)},
	formula.Expm1OfNegative: {"math.Expm1(%s)", "expm1(%s)", ofOne((*Vec).expm1OfNegative)},
	formula.Log:             {"logarithm(%s)", "log(%s)", ofOne((*Vec).logarithm)},
	formula.Log1pOfFraction: {"math.Log1p(%s)", "log1p(%s)", ofOne((*Vec).logOnePlus)},
	formula.Tanh:            {"math.Tanh(%s)", "tanh(%s)", ofOne((*Vec).Tanh)},
	formula.Normal: {
		"(math.Erfc(-%[1]s/math.Sqrt2) / 2)", "(erfc(%[1]s * (T)-0.70710678118654752440) / 2)",
		func(v *Vec, x func(int) Op) Reg { return v.normal(x(0), func() Op { return x(1) }) },
	},
	formula.Expm1: {"math.Expm1(%s)", "expm1(%s)", ofOne((*Vec).expm1)},
	formula.Erf:   {"math.Erf(%s)", "erf(%s)", ofOne((*Vec).erf)},
	formula.Sin:   {"sine(%s)", "sin(%s)", ofOne((*Vec).sin)},
	formula.Cos:   {"cosine(%s)", "cos(%s)", ofOne((*Vec).cos)},
	formula.Tan:   {"tangent(%s)", "tan(%s)", ofOne((*Vec).tan)},
	formula.Atan2: {"angle(%s, %s)", "atan2(%s, %s)", ofTwo((*Vec).atan2)},
	formula.FMod:  {"math.Mod(%s, %s)", "fmod(%s, %s)", ofTwo((*Vec).fmod)},
	formula.Power: {"power(%s, %s)", "pow(%s, %s)", ofTwo((*Vec).power)},
}

var relations = map[formula.Op]Relation{
	formula.Equal: Equal, formula.NotEqual: NotEqual, formula.Less: Less, formula.LessOrEqual: LessOrEqual,
}

func ofOne(f func(v *Vec, x Op) Reg) vectorForm {
	return func(v *Vec, x func(int) Op) Reg { return f(v, x(0)) }
}

func ofTwo(f func(v *Vec, a, b Op) Reg) vectorForm {
	return func(v *Vec, x func(int) Op) Reg { return f(v, x(0), x(1)) }
}

// bounding puts the bound first, so that NaN in x propagates.
func bounding(f func(v *Vec, bound, x Op) Reg) vectorForm {
	return func(v *Vec, x func(int) Op) Reg { return f(v, x(1), x(0)) }
}

// accumulating emits the sum before the factors, which then hold registers only briefly.
func accumulating(f func(v *Vec, a, b, sum Op) Reg) vectorForm {
	return func(v *Vec, x func(int) Op) Reg {
		sum := x(2)
		return f(v, x(0), x(1), sum)
	}
}
