package op

import (
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// PReLU returns x above 0, and weight·x elsewhere. weight has one element, or is [channels] for
// an x of [batch, channels, ...].
func PReLU(x, weight *Node) (*Node, error) {
	return build("prelu", func() *Node {
		shape, slopes := graph.SpecOf(x).Shape, graph.SpecOf(weight)
		var aligned []int
		switch {
		case len(slopes.Shape) > 1:
			fail.Shape.With("weight has shape %v, want at most one axis", slopes.Shape)
		case slopes.Len() == 1:
		case len(shape) < 2 || shape[1] != slopes.Len():
			fail.Shape.With("x has shape %v, want [batch, %d, ...] to match weight", shape, slopes.Len())
		default:
			aligned = append([]int{shape[1]}, slices.Repeat([]int{1}, len(shape)-2)...)
		}
		return ops.Binary(kernel.PReLU, x, graph.Reshape(weight, aligned))
	}, x, weight)
}

// GLU returns a·sigmoid(b), where a and b are the two halves of x along axis.
func GLU(x *Node, axis int) (*Node, error) {
	return build("glu", func() *Node { return ops.GLU(x, axis) }, x)
}
