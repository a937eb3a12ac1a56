package op

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/ops"
)

// KeepAxes goes among the axes of any reduction, and leaves the reduced ones in the result with length 1,
// as PyTorch's keepdim does: Sum(x, -1, KeepAxes).
const KeepAxes = math.MinInt32 + 1

// reduction builds f, which drops the axes that it is given, and honours KeepAxes.
func reduction(name string, x *Node, axes []int, f func(*Node, []int) *Node) (*Node, error) {
	return build(name, func() *Node {
		named := slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return axis == KeepAxes })
		if len(named) == len(axes) {
			return f(x, named)
		}
		return ops.Restored(f(x, named), x, named)
	}, x)
}

// Prod multiplies x along the given axes, or all if there are none, and drops them. Types are as in [Sum],
// and the product of nothing is 1. The gradient is exact where x has zeros.
func Prod(x *Node, axes ...int) (*Node, error) { return reduction("prod", x, axes, ops.Prod) }

// Var returns the unbiased variance of floats, with axes as in [Sum]. That of fewer than 2 elements is NaN.
func Var(x *Node, axes ...int) (*Node, error) { return VarWith(x, 1, axes...) }

// VarWith is [Var] that divides by the count less correction: 0 gives the biased variance.
func VarWith(x *Node, correction float64, axes ...int) (*Node, error) {
	return reduction("var", x, axes, func(x *Node, axes []int) *Node { return ops.Var(x, correction, axes) })
}

// Std returns the square root of [Var]. Where that is 0, so is the gradient.
func Std(x *Node, axes ...int) (*Node, error) { return StdWith(x, 1, axes...) }

// StdWith is [Std] with a correction as in [VarWith].
func StdWith(x *Node, correction float64, axes ...int) (*Node, error) {
	return reduction("std", x, axes, func(x *Node, axes []int) *Node { return ops.Std(x, correction, axes) })
}

// Norm returns the Euclidean norm of floats, with axes as in [Sum]. Where it is 0, so is the gradient.
func Norm(x *Node, axes ...int) (*Node, error) { return NormWith(x, 2, axes...) }

// NormWith is [Norm] of order p, (Σ|x|^p)^(1/p), as torch.linalg.vector_norm. Order +Inf gives the largest
// magnitude, -Inf the smallest, and 0 the number of elements that are not zero.
func NormWith(x *Node, p float64, axes ...int) (*Node, error) {
	return reduction("norm", x, axes, func(x *Node, axes []int) *Node { return ops.Norm(x, p, axes) })
}

// Normalize returns x/max(|x|, 1e-12), with the Euclidean norm along axis. A row of zeros stays zeros,
// and has a finite gradient.
func Normalize(x *Node, axis int) (*Node, error) { return NormalizeWith(x, axis, 2, 1e-12) }

// NormalizeWith is [Normalize] with a norm of order p, as in [NormWith], and epsilon for 1e-12.
func NormalizeWith(x *Node, axis int, p, epsilon float64) (*Node, error) {
	return build("normalize", func() *Node { return ops.Normalize(x, axis, p, epsilon) }, x)
}

// CosineSimilarity returns a·b/(max(|a|, 1e-8)·max(|b|, 1e-8)) along axis, and drops it.
// a and b broadcast as in [Add], and axis is one of their common shape.
func CosineSimilarity(a, b *Node, axis int) (*Node, error) {
	return build("cosine similarity", func() *Node { return ops.CosineSimilarity(a, b, axis, 1e-8) }, a, b)
}

// LogSumExp returns log Σ exp(x) of floats without overflow, with axes as in [Sum]. That of nothing is -Inf.
func LogSumExp(x *Node, axes ...int) (*Node, error) {
	return reduction("logsumexp", x, axes, ops.LogSumExp)
}

// Any returns, as bools, whether some element is not 0 or false, with axes as in [Sum]. NaN counts as true.
func Any(x *Node, axes ...int) (*Node, error) { return reduction("any", x, axes, ops.Any) }

// All is [Any] for every element. It is true of no elements.
func All(x *Node, axes ...int) (*Node, error) { return reduction("all", x, axes, ops.All) }

// CumSum returns the running sums along axis. Types are as in [Sum], and floats are added as float64.
func CumSum(x *Node, axis int) (*Node, error) {
	return build("cumsum", func() *Node { return ops.CumSum(x, axis) }, x)
}

// CumProd is [CumSum] for products. The gradient is exact where x has zeros.
func CumProd(x *Node, axis int) (*Node, error) {
	return build("cumprod", func() *Node { return ops.CumProd(x, axis) }, x)
}
