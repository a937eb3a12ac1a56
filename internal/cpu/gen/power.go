package main

import "math"

// twofold is a number with twice the digits: high + low.
type twofold struct{ high, low Reg }

// exactSum returns a + b, where a is 0 or the larger.
func (v *Vec) exactSum(a, b Op) twofold {
	sum := v.Add(a, b)
	return twofold{sum, v.Add(v.Sub(a, sum), b)}
}

// power returns a^b, or NaN unless |a| and the result are normal numbers or a is 0 and b positive.
func (v *Vec) power(a, b Op) Reg {
	size := v.magnitude(a)
	log := v.twofoldLog(size)
	z := v.Mul(log.high, b)
	low := v.MulAdd(log.high, b, v.Neg(z))
	v.AddProduct(low, log.low, b)
	y := v.nanAbove(v.expOfTwofold(twofold{z, low}), v.magnitude(z), pick(v, 86.0, 707.0))

	y = v.nanAbove(y, size, pick(v, math.MaxFloat32, math.MaxFloat64))
	y = v.Or(y, v.Compare(size, Less, v.Const(pick(v, 0x1p-126, 0x1p-1022))))
	ofZero := v.Compare(v.Const(0), Less.negated(), b) // 0 for a positive b, and otherwise NaN
	y = v.Select(v.Compare(size, Equal, v.Const(0)), ofZero, y)

	// A negative base needs a whole exponent, whose last bit gives the sign.
	limit := v.wholeAbove() / 4
	shifted := v.Add(v.Max(v.Const(-limit), v.Min(v.Const(limit), b)), v.shifter())
	y = v.Or(y, v.And(v.bitAsSign(shifted, 0), a))
	return v.Select(v.And(v.Compare(v.Sub(shifted, v.shifter()), NotEqual, b), a), v.Const(math.NaN()), y)
}

// twofoldLog returns the logarithm of a positive normal number, by the series of logRatio.
func (v *Vec) twofoldLog(x Reg) twofold {
	const ln2High32, ln2High64 = 0x1.62e4p-1, 0x1.62e42feep-1 // short enough for an exact product with e
	m, e := v.splitExponent(v.Load(x), func(e Reg) Reg { return e })
	f := v.Sub(m, v.Const(1))
	inverse := v.Div(v.Const(1), v.Add(m, v.Const(1)))
	s := v.Mul(f, inverse)
	twice, square := v.Add(s, s), v.Mul(s, s)
	lost := v.Mul(v.NegMulAdd(s, f, v.Sub(f, twice)), inverse) // in rounding s

	rest := v.Mul(lost, v.MulAdd(square, v.Const(2), v.Const(2)))
	v.AddProduct(rest, e, v.Const(pick(v, math.Ln2-ln2High32, math.Ln2-ln2High64)))
	v.AddProduct(rest, v.Mul(s, square), v.Polynomial(square, logSeries(pick(v, 6, 12))[1:]))
	first := v.exactSum(v.Mul(e, v.Const(pick(v, ln2High32, ln2High64))), twice)
	return v.exactSum(first.high, v.Add(first.low, rest))
}

// expOfTwofold rounds only once where it matters, so that a power that can be exact is.
func (v *Vec) expOfTwofold(z twofold) Reg {
	const ln2High32, ln2High64 = 0x1.62e43p-1, 0x1.62e42fefa39efp-1
	shifter := v.Const(1.5*v.wholeAbove() + pick(v, 127.0, 1023.0))
	shifted := v.MulAdd(z.high, v.Const(math.Log2E), shifter)
	n := v.Sub(shifted, shifter)
	r := v.NegMulAdd(n, v.Const(pick(v, ln2High32, ln2High64)), z.high)
	low := v.NegMulAdd(n, v.Const(pick(v, math.Ln2-ln2High32, math.Ln2-ln2High64)), z.low)
	y := v.exactSum(v.Const(1), r)
	v.AddProduct(y.low, v.Mul(r, r), v.Polynomial(r, v.expSeries()))
	v.AddProduct(y.low, low, v.Add(y.high, y.low))
	return v.Mul(v.Add(y.high, y.low), v.shiftLeft(shifted, pick(v, 23, 52)))
}
