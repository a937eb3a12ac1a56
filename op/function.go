package op

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// The functions in this file work element by element, on floats. NaN stays NaN.

// Exp returns e^x.
func Exp(x *Node) (*Node, error) { return mapped(kernel.Exp, x) }

// Log returns the natural logarithm: -Inf at 0, and NaN below.
func Log(x *Node) (*Node, error) { return mapped(kernel.Log, x) }

// Sqrt returns the square root, which is NaN below 0.
func Sqrt(x *Node) (*Node, error) { return mapped(kernel.Sqrt, x) }

// Abs returns |x|. Its gradient at 0 is 0.
func Abs(x *Node) (*Node, error) { return mapped(kernel.Abs, x) }

// Neg returns -x, for any element type.
func Neg(x *Node) (*Node, error) { return build("neg", func() *Node { return ops.Scale(x, -1) }, x) }

// Pow returns x to a constant power. Unless that is whole, the result for a negative x is NaN.
func Pow(x *Node, exponent float64) (*Node, error) {
	return build("pow", func() *Node { return ops.Pow(x, exponent) }, x)
}

// Clamp limits x to [low, high]; either may be infinite. The gradient passes where x is within
// that range, ends included.
func Clamp(x *Node, low, high float64) (*Node, error) {
	return build("clamp", func() *Node {
		if ordered := low <= high; !ordered {
			fail.With("the range is [%v, %v], want low at most high", low, high)
		}
		return ops.Map(kernel.Formula{Fn: kernel.Clamp, P: low, Q: high}, x)
	}, x)
}

// LeakyReLU returns x above 0, and slope·x elsewhere. PyTorch's default slope is 0.01.
func LeakyReLU(x *Node, slope float64) (*Node, error) {
	return mappedWith(kernel.LeakyReLU, x, "slope", slope)
}

// ELU returns x above 0, and alpha·(e^x - 1) elsewhere. PyTorch's default alpha is 1.
func ELU(x *Node, alpha float64) (*Node, error) { return mappedWith(kernel.ELU, x, "alpha", alpha) }

// GELU returns x·(1 + erf(x/√2))/2: the exact form, not the one with tanh.
func GELU(x *Node) (*Node, error) { return mapped(kernel.GELU, x) }

// SiLU returns x·sigmoid(x), also called swish.
func SiLU(x *Node) (*Node, error) { return mapped(kernel.SiLU, x) }

// Softplus returns log(1 + e^x) or, as PyTorch does above 20, x itself.
func Softplus(x *Node) (*Node, error) { return mappedWith(kernel.Softplus, x, "threshold", 20) }

func mapped(fn kernel.Function, x *Node) (*Node, error) { return mappedWith(fn, x, "", 0) }

func mappedWith(fn kernel.Function, x *Node, name string, constant float64) (*Node, error) {
	return build(fn.String(), func() *Node {
		ops.RequireFinite(name, constant)
		return ops.Map(kernel.Formula{Fn: fn, P: constant}, x)
	}, x)
}

// StopGradient returns x, of any element type, as a constant: no gradient flows back through it.
func StopGradient(x *Node) (*Node, error) {
	return build("stop gradient", func() *Node { return ops.StopGradient(x) }, x)
}
