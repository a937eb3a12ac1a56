package layers

import (
	"fmt"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// ChannelDropout is [Dropout] of whole channels of [batch, channels, ...], in each sample by itself:
// PyTorch's Dropout1d, Dropout2d and Dropout3d.
func ChannelDropout(rate float64) nn.Layer {
	return blockDropout("ChannelDropout", rate, 2, "[batch, channels, ...]")
}

// StochasticDepth is [Dropout] of whole samples of [batch, ...], also known as drop path.
// At the end of a [Residual]'s body, it makes those samples skip the block.
func StochasticDepth(rate float64) nn.Layer {
	return blockDropout("StochasticDepth", rate, 1, "[batch, ...]")
}

// blockDropout draws once for each place in the first so many axes.
func blockDropout(name string, rate float64, axes int, layout string) nn.Layer {
	return &plain{fmt.Sprintf("%s %v", name, rate), func(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
		ops.CheckRate(rate)
		spec := graph.SpecOf(x)
		if spec.Rank() < axes {
			fail.Shape.With("input has shape %v, want %s", spec.Shape, layout)
		}
		if !s.Training() || rate == 0 {
			return x, nil
		}
		shape := slices.Repeat([]int{1}, spec.Rank())
		copy(shape, spec.Shape[:axes])
		return op.Mul(x, ops.Dropout(graph.Full(s.Graph(), spec.WithShape(shape...), 1), rate, s.Key()))
	}}
}
