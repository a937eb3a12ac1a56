package onehot

import (
	"errors"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// NewInput adds to g an input for one-hot arrays of the given shape, [..., classes].
// [Let] gives it a value. Ops with an index path read its indices; any other, Gorgonia's
// own too, gets the dense form with elements of type dt.
func NewInput(g *gorgonia.ExprGraph, dt tensor.Dtype, shape ...int) (_ *gorgonia.Node, err error) {
	defer fail.GuardOp("one-hot input", &err)
	last := len(shape) - 1
	switch {
	case g == nil:
		return nil, errors.New("the graph is nil")
	case dt.Type == nil || dtype.IsIndex(dt):
		return nil, fail.Type.Errorf("the element type is %v, want that of the dense form, such as float32", dt.Type)
	case last < 0:
		return nil, fail.Shape.Errorf("the shape is [], want a class axis")
	}
	spec := specFor(slices.Clone(shape[:last]), shape[last], []Option{IndexType(tensor.Int)})
	node, _ := graph.Input(g, "indices", spec, dt)
	return node, nil
}

// Let binds a node from [NewInput] to a host array of its shape, as gorgonia.Let does for dense inputs.
func Let(node *gorgonia.Node, x *Array) (err error) {
	defer fail.Guard("one-hot let", &err)
	leaf, want := graph.Operand(node)
	a := onHost(x)
	switch {
	case want.Classes == 0 || leaf.Op() != nil:
		return errors.New("the node is not from onehot.NewInput")
	case a.Classes != want.Classes || !slices.Equal(a.Shape, want.Shape):
		return fail.Shape.Errorf("the array has shape %v but the node has shape %v", a.FullShape(), want.FullShape())
	}
	return gorgonia.Let(leaf, graph.TapeValue(fail.Must(plain(a).Convert(want.Dtype))))
}
