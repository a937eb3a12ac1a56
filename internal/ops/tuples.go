package ops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// tuples is an array seen as rows, one for each position of its leading axes, and the rows that an index names.
type tuples struct {
	rows   *Node // [rows, width]
	index  *Node // [count]
	picked []int // the shape of the named slices
}

// newTuples reads the last axis of index as positions along the leading axes of x.
func newTuples(x, index *Node) tuples {
	index = Indices(index)
	shape, at := graph.SpecOf(x).Shape, graph.SpecOf(index).Shape
	last := len(at) - 1
	if last < 0 || at[last] < 1 || at[last] > len(shape) {
		fail.Shape.With("index has shape %v but x has shape %v; want a last axis of 1 to %d positions",
			at, shape, len(shape))
	}
	k := at[last]
	for axis := range k {
		checkAddressable(shape, axis, graph.SpecOf(index))
	}
	row := graph.Apply(ravelOp{shape[:k]}, index)
	rows := graph.Reshape(x, []int{array.Product(shape[:k]), array.Product(shape[k:])})
	return tuples{rows, row, slices.Concat(at[:last], shape[k:])}
}

// ravelOp is kernel.Ravel.
type ravelOp struct{ shape []int }

func (ravelOp) Name() string { return "index tuples" }

func (op ravelOp) Outputs(in []array.Spec) []array.Spec {
	return graph.Specs(array.Spec{Dtype: tensor.Int64, Shape: []int{in[0].Len() / len(op.shape)}})
}

func (op ravelOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Ravel{Dst: out[0], Index: in[0], Shape: op.shape})
}

// GatherND returns the slices of x that the tuples in the last axis of index name.
func GatherND(x, index *Node) *Node {
	t := newTuples(x, index)
	return Reshape(IndexSelect(t.rows, 0, t.index), t.picked...)
}

// ScatterND combines the slices of src, or its one value, into those that GatherND would return.
func ScatterND(x, index, src *Node, combine kernel.Combine) *Node {
	Lift(&x, &src)
	t := newTuples(x, index)
	count, width := t.index.Shape()[0], t.rows.Shape()[1]
	if shape := graph.SpecOf(src).Shape; len(shape) > 0 {
		if !slices.Equal(shape, t.picked) {
			fail.Shape.With("src has shape %v, want %v for x of shape %v and index of shape %v",
				shape, t.picked, []int(x.Shape()), []int(index.Shape()))
		}
		src = Reshape(src, count, width)
		if combine == kernel.CombineSum && dtype.IsFloat(x.Dtype()) {
			return Reshape(IndexAdd(t.rows, 0, t.index, src), x.Shape()...)
		}
	}
	each := BroadcastTo(Reshape(t.index, count, 1), []int{count, width})
	return Reshape(Scatter(t.rows, 0, each, src, combine), x.Shape()...)
}
