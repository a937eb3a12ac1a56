package attention

import (
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// paddingBound is far above any ordinary feature, and far below what overflows in a layer.
const paddingBound = 1e4

// tamed checks x, and bounds the steps that the mask's Starts and Lengths make padding. If those overflowed,
// their gradients of 0 would turn a weight's into NaN.
func tamed(s *nn.Scope, name string, x *nn.Node, width int, mask Mask) *nn.Node {
	batch, steps := checkSequences(name, x, width)
	if mask.Lengths == nil && mask.Starts == nil || !dtype.IsFloat(x.Dtype()) {
		return x
	}
	type bounds struct {
		starts, lengths *nn.Node
		batch, steps    int
		dt              kernel.Dtype
	}
	bound := core(s).Shared(bounds{mask.Starts, mask.Lengths, batch, steps, x.Dtype()}, func() *nn.Node {
		within := ops.Attention{Starts: mask.Starts, Lengths: mask.Lengths}
		isStep := within.Reached(within.Settle(kernel.AttentionGeometry{Batch: batch, Queries: 1, Keys: steps}), x)
		return ops.Where(ops.Reshape(isStep, batch, steps, 1), graph.Scalar(x, math.Inf(1)), graph.Scalar(x, paddingBound))
	})
	return ops.Binary(kernel.Minimum, ops.Binary(kernel.Maximum, x, ops.Scale(bound, -1)), bound)
}
