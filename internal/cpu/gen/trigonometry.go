package main

import "math"

// quarterTurns is |x| as a number of quarter turns, and an angle within an eighth of a turn of 0.
type quarterTurns struct {
	count        Reg // shifted, so that the number is in the low bits
	sine, cosine Reg // of the angle; NaN where |x| is too large for three parts of π/2
}

func (v *Vec) quarterTurns(x Op) quarterTurns {
	const (
		high32, middle32 = 0x1.921fb6p0, -0x1.777a5cp-25
		high64, middle64 = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	)
	size := v.magnitude(x)
	count := v.MulAdd(size, v.Const(2/math.Pi), v.shifter())
	n, r := v.Sub(count, v.shifter()), v.nanAbove(size, size, pick(v, 0x1p17, 0x1p44))
	for _, part := range pick(v,
		[]float64{high32, middle32, math.Pi/2 - high32 - middle32},
		[]float64{high64, middle64, math.Pi/2 - high64 - middle64},
	) {
		v.Packed("VFNMADD231", v.Const(part), n, r)
	}
	square := v.Mul(r, r)
	sine := v.MulAdd(v.Mul(r, square), v.Polynomial(square, alternating(1, pick(v, 5, 9))[1:]), r)
	return quarterTurns{count, sine, v.Polynomial(square, alternating(0, pick(v, 6, 9)))}
}

// alternating returns 1/first!, -1/(first+2)! and so on, for a first of 0 or 1.
func alternating(first, terms int) []float64 {
	series := []float64{1}
	for k := first + 2; len(series) < terms; k += 2 {
		series = append(series, -series[len(series)-1]/float64(k*(k-1)))
	}
	return series
}

// sineOf returns the sine of the whole angle.
func (v *Vec) sineOf(q quarterTurns) Reg {
	return v.Xor(v.Select(v.bitAsSign(q.count, 0), q.cosine, q.sine), v.signOf(v.bitAsSign(q.count, 1)))
}

func (v *Vec) sin(x Op) Reg { return v.Xor(v.sineOf(v.quarterTurns(x)), v.signOf(x)) }

func (v *Vec) cos(x Op) Reg {
	q := v.quarterTurns(x)
	q.count = v.Add(q.count, v.Const(1))
	return v.sineOf(q)
}

func (v *Vec) tan(x Op) Reg {
	q := v.quarterTurns(x)
	odd := v.bitAsSign(q.count, 0)
	ratio := v.Div(v.Select(odd, q.cosine, q.sine), v.Select(odd, q.sine, q.cosine))
	return v.Xor(ratio, v.Xor(odd, v.signOf(x)))
}

// atan2 finds the angle in the first octant, and reflects it. It is NaN for two zeros or two infinities.
func (v *Vec) atan2(y, x Op) Reg {
	rise, run := v.magnitude(y), v.magnitude(x)
	steep := v.Compare(run, Less, rise)
	t := v.Div(v.Select(steep, run, rise), v.Select(steep, rise, run))
	angle := v.oddFunction(t, 1, pick(v, 9, 20), math.Atan)
	angle = v.Select(steep, v.Sub(v.Const(math.Pi/2), angle), angle)
	angle = v.Select(v.inRegister(x), v.Sub(v.Const(math.Pi), angle), angle) // a mask is only its sign bit
	return v.Or(angle, v.signOf(y))
}

// oddFunction returns f(x) for |x| ≤ 1, as x·(slope + x²·p(x²)) for a polynomial p.
func (v *Vec) oddFunction(x Reg, slope float64, terms int, f func(float64) float64) Reg {
	p := interpolate(terms, func(u float64) float64 {
		t := math.Sqrt((u + 1) / 2)
		return (f(t) - float64(slope*t)) / (t * t * t)
	})
	square := v.Mul(x, x)
	rest := v.Mul(v.Mul(x, square), v.Polynomial(v.MulAdd(square, v.Const(2), v.Const(-1)), p))
	v.AddProduct(rest, x, v.Const(slope))
	return rest
}
