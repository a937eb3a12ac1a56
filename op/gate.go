package op

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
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
	return build("glu", func() *Node {
		spec := graph.SpecOf(x)
		if dtype.Is(spec.Dtype, dtype.Integer|dtype.Bool) {
			fail.Type.With("the operand is %v, want float32 or float64", spec)
		}
		length := spec.Shape[fail.Must(array.Axis(axis, spec.Shape))]
		if length%2 != 0 {
			fail.Shape.With("axis %d of shape %v has length %d, want an even one", axis, spec.Shape, length)
		}
		halves := ops.Split(x, axis, length/2, length/2)
		return ops.Binary(kernel.Mul, halves[0], ops.Activate(kernel.Sigmoid, halves[1]))
	}, x)
}
