package onnxops

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// pair returns the two operands. Before opset 7, the second lines up with an axis of the first.
func pair(c *call) (x, y *node) {
	x, y = c.in(0), c.in(1)
	if c.Opset < 7 && c.flag("broadcast") && c.Attribute("axis") != nil {
		y = reshape(y, array.Append(shapeOf(y), ones(max(x.Dims()-y.Dims()-c.axis(0), 0))...)...)
	}
	return x, y
}

func arithmetic(fn kernel.Operator) translator {
	return one(func(c *call) *node {
		x, y := pair(c)
		if (fn == kernel.Mul || fn == kernel.Div) && x.Dtype() == y.Dtype() && c.isNumber(1) && c.knownFloat(1) == 1 {
			return x
		}
		return ops.Binary(fn, x, y)
	})
}

func binary(f func(x, y *node) (*node, error)) translator {
	return one(func(c *call) *node { return fail.Must(f(pair(c))) })
}

func comparison(f func(x, y *node) (*node, error)) translator {
	return one(func(c *call) *node { return truth(fail.Must(f(pair(c)))) })
}

func combine(operands []*node, f func(x, y *node) *node) *node {
	result := operands[0]
	for _, x := range operands[1:] {
		result = f(result, x)
	}
	return result
}

func bitShift(c *call) *node {
	c.require("direction")
	if c.choice("direction", "LEFT", "RIGHT") == "LEFT" {
		return ops.IntegerBinary(kernel.IntShiftLeft, c.in(0), c.in(1))
	}
	return ops.IntegerBinary(kernel.IntShiftRight, c.in(0), c.in(1))
}

func remainder(c *call) *node {
	if c.flag("fmod") {
		return fail.Must(op.FMod(pair(c)))
	}
	return fail.Must(op.Mod(pair(c)))
}

// power has the type of its base, whatever that of the exponent.
func power(c *call) *node {
	x, y := pair(c)
	if isFloat(x) && c.isNumber(1) {
		if exponent := c.knownFloat(1); exponent == 0.5 || exponent == math.Trunc(exponent) && math.Abs(exponent) <= 8 {
			return ops.Pow(x, exponent)
		}
	}
	raise := func(x *node) *node { return fail.Must(op.Power(x, ops.Convert(y, x.Dtype()))) }
	if isFloat(y) {
		return inFloats(x, raise)
	}
	return raise(x)
}
