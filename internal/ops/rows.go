package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// slicing is an array seen as [outer, rows, width] around one axis.
type slicing struct {
	outer, rows, width int
	selected           []int // the array's shape with that axis replaced by those of an index
}

func newSlicing(x array.Spec, axis int, index array.Spec) slicing {
	before, after := x.Shape[:axis], x.Shape[axis+1:]
	return slicing{array.Product(before), x.Shape[axis], array.Product(after), slices.Concat(before, index.Shape, after)}
}

// IndexSelectOp takes the slices of x that index names along axis. It is nil for the class axis of a one-hot x.
func IndexSelectOp(x array.Spec, axis int, index array.Spec) *graph.Op {
	if axis = fail.Must(array.Axis(axis, x.FullShape())); axis == x.Rank() {
		return nil
	}
	s := newSlicing(x, axis, index)
	return &graph.Op{Name: "index-select", Out: graph.Specs(reshaped(x, s.selected)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.TakeRows{Dst: out[0], Src: in[0], Index: in[1], Outer: s.outer, Rows: s.rows, Width: s.width})
		},
		Grad: func(b graph.Backward) []*Node {
			return []*Node{graph.Apply(IndexAddOp(x, axis, index, graph.SpecOf(b.Grad[0])), nil, b.In[1], b.Grad[0])}
		}}
}

// IndexSelect applies IndexSelectOp, to the indices of a one-hot x if the axis allows.
func IndexSelect(x *Node, axis int, index *Node) *Node {
	index = indexNode(index)
	if stored, spec := graph.Operand(x); spec.Classes > 0 {
		if axis := fail.Must(array.Axis(axis, spec.FullShape())); axis < spec.Rank() {
			return graph.OneHot(IndexSelect(stored, axis, index), spec.Classes, x.Dtype())
		}
	}
	return graph.Apply(IndexSelectOp(graph.SpecOf(x), axis, graph.SpecOf(index)), x, index)
}

// IndexAddOp adds each slice of src to the slice of x that index names along axis.
// Its inputs are x, which may be absent for zeros, index and src.
func IndexAddOp(x array.Spec, axis int, index, src array.Spec) *graph.Op {
	axis = fail.Must(array.Axis(axis, x.Shape))
	s := newSlicing(x, axis, index)
	fail.Must(array.SameDtype(x, src))
	if !slices.Equal(src.Shape, s.selected) {
		fail.With("src has shape %v, want %v: that of x, %v, with axis %d replaced by that of index, %v", src.Shape, s.selected, x.Shape, axis, index.Shape)
	}
	return &graph.Op{Name: "index-add", Out: graph.Specs(x), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			if !in[0].IsZero() && in[0] != out[0] {
				if err := kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[0]}); err != nil {
					return err
				}
			}
			return kernel.Run(b, kernel.AddRows{Dst: out[0], Src: in[2], Index: in[1], Outer: s.outer, Rows: s.rows, Width: s.width, Clear: in[0].IsZero()})
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{b.Grad[0], nil, IndexSelect(b.Grad[0], axis, b.In[1])} }}
}

// IndexAdd applies IndexAddOp.
func IndexAdd(x *Node, axis int, index, src *Node) *Node {
	Lift(&x, &src)
	index = indexNode(index)
	return graph.Apply(IndexAddOp(graph.SpecOf(x), axis, graph.SpecOf(index), graph.SpecOf(src)), x, index, src)
}
