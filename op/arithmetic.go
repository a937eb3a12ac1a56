package op

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func binary(fn kernel.Operator, a, b *Node) (*Node, error) {
	return build(fn.String(), func() *Node { return ops.Binary(fn, a, b) }, a, b)
}

// Scale returns x times a constant.
func Scale(x *Node, factor float64) (*Node, error) {
	return build("scale", func() *Node {
		// A factor of 1 stays in the graph: it may be 1/n for a batch of one sample, which a trainer must see.
		if factor == 1 && dtype.IsFloat(x.Dtype()) {
			return ops.Binary(kernel.Mul, x, graph.Scalar(x, factor))
		}
		return ops.Scale(x, factor)
	}, x)
}

// Sum adds x along the given axes, or all if there are none, and drops them. Integers keep their
// type and wrap on overflow, bools are counted as int64, and the sum of nothing is 0. See also [KeepAxes].
func Sum(x *Node, axes ...int) (*Node, error) {
	return reduction("sum", x, axes, func(x *Node, axes []int) *Node { return ops.Sum(x, axes, false) })
}

// Mean averages x along the given axes, or all if there are none, and drops them. The mean of integers
// has their type, never overflows, and is truncated towards zero. That of no floats is NaN.
func Mean(x *Node, axes ...int) (*Node, error) {
	return reduction("mean", x, axes, func(x *Node, axes []int) *Node { return ops.Sum(x, axes, true) })
}
