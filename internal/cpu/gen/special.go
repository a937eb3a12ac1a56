package main

import "math"

// magnitude returns |x|.
func (v *Vec) magnitude(x Op) Reg { return v.And(x, v.Bits(pick[uint64](v, 1<<31-1, 1<<63-1))) }

// logRatio returns log((1+s)/(1-s)) from the first terms of its series.
func (v *Vec) logRatio(s Reg, terms int) Reg {
	return v.Mul(s, v.Polynomial(v.Mul(s, s), logSeries(terms)))
}

func logSeries(terms int) []float64 {
	series := make([]float64, terms)
	for i := range series {
		series[i] = 2 / float64(2*i+1)
	}
	return series
}

// logOnePlus returns log(1+x) for x in [0, 1].
func (v *Vec) logOnePlus(x Op) Reg {
	return v.logRatio(v.Div(x, v.Add(x, v.Const(2))), pick(v, 7, 16))
}

// splitExponent takes a positive normal number as 2^e·m with m in [√½, √2), and returns m and adjust(e).
// It overwrites x.
func (v *Vec) splitExponent(x Reg, adjust func(e Reg) Reg) (m, e Reg) {
	fraction, bias := pick(v, 23, 52), pick(v, 127.0, 1023.0)
	one := pick(v, uint64(math.Float32bits(1)), math.Float64bits(1))
	root := pick(v, uint64(math.Float32bits(math.Sqrt2/2)), math.Float64bits(math.Sqrt2/2))
	add := pick(v, "VPADDD", "VPADDQ")

	e = v.Reg()
	v.emit(add, v.Bits(one-root), x, x)
	v.emit(pick(v, "VPSRLD", "VPSRLQ"), U8(fraction), x, e)
	e = adjust(v.Sub(v.Or(e, v.Const(v.wholeAbove())), v.Const(v.wholeAbove()+bias)))
	m = v.And(x, v.Bits(1<<fraction-1))
	v.emit(add, v.Bits(root), m, m)
	return m, e
}

// logarithm sums the series for the m of splitExponent.
func (v *Vec) logarithm(x Op) Reg {
	unit := v.Const(v.wholeAbove())
	denormal := v.Compare(x, Less, v.Const(pick(v, 0x1p-126, 0x1p-1022)))
	m, e := v.splitExponent(v.Select(denormal, v.Mul(x, unit), x), func(e Reg) Reg {
		return v.Sub(e, v.And(denormal, v.Const(pick(v, 23.0, 52.0))))
	})

	y := v.logRatio(v.Div(v.Sub(m, v.Const(1)), v.Add(m, v.Const(1))), pick(v, 5, 11))
	v.AddProduct(y, e, v.Const(math.Ln2))
	y = v.Select(v.Compare(x, Less, v.Const(math.Inf(1))), y, x)
	y = v.Select(v.Compare(x, Equal, v.Const(0)), v.Const(math.Inf(-1)), y)
	return v.Or(y, v.Compare(x, Less, v.Const(0))) // all ones is a NaN
}

// halfExpMinusOne returns (e^x - 1)/2 without cancellation near 0. It overwrites x, which is from -40 up
// to where Exp bounds it.
func (v *Vec) halfExpMinusOne(x Reg) Reg {
	r, half := v.reduceExp(x)
	series := v.Polynomial(r, v.expSeries())
	v.AddProduct(r, v.Mul(r, r), series)
	h := v.Sub(half, v.Const(0.5))
	v.AddProduct(h, half, r)
	return h
}

// expm1OfNegative is expm1 without the guard against overflow, or the sign of 0.
func (v *Vec) expm1OfNegative(x Op) Reg {
	h := v.halfExpMinusOne(v.Max(v.Const(-40), x))
	return v.Add(h, h)
}

func (v *Vec) expm1(x Op) Reg {
	return v.copySign(v.expm1OfNegative(v.Min(v.Const(pick(v, 89.0, 710.0)), x)), x)
}

// erf is a polynomial up to 1, and beyond that comes from the tail of the normal distribution.
func (v *Vec) erf(x Op) Reg {
	size := v.Min(v.Const(6), v.magnitude(x))
	near := v.oddFunction(size, 2/math.SqrtPi, pick(v, 6, 12), math.Erf)
	tail := v.normal(v.Mul(size, v.Const(-math.Sqrt2)), func() Op { return v.ExpOfNegative(v.Mul(v.Neg(size), size)) })
	far := v.NegMulAdd(tail, v.Const(2), v.Const(1))
	return v.Or(v.Select(v.Compare(size, Less, v.Const(1)), near, far), v.signOf(x))
}

// normal returns the standard normal distribution function at x, given a way to emit exp(-x²/2). The tail
// past a = |x| is exp(-a²/2)·t·p(t) for t = 1/(a + knee), and p is smooth enough for a short polynomial.
func (v *Vec) normal(x Op, makeBell func() Op) Reg {
	const knee = 4
	far := 1 / (pick(v, 13.0, 30.0) + knee)
	middle, radius := (1.0/knee+far)/2, (1.0/knee-far)/2
	p := interpolate(pick(v, 9, 21), func(u float64) float64 {
		t := middle + float64(radius*u)
		a := 1/t - knee
		return math.Erfc(a/math.Sqrt2) / 2 * math.Exp(a*a/2) / t
	})
	denominator := v.Add(v.magnitude(x), v.Const(knee))
	t := v.Div(v.Const(1), denominator)
	bell := makeBell() // while the division is under way
	u := v.MulAdd(t, v.Const(1/radius), v.Const(-middle/radius))
	tail := v.Mul(v.Mul(t, bell), v.Polynomial(u, p))
	return v.Select(v.inRegister(x), tail, v.Sub(v.Const(1), tail)) // a mask is only its sign bit
}

// interpolate returns the n coefficients of the polynomial that meets f at the Chebyshev nodes of [-1, 1].
func interpolate(n int, f func(float64) float64) []float64 {
	nodes, c := make([]float64, n), make([]float64, n)
	for i := range nodes {
		nodes[i] = math.Cos(math.Pi * (float64(i) + 0.5) / float64(n))
		c[i] = f(nodes[i])
	}
	for order := 1; order < n; order++ { // Newton's divided differences
		for i := n - 1; i >= order; i-- {
			c[i] = (c[i] - c[i-1]) / (nodes[i] - nodes[i-order])
		}
	}
	for order := n - 2; order >= 0; order-- { // multiplied out
		for i := order; i < n-1; i++ {
			c[i] -= float64(nodes[order] * c[i+1])
		}
	}
	return c
}
