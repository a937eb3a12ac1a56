package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// isPerChannel reports whether n varies only along axis 1 of x, over all of it, and adds no axis to x.
func isPerChannel(n, x *Node) bool {
	own, whole := graph.SpecOf(n), graph.SpecOf(x)
	axis := 1 - (whole.Rank() - own.Rank())
	return (axis == 0 || axis == 1) && own.Len() == whole.Shape[1] && own.Shape[axis] == whole.Shape[1]
}

func bareConv() opPattern[ConvOp] {
	return stepOf(func(op ConvOp, _ *graph.Step) bool { return op.Fn == kernel.Identity })
}

// biasIntoConv fuses conv(…) + bias.
func biasIntoConv() rule {
	conv, bias := bareConv(), anyNode()
	return rule{sumOf(conv.pattern, bias), func(m *match) *Node {
		op, in := conv.in(m)
		if in[2] != nil || !isPerChannel(m.node(bias), m.node(conv.pattern)) {
			return nil
		}
		return graph.Apply(op, in[0], in[1], asVector(m.node(bias)))
	}}
}

// affineIntoConv folds conv(…)·scale + shift, which is how some exporters write a batch normalisation.
func affineIntoConv() rule {
	// A snapshot folds its parameters once, but would fold a constant of the graph in every run.
	varying := func() *pattern {
		return &pattern{holds: func(n *Node) bool {
			_, constant := graph.MadeBy[graph.ConstantOp](n)
			return constant == nil
		}}
	}
	conv, scale, shift := bareConv(), varying(), varying()
	return rule{sumOf(productOf(conv.pattern, scale), shift), func(m *match) *Node {
		op, in := conv.in(m)
		if y := m.node(conv.pattern); !isPerChannel(m.node(scale), y) || !isPerChannel(m.node(shift), y) {
			return nil
		}
		planes := kernel.Planes{Batch: op.Batch, Channels: op.OutChannels, Plane: op.Out.Volume()}
		weight := asVector(m.node(scale))
		return graph.Apply(ConvNormOp{op.Convolution, PlaneNormOp{Planes: planes, Fixed: true, Affine: true}},
			in[0], in[1], in[2], nil, filledLike(weight, 1), weight, asVector(m.node(shift)))
	}}
}
