package vec

import "math"

// The functions here serve the generated portable code, where those of package math err by too much.

// sincos is math.Sincos, which loses digits near the zeros of a large x, after a more exact reduction.
func sincos(x float64) (sin, cos float64) {
	const high, middle = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54 // of π/2
	n := math.RoundToEven(x * (2 / math.Pi))
	if reducible := n != 0 && math.Abs(x) <= 0x1p44; !reducible {
		return math.Sincos(x)
	}
	sin, cos = math.Sincos(math.FMA(-n, middle, math.FMA(-n, high, x)) - n*(math.Pi/2-high-middle))
	if int64(n)&1 != 0 {
		sin, cos = cos, -sin
	}
	if int64(n)&2 != 0 {
		return -sin, -cos
	}
	return sin, cos
}

func sine(x float64) float64 {
	sin, _ := sincos(x)
	return sin
}

func cosine(x float64) float64 {
	_, cos := sincos(x)
	return cos
}

func tangent(x float64) float64 {
	sin, cos := sincos(x)
	return sin / cos
}

// angle is math.Atan2, which may lose the sign of y where y/x underflows.
func angle(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

// power is math.Pow, which is exact where it can be, unless that has drifted: its error grows with b and log a.
func power(a, b float64) float64 {
	plain := math.Pow(a, b)
	if a == 0 || math.IsInf(a, 0) || math.IsNaN(plain) {
		return plain
	}
	high, low := twofoldLog(math.Abs(a))
	z := float64(high * b)
	e := math.Exp(z)
	careful := math.Copysign(e+e*(math.FMA(high, b, -z)+low*b), plain)
	if e > 0 && math.Abs(careful-plain) > 0x1p-51*e {
		return careful
	}
	return plain
}

// twofoldLog returns log x as high + low, from the series of log((1+s)/(1-s)).
func twofoldLog(x float64) (high, low float64) {
	const ln2High = 0x1.62e42feep-1 // short enough for an exact product with e
	m, e := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, e = 2*m, e-1
	}
	s := (m - 1) / (m + 1)
	lost := math.FMA(-s, m-1, m-1-2*s) / (m + 1)
	series := 0.0
	for k := 23.0; k > 1; k -= 2 {
		series = (series + 2/k) * (s * s)
	}
	whole := float64(e) * ln2High
	first := whole + 2*s
	rest := whole - first + 2*s + (float64(e)*(math.Ln2-ln2High) + 2*lost*(1+s*s) + s*series)
	high = first + rest
	return high, first - high + rest
}
