package op

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Reduction is how [Scatter] merges the elements that go to one place. All but
// [ReduceNone] count the value that x has there as one of them.
type Reduction int

// The reductions of [Scatter]. NaN wins a maximum or minimum, and ties share its gradient evenly.
const (
	ReduceNone = Reduction(kernel.CombineNone) // the last along the axis wins, and alone gets a gradient
	ReduceSum  = Reduction(kernel.CombineSum)
	ReduceProd = Reduction(kernel.CombineProd)
	ReduceMean = Reduction(kernel.CombineMean) // floats only
	ReduceMax  = Reduction(kernel.CombineMax)
	ReduceMin  = Reduction(kernel.CombineMin)
)

// Gather returns, in the shape of index, the elements of x that it names along axis.
// For a matrix and axis 0, y[i][j] = x[index[i][j]][j].
//
// index holds integers of any type, from 0 to below the length of that axis. It has the rank
// of x, and on the other axes it may be shorter than x but not longer. Nothing is broadcast.
func Gather(x *Node, axis int, index *Node) (*Node, error) {
	return build("gather", func() *Node { return ops.Gather(x, axis, index) }, x, index)
}

// Scatter returns x with each element of src merged into the place that index names along axis.
// For a matrix, axis 0 and [ReduceSum], y[index[i][j]][j] += src[i][j].
// index is as in [Gather]. src has its shape, or rank 0 for one value that goes to every place.
func Scatter(x *Node, axis int, index, src *Node, reduce Reduction) (*Node, error) {
	return build("scatter", func() *Node { return ops.Scatter(x, axis, index, src, kernel.Combine(reduce)) }, x, index, src)
}

// ScatterScalar is [Scatter] with a constant for src.
func ScatterScalar(x *Node, axis int, index *Node, value float64, reduce Reduction) (*Node, error) {
	return build("scatter", func() *Node {
		checkScalar(value, x.Dtype())
		return ops.Scatter(x, axis, index, graph.Scalar(x, value), kernel.Combine(reduce))
	}, x, index)
}

// checkScalar refuses a value that an integer type would round or wrap.
func checkScalar(value float64, dt kernel.Dtype) {
	if dtype.IsInteger(dt) && !dtype.HasInteger(dt, value) {
		fail.Type.With("x holds %v, which cannot be %v", dt, value)
	}
}

// IndexSelect returns the whole slices of x that index names along axis, which the axes of
// index replace: for x [a, n, b], axis 1 and index [k], y[:, i, :] = x[:, index[i], :] is [a, k, b].
// Along a batch axis a one-hot x stays one-hot.
func IndexSelect(x *Node, axis int, index *Node) (*Node, error) {
	return build("index-select", func() *Node { return ops.IndexSelect(x, axis, index) }, x, index)
}

// IndexAdd returns x with each slice of src added to the one that index names along axis:
// y[:, index[i], :] += src[:, i, :]. src has the shape that [IndexSelect] would return.
func IndexAdd(x *Node, axis int, index, src *Node) (*Node, error) {
	return build("index-add", func() *Node { return ops.IndexAdd(x, axis, index, src) }, x, index, src)
}
