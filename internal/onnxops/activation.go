package onnxops

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

func function(fn kernel.Function) translator {
	return one(func(c *call) *node { return inFloats(c.in(0), func(x *node) *node { return apply(fn, x) }) })
}

func unary(f func(*node) (*node, error)) translator {
	return one(func(c *call) *node { return fail.Must(f(c.in(0))) })
}

func relu(c *call) *node {
	x := c.in(0)
	if isFloat(x) {
		return apply(kernel.ReLU, x)
	}
	return maximum(x, number(x, 0))
}

func celu(c *call) *node {
	alpha := c.float("alpha", 1)
	return ops.Scale(apply(kernel.ELU, ops.Scale(c.in(0), 1/alpha), 1), alpha)
}

func selu(c *call) *node {
	return ops.Scale(apply(kernel.ELU, c.in(0), c.float("alpha", 1.6732632)), c.float("gamma", 1.050701))
}

func gelu(c *call) *node {
	if c.choice("approximate", "none", "tanh") == "tanh" {
		return apply(kernel.GELUTanh, c.in(0))
	}
	return apply(kernel.GELU, c.in(0))
}

func swish(c *call) *node {
	x := c.in(0)
	return mul(x, apply(kernel.Sigmoid, ops.Scale(x, c.float("alpha", 1))))
}

func hardSigmoid(x *node, alpha, beta float64) *node {
	if math.Abs(6*alpha-1) < 1e-6 && beta == 0.5 {
		return apply(kernel.HardSigmoid, x)
	}
	return apply(kernel.Clamp, plus(ops.Scale(x, alpha), beta), 0, 1)
}

func softsign(x *node) *node { return div(x, plus(ops.Abs(x), 1)) }

func thresholded(x *node, alpha float64) *node {
	return ops.Where(less(number(x, alpha), x), x, number(x, 0))
}

func shrink(c *call) *node {
	bias, lambda := c.float("bias", 0), c.float("lambd", 0.5)
	return inFloats(c.in(0), func(x *node) *node {
		above := ops.Where(less(number(x, lambda), x), plus(x, -bias), number(x, 0))
		return ops.Where(less(x, number(x, -lambda)), plus(x, bias), above)
	})
}

func prelu(c *call) *node {
	x, slope := c.in(0), c.in(1)
	if c.Opset < 7 && slope.Dims() == 1 && x.Dims() > 1 {
		slope = along(slope, 1, x.Dims())
	}
	return inFloats(x, func(x *node) *node { return ops.Binary(kernel.PReLU, x, ops.Convert(slope, x.Dtype())) })
}

// clip gives the upper bound where the bounds cross.
func clip(c *call) *node {
	x := c.in(0)
	if varies := func(i int) bool { return c.has(i) && !c.isNumber(i) }; !isFloat(x) || varies(1) || varies(2) {
		if c.has(1) {
			x = maximum(x, c.in(1))
		}
		if c.has(2) {
			x = minimum(x, c.in(2))
		}
		return x
	}
	bound := func(name string, operand, sign int) float64 {
		if c.has(operand) {
			return c.knownFloat(operand)
		}
		return c.float(name, float32(math.Inf(sign)))
	}
	low, high := bound("min", 1, -1), bound("max", 2, 1)
	return apply(kernel.Clamp, x, min(low, high), high)
}

func isNaN(x *node) *node { return truth(fail.Must(op.IsNaN(x))) }

func isInf(c *call) *node {
	x := c.in(0)
	found := truth(fail.Must(op.IsInf(x)))
	if c.int("detect_negative", 1) == 0 {
		found = ops.IntegerBinary(kernel.IntAnd, found, truth(less(number(x, 0), x)))
	}
	if c.int("detect_positive", 1) == 0 {
		found = ops.IntegerBinary(kernel.IntAnd, found, truth(less(x, number(x, 0))))
	}
	return found
}

// overAxis is for the family of Softmax. Before opset 13, they take all axes from the given one on as one.
func overAxis(f func(c *call, x *node, axis int) *node) translator {
	return one(func(c *call) *node {
		x := c.in(0)
		if c.Opset >= 13 {
			return f(c, x, c.axis(-1))
		}
		shape, axis := shapeOf(x), c.axis(1)
		return reshape(f(c, reshape(x, array.Append(shape[:axis], array.Product(shape[axis:]))...), axis), shape...)
	})
}

func hardmax(c *call, x *node, axis int) *node {
	best := ops.Unsqueeze(ops.ArgMax(x, []int{axis}), axis)
	return ops.Convert(equal(best, along(counting(c, shapeOf(x)[axis]), axis, x.Dims())), x.Dtype())
}

// dropout drops only if both the file and the model are in training mode.
func dropout(c *call) []*node {
	x, rate := c.in(0), 0.0
	if c.has(2) && c.knownInt(2) != 0 {
		if rate = 0.5; c.has(1) {
			rate = c.knownFloat(1)
		}
	}
	if rate == 0 {
		kept := ops.Full(x.Graph(), tensor.Bool, 1, shapeOf(x))
		if c.Opset < 10 {
			kept = ops.Convert(kept, x.Dtype())
		}
		return []*node{x, kept}
	}
	if c.scope.Mode() != engine.Training {
		onnxfile.Unsupported.With("it draws random numbers outside training; export the model in evaluation mode")
	}
	key := c.key()
	return []*node{ops.Dropout(x, rate, key), truth(ops.Dropout(ops.Full(x.Graph(), x.Dtype(), 1, shapeOf(x)), rate, key))}
}
