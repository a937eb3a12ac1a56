package op

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// The element-wise functions here take integers as well as floats, and are exact on them.

// Maximum returns the larger of a and b, broadcast as in [Add]. They are floats, integers or bools.
// NaN propagates, and a tie gives each half of the gradient.
func Maximum(a, b *Node) (*Node, error) { return realBinary(kernel.Maximum, kernel.IntMaximum, a, b) }

// Minimum is [Maximum] for the smaller.
func Minimum(a, b *Node) (*Node, error) { return realBinary(kernel.Minimum, kernel.IntMinimum, a, b) }

// Mod returns the remainder of a/b with the sign of b, broadcast as in [Add]: torch.remainder, and Python's %.
// A b of 0 gives NaN for floats, and an error for integers.
func Mod(a, b *Node) (*Node, error) { return realBinary(kernel.Mod, kernel.IntMod, a, b) }

// FMod is [Mod] with the sign of a: torch.fmod, and Go's %.
func FMod(a, b *Node) (*Node, error) { return realBinary(kernel.FMod, kernel.IntFMod, a, b) }

// Power is [Pow] with an array of exponents, broadcast as in [Add]. Both operands have gradients.
// Integers wrap, and their negative powers are truncated towards zero.
func Power(base, exponent *Node) (*Node, error) {
	return realBinary(kernel.Power, kernel.IntPower, base, exponent)
}

func realBinary(onFloats kernel.Operator, onIntegers kernel.IntegerOperator, a, b *Node) (*Node, error) {
	return build(onFloats.String(), func() *Node { return ops.RealBinary(onFloats, onIntegers, a, b) }, a, b)
}

// Abs returns |x|. Its gradient at 0 is 0. The lowest signed integer wraps to itself.
func Abs(x *Node) (*Node, error) { return build("abs", func() *Node { return ops.Abs(x) }, x) }

// Clamp limits x to [low, high]. Either may be infinite; otherwise an integer type must hold it.
// The gradient passes where x is within that range, ends included.
func Clamp(x *Node, low, high float64) (*Node, error) {
	return build("clamp", func() *Node { return ops.Clamp(x, low, high) }, x)
}

// Floor rounds down. Like [Ceil], [Round] and [Sign], it keeps the element type and has a gradient of 0.
func Floor(x *Node) (*Node, error) { return step(kernel.Floor, x, ops.StopGradient) }

// Ceil rounds up.
func Ceil(x *Node) (*Node, error) { return step(kernel.Ceil, x, ops.StopGradient) }

// Round rounds to the nearest whole number, and a tie to the even one.
func Round(x *Node) (*Node, error) { return step(kernel.Round, x, ops.StopGradient) }

// Sign returns 1 above 0, -1 below, and 0 for 0 and NaN.
func Sign(x *Node) (*Node, error) {
	return step(kernel.Sign, x, func(x *Node) *Node {
		if dtype.Is(x.Dtype(), dtype.Signed) {
			x = ops.IntegerBinary(kernel.IntMaximum, x, graph.Scalar(x, -1))
		}
		return ops.IntegerBinary(kernel.IntMinimum, x, graph.Scalar(x, 1))
	})
}

// IsNaN returns 1 where x is NaN and 0 elsewhere, in the type of x, as [Equal] does.
func IsNaN(x *Node) (*Node, error) { return compare("is nan", kernel.NotEqual, x, x) }

// IsInf is [IsNaN] for either infinity.
func IsInf(x *Node) (*Node, error) {
	return step(kernel.IsInf, x, func(x *Node) *Node { return ops.IntegerBinary(kernel.IntXor, x, x) })
}

func step(fn kernel.Function, x *Node, onIntegers func(*Node) *Node) (*Node, error) {
	return build(fn.String(), func() *Node { return ops.Step(fn, x, onIntegers) }, x)
}
