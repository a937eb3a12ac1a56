package op

import (
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// The functions here and in elementwise.go work element by element. NaN stays NaN.

// Neg returns -x, for any element type.
func Neg(x *Node) (*Node, error) { return build("neg", func() *Node { return ops.Scale(x, -1) }, x) }

// Pow returns x to a constant power. Unless that is whole, the result for a negative x is NaN.
func Pow(x *Node, exponent float64) (*Node, error) {
	return build("pow", func() *Node { return ops.Pow(x, exponent) }, x)
}

// Softplus returns log(1 + e^x) or, as PyTorch does above 20, x itself.
func Softplus(x *Node) (*Node, error) { return mapped(kernel.Softplus, x, 20) }

// mapped applies a row of the table, whose constants must be finite.
func mapped(fn kernel.Function, x *Node, constants ...float64) (*Node, error) {
	return build(fn.String(), func() *Node {
		for i, name := range fn.Row().Constants {
			ops.RequireFinite(name, constants[i])
		}
		return ops.Map(kernel.NewFormula(fn, constants...), x)
	}, x)
}

// StopGradient returns x, of any element type, as a constant: no gradient flows back through it.
func StopGradient(x *Node) (*Node, error) {
	return build("stop gradient", func() *Node { return ops.StopGradient(x) }, x)
}
