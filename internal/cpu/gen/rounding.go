package main

import "math"

// signOf returns the sign bit of x alone.
func (v *Vec) signOf(x Op) Reg { return v.And(x, v.Const(math.Copysign(0, -1))) }

func (v *Vec) copySign(x, sign Op) Reg { return v.Or(v.magnitude(x), v.signOf(sign)) }

// wholeAbove is the size from which every number is whole.
func (v *Vec) wholeAbove() float64 { return pick(v, 0x1p23, 0x1p52) }

// shifter, added to a number of less than half of wholeAbove, rounds it and leaves it in the low bits.
func (v *Vec) shifter() Mem { return v.Const(1.5 * v.wholeAbove()) }

// bitAsSign shifts a bit of x to where the sign is.
func (v *Vec) bitAsSign(x Reg, bit int) Reg { return v.shiftLeft(x, 8*v.Size-1-bit) }

func (v *Vec) shiftLeft(x Reg, bits int) Reg {
	shifted := v.Reg()
	v.emit(pick(v, "VPSLLD", "VPSLLQ"), U8(bits), x, shifted)
	return shifted
}

// nanAbove returns y where size is at most limit, and NaN elsewhere.
func (v *Vec) nanAbove(y, size Op, limit float64) Reg {
	return v.Or(y, v.Compare(size, NotLessOrEqual, v.Const(limit))) // all ones is a NaN
}

// The modes of VROUND, with no exception for an inexact result.
const toNearest, down U8 = 8, 9

func (v *Vec) rounded(x Op, mode U8) Reg {
	if v.Wide() {
		return v.apply("VRNDSCALE", mode, v.inRegister(x))
	}
	return v.apply("VROUND", mode, v.inRegister(x))
}

func (v *Vec) round(x Op) Reg { return v.rounded(x, toNearest) }
func (v *Vec) floor(x Op) Reg { return v.rounded(x, down) }

// fmod is exact, or NaN where the quotient has too many digits.
func (v *Vec) fmod(a, b Op) Reg {
	dividend, divisor := v.magnitude(a), v.magnitude(b)
	quotient := v.Div(dividend, divisor)
	rest := v.NegMulAdd(v.Sub(v.Add(quotient, v.shifter()), v.shifter()), divisor, dividend)
	rest = v.Add(rest, v.And(v.Compare(rest, Less, v.Const(0)), divisor))
	rest = v.Select(v.Compare(dividend, Less, divisor), dividend, rest)
	return v.Or(v.nanAbove(rest, quotient, v.wholeAbove()/4), v.signOf(a))
}
