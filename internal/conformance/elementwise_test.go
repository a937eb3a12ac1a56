package conformance

import (
	"github.com/nn/nn"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

func init() {
	for name, apply := range map[string]func(*nn.Node) (*nn.Node, error){
		"sin": op.Sin, "cos": op.Cos, "tan": op.Tan, "asin": op.Asin, "acos": op.Acos, "atan": op.Atan,
		"sinh": op.Sinh, "cosh": op.Cosh, "asinh": op.Asinh, "acosh": op.Acosh, "atanh": op.Atanh,
		"log1p": op.Log1p, "expm1": op.Expm1, "erf": op.Erf, "reciprocal": op.Reciprocal, "rsqrt": op.Rsqrt,
		"sign": op.Sign, "floor": op.Floor, "ceil": op.Ceil, "round": op.Round, "isnan": op.IsNaN, "isinf": op.IsInf,
		"logical_not": op.LogicalNot, "bitwise_not": op.BitwiseNot,
	} {
		register(name, func(c *trial) {
			c.runOp(func(in []*nn.Node) (*nn.Node, error) { return apply(in[0]) }, c.args("x")...)
		})
	}
	for name, apply := range map[string]func(a, b *nn.Node) (*nn.Node, error){
		"maximum": op.Maximum, "minimum": op.Minimum, "atan2": op.Atan2, "pow": op.Power,
		"remainder": op.Mod, "fmod": op.FMod,
		"logical_and": op.LogicalAnd, "logical_or": op.LogicalOr, "logical_xor": op.LogicalXor,
		"bitwise_and": op.BitwiseAnd, "bitwise_or": op.BitwiseOr, "bitwise_xor": op.BitwiseXor,
		"bitwise_left_shift": op.BitwiseLeftShift, "bitwise_right_shift": op.BitwiseRightShift,
	} {
		register(name, func(c *trial) {
			c.runOp(func(in []*nn.Node) (*nn.Node, error) { return apply(in[0], in[1]) }, c.args("a", "b")...)
		})
	}
	registerActivation("gelu_tanh", layers.GELUTanh, op.GELUTanh)
	registerActivation("selu", layers.SELU, op.SELU)
	registerActivation("mish", layers.Mish, op.Mish)
	registerActivation("hardsigmoid", layers.HardSigmoid, op.HardSigmoid)
	registerActivation("hardswish", layers.HardSwish, op.HardSwish)
	registerActivation("logsigmoid", layers.LogSigmoid, op.LogSigmoid)
	registerSoftmax("glu", layers.GLU, op.GLU)
	register("prelu",
		func(c *trial) { c.runLayer(layers.NewPReLU(c.shape("weight")[0]), c.input("x")) },
		func(c *trial) {
			c.runOp(func(in []*nn.Node) (*nn.Node, error) { return op.PReLU(in[0], in[1]) }, c.args("x", "weight")...)
		})
}
