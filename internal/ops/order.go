package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ArgMax returns the position of the largest element among the given axes, or all, in row-major order.
func ArgMax(x *Node, axes []int) *Node {
	shape := orderedSpec(x).Shape
	chosen, n := chosenAxes(shape, axes), reducedLength(x, axes)
	if n == 0 {
		fail.Shape.With("axes %v of shape %v are empty, so they have no largest or smallest element", axes, shape)
	}
	var kept, reduced []int
	for axis := range shape {
		if chosen[axis] {
			reduced = append(reduced, axis)
		} else {
			kept = append(kept, axis)
		}
	}
	rows := graph.Reshape(permuted(x, append(kept, reduced...)), append(without(shape, chosen), n))
	return graph.Apply(ArgMaxOp{Classes: n, Dtype: tensor.Int64}, rows)
}

// ArgMin is ArgMax for the smallest. NaN still wins.
func ArgMin(x *Node, axes []int) *Node {
	switch dt := orderedSpec(x).Dtype; {
	case dtype.IsFloat(dt):
		return ArgMax(Scale(x, -1), axes)
	case dtype.IsInteger(dt): // -1 - x reverses every integer type without overflow
		allOnes := Binary(kernel.Sub, graph.Scalar(x, 0), graph.Scalar(x, 1))
		return ArgMax(Binary(kernel.Sub, allOnes, x), axes)
	}
	return ArgMax(Compare(kernel.Equal, x, graph.Scalar(x, 0)), axes)
}

// Sort returns the elements along an axis in order, and where each came from.
func Sort(x *Node, axis int, descending bool) (values, indices *Node) {
	shape, axis := shapeAndAxis(x, axis)
	return SortFirst(x, axis, shape[axis], descending)
}

// SortFirst returns the first k positions of what Sort does.
func SortFirst(x *Node, axis, k int, descending bool) (values, indices *Node) {
	shape, axis := shapeAndAxis(x, axis)
	n := shape[axis]
	if k < 0 || k > n {
		fail.Index.With("k is %d, want from 0 to %d, the length of axis %d of shape %v", k, n, axis, shape)
	}
	rows := Transpose(x, axis, -1)
	if dtype.IsFloat(orderedSpec(x).Dtype) && descending && 0 < k && k < n {
		indices = Convert(graph.Apply(TopKOp{Classes: n, K: k}, rows), tensor.Int64)
	} else {
		indices = Slice(graph.Apply(ArgSortOp{Descending: descending, length: n}, rows), -1, 0, k)
	}
	indices = Transpose(indices, axis, -1)
	return Gather(x, axis, indices), indices
}

// ArgSortOp is kernel.ArgSort along the last axis.
type ArgSortOp struct {
	Descending bool
	length     int
}

func (ArgSortOp) Name() string                         { return "sort" }
func (ArgSortOp) Outputs(in []array.Spec) []array.Spec { return ConvertOp{tensor.Int64}.Outputs(in) }

func (op ArgSortOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ArgSort{Index: out[0], X: in[0], Len: op.length, Descending: op.Descending})
}
