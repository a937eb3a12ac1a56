package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
)

// These are the ops of the domain com.microsoft that ONNX Runtime's quantiser writes in its operator format.
// A quantised operand is followed by its scale and its optional zero point.

func init() {
	const domain = "com.microsoft."
	for name, operands := range map[string]int{
		"Add": 2, "Mul": 2, "AveragePool": 1, "GlobalAveragePool": 1, "LeakyRelu": 1, "Sigmoid": 1, "Softmax": 1,
	} {
		translators[domain+"QLinear"+name] = qLinear(translators[name], operands)
	}
	translators[domain+"QLinearConcat"] = one(qLinearConcat)
	translators[domain+"QLinearWhere"] = one(qLinearWhere)
	translators[domain+"QGemm"] = one(qGemm, anything, fixed, anything, anything, fixed, anything, anything, fixed)
}

// dequantisedAt returns a quantised operand as floats.
func (c *call) dequantisedAt(operand int) *value {
	dt := c.working(tensor.Float32)
	x := mul(centred(c, operand, operand+2, 0, dt), perPosition(c, operand+1, 0, dt))
	return &value{node: x, declared: tensor.Float32}
}

// quantisedBy quantises y by the scale at an operand and the zero point after it, to the type of the operand like.
func (c *call) quantisedBy(y *node, scale, like int) *node {
	var zero *node
	if c.has(scale + 1) {
		zero = perPosition(c, scale+1, 0, y.Dtype())
	}
	return c.saturated(div(y, perPosition(c, scale, 0, y.Dtype())), zero, c.in(like).Dtype())
}

// inner applies a standard op, with the call's attributes, to other operands.
func (c *call) inner(t translator, operands ...*value) *node {
	if c.flag("channels_last") {
		onnxfile.Unsupported.With("channels_last is not supported")
	}
	standard, n := *c, *c.Node
	n.Opset = c.int("opset", c.Opset)
	standard.Node, standard.operands = &n, operands
	return t.translate(&standard)[0]
}

// qLinear wraps a standard op of one or two operands.
func qLinear(t translator, operands int) translator {
	return one(func(c *call) *node {
		floats := make([]*value, operands)
		for i := range floats {
			floats[i] = c.dequantisedAt(3 * i)
		}
		return c.quantisedBy(c.inner(t, floats...), 3*operands, 0)
	})
}

func qLinearConcat(c *call) *node {
	var parts []*value
	for i := 2; i < max(len(c.operands), 3); i += 3 {
		parts = append(parts, c.dequantisedAt(i))
	}
	return c.quantisedBy(c.inner(one(concat), parts...), 0, 2)
}

func qLinearWhere(c *call) *node {
	return c.quantisedBy(ops.Where(c.in(0), c.dequantisedAt(1).node, c.dequantisedAt(4).node), 7, 1)
}

// qGemm gives floats unless it has a scale for its result.
func qGemm(c *call) *node {
	c.ranked(0, 2, 2)
	c.ranked(3, 2, 2)
	dt, m := c.yielding(tensor.Float32), gemmProduct(c.flag("transB"))
	var sums *node
	if !c.flag("transA") {
		sums = c.integerSums(m, quantised{c, 0, 2}, quantised{c, 3, 5}, dt)
	}
	if sums == nil {
		a := centred(c, 0, 2, 0, dt)
		if c.flag("transA") {
			a = permute(a, 1, 0)
		}
		sums = m.apply(a, centred(c, 3, 5, 1-m.channelAxis, dt))
	}
	if c.has(6) {
		sums = add(sums, ops.Convert(c.in(6), dt))
	}
	y := mul(sums, ops.Scale(mul(perPosition(c, 1, 0, dt), perPosition(c, 4, 0, dt)), c.float("alpha", 1)))
	if !c.has(7) {
		return y
	}
	return c.quantisedBy(y, 7, 0)
}
