package op

import (
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func binary(fn kernel.Operator, a, b *Node) (*Node, error) {
	return build(fn.String(), func() *Node { return ops.Binary(fn, a, b) }, a, b)
}

// Scale returns x times a constant.
func Scale(x *Node, factor float64) (*Node, error) {
	return build("scale", func() *Node { return ops.Scale(x, factor) }, x)
}

// Sum adds x along the given axes, or all if there are none, and drops them. Integers keep their
// type and wrap on overflow, bools are counted as int64, and the sum of nothing is 0.
func Sum(x *Node, axes ...int) (*Node, error) {
	return build("sum", func() *Node { return ops.Sum(x, axes, false) }, x)
}

// Mean averages x along the given axes, or all if there are none, and drops them. The mean of integers
// has their type, never overflows, and is truncated towards zero. That of no floats is NaN.
func Mean(x *Node, axes ...int) (*Node, error) {
	return build("mean", func() *Node { return ops.Sum(x, axes, true) }, x)
}
