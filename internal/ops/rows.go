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
	Axis               int
	outer, rows, width int
}

func newSlicing(x array.Spec, axis int) slicing {
	return slicing{axis, array.Product(x.Shape[:axis]), x.Shape[axis], array.Product(x.Shape[axis+1:])}
}

// selected returns the shape of x with the axis replaced by those of index.
func (s slicing) selected(x, index array.Spec) []int {
	checkAddressable(x.Shape, s.Axis, index)
	return slices.Concat(x.Shape[:s.Axis], index.Shape, x.Shape[s.Axis+1:])
}

// checkAddressable refuses indices into an empty axis, where no kernel runs that could refuse them.
func checkAddressable(shape []int, axis int, index array.Spec) {
	if shape[axis] == 0 && !index.IsEmpty() {
		fail.Index.With("axis %d of shape %v is empty, so every index is out of range", axis, shape)
	}
}

// unchanged is the RunEmpty of an op that puts no elements into input 0, which may be absent for zeros.
type unchanged struct{}

func (unchanged) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error {
	if in[0].IsZero() {
		return kernel.Run(b, kernel.Fill{Dst: out[0]})
	}
	return graph.CopyOp{}.Run(b, out, in)
}

// IndexSelectOp takes the slices of input 0 that input 1 names along Axis.
type IndexSelectOp struct{ slicing }

// NewIndexSelectOp returns nil for the class axis of a one-hot x.
func NewIndexSelectOp(x array.Spec, axis int) graph.Op {
	axis = fail.Must(array.Axis(axis, x.FullShape()))
	if axis == x.Rank() {
		return nil
	}
	return IndexSelectOp{newSlicing(x, axis)}
}

func (IndexSelectOp) Name() string { return "index-select" }

func (op IndexSelectOp) Outputs(in []array.Spec) []array.Spec {
	return shaped(in[0], op.selected(in[0], in[1]))
}

func (op IndexSelectOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.TakeRows{Dst: out[0], Src: in[0], Index: in[1], Outer: op.outer, Rows: op.rows, Width: op.width})
}

func (op IndexSelectOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(IndexAddOp{slicing: op.slicing, Shape: b.In[0].Shape()}, nil, b.In[1], b.Grad[0])
}

// IndexSelect applies IndexSelectOp, to the indices of a one-hot x if the axis allows.
func IndexSelect(x *Node, axis int, index *Node) *Node {
	index = Indices(index)
	if stored, spec := graph.Operand(x); spec.Classes > 0 {
		if axis := fail.Must(array.Axis(axis, spec.FullShape())); axis < spec.Rank() {
			return graph.OneHot(IndexSelect(stored, axis, index), spec.Classes, x.Dtype())
		}
	}
	return graph.Apply(NewIndexSelectOp(graph.SpecOf(x), axis), x, index)
}

// IndexAddOp adds each slice of src to the slice of x that index names along Axis.
// Its inputs are x, which may be absent for zeros, index and src.
type IndexAddOp struct {
	unchanged
	slicing
	Shape []int // of x
}

func NewIndexAddOp(x array.Spec, axis int, index, src array.Spec) IndexAddOp {
	s := newSlicing(x, fail.Must(array.Axis(axis, x.Shape)))
	fail.Must(array.SameDtype(x, src))
	if want := s.selected(x, index); !slices.Equal(src.Shape, want) {
		fail.Shape.With("src has shape %v, want %v: that of x, %v, with axis %d replaced by that of index, %v",
			src.Shape, want, x.Shape, s.Axis, index.Shape)
	}
	return IndexAddOp{slicing: s, Shape: x.Shape}
}

func (IndexAddOp) Name() string                            { return "index-add" }
func (IndexAddOp) Memory() graph.Memory                    { return graph.InPlace(0) }
func (op IndexAddOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[2], op.Shape) }

func (op IndexAddOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if !in[0].IsZero() && in[0] != out[0] {
		if err := kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[0]}); err != nil {
			return err
		}
	}
	return kernel.Run(b, kernel.AddRows{Dst: out[0], Src: in[2], Index: in[1],
		Outer: op.outer, Rows: op.rows, Width: op.width, Clear: in[0].IsZero()})
}

func (op IndexAddOp) Grad(b graph.Backward) []*Node {
	return []*Node{b.Grad[0], nil, IndexSelect(b.Grad[0], op.Axis, b.In[1])}
}

// IndexAdd applies IndexAddOp.
func IndexAdd(x *Node, axis int, index, src *Node) *Node {
	Lift(&x, &src)
	index = Indices(index)
	return graph.Apply(NewIndexAddOp(graph.SpecOf(x), axis, graph.SpecOf(index), graph.SpecOf(src)), x, index, src)
}
