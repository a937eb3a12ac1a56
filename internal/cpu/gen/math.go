package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// The functions here need about 4 registers, propagate NaN, and err by a few units in the last place.

// Exp returns e^x. Results below 1.5 times the smallest normal number are 0.
func (v *Vec) Exp(x Op) Reg { return v.ExpOfNegative(v.Min(v.Const(pick(v, 89.0, 710.0)), x)) }

// ExpOfNegative is Exp without the guard against overflow.
func (v *Vec) ExpOfNegative(x Op) Reg {
	r, half := v.reduceExp(v.Max(v.Const(pick(v, -87.3, -708.4)), x))
	doubled := []float64{2, 2}
	for _, c := range v.expSeries() {
		doubled = append(doubled, 2*c)
	}
	return v.Mul(v.Polynomial(r, doubled), half)
}

// Tanh returns h/(h+1) for h = (e^2x - 1)/2, which is formed without cancellation near 0.
func (v *Vec) Tanh(x Op) Reg {
	bounded := v.Max(v.Const(-20), v.Min(v.Const(20), x))
	h := v.halfExpMinusOne(v.Add(bounded, bounded))
	return v.Div(h, v.Add(h, v.Const(1)))
}

// Polynomial returns Σ coefficients[i]·x^i.
func (v *Vec) Polynomial(x Reg, coefficients []float64) Reg {
	last := len(coefficients) - 1
	sum := v.Load(v.Const(coefficients[last]))
	for i := last - 1; i >= 0; i-- {
		v.Packed("VFMADD213", v.Const(coefficients[i]), x, sum)
	}
	return sum
}

// reduceExp overwrites x with r = x - n·ln 2, where |r| ≤ ln 2/2, and also returns 2^(n-1).
// Half of 2^n is finite wherever e^x is.
func (v *Vec) reduceExp(x Reg) (r, half Reg) {
	// Adding this rounds to an integer, and leaves the exponent field of 2^(n-1) in the low bits.
	shifter := v.Const(pick(v, 0x1.8p23+126, 0x1.8p52+1022))
	half = v.MulAdd(x, v.Const(math.Log2E), shifter)
	n := v.Sub(half, shifter)
	const ln2High = 0x1.62e43p-1 // exact in both types
	v.Packed("VFNMADD231", v.Const(ln2High), n, x)
	v.Packed("VFNMADD231", v.Const(math.Ln2-ln2High), n, x)
	v.emit(pick(v, "VPSLLD", "VPSLLQ"), operand.U8(pick(v, 23, 52)), half, half)
	return x, half
}

// expSeries returns a polynomial for (e^r - 1 - r)/r² on |r| ≤ ln 2/2: the Taylor series,
// with its high terms traded for lower ones by way of Chebyshev polynomials.
func (v *Vec) expSeries() []float64 {
	const terms, radius = 18, math.Ln2 / 2
	series := []float64{0.5}
	for i := 1; i < terms; i++ {
		series = append(series, series[i-1]/float64(i+2))
	}
	chebyshev := [terms][terms]float64{{1}, {0, 1 / radius}}
	for n := 2; n < terms; n++ {
		for i := range n + 1 {
			if chebyshev[n][i] = -chebyshev[n-2][i]; i > 0 {
				chebyshev[n][i] += float64(2 / radius * chebyshev[n-1][i-1])
			}
		}
	}
	kept := pick(v, 5, 10)
	for n := terms - 1; n >= kept; n-- {
		multiple := series[n] / chebyshev[n][n]
		for i := range n {
			series[i] -= float64(multiple * chebyshev[n][i]) // the conversion forbids fusing, on any host
		}
	}
	return series[:kept]
}
