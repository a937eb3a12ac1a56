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

// ClassRows is scores [..., Classes] and their target, in one of two forms.
type ClassRows struct {
	Classes       int
	Scores        *Node
	Indices       *Node // [...], or nil
	Probabilities *Node // [..., Classes], or nil
}

// ClassesLast checks the shape of a target against scores that have their classes along axis, and moves
// that axis to the end. A one-hot target has it there already.
func ClassesLast(scores, target *Node, axis int) ClassRows {
	shape := graph.SpecOf(scores).Shape
	axis = fail.Must(array.Axis(axis, shape))
	lead := slices.Delete(slices.Clone(shape), axis, axis+1)
	stored, spec := graph.Operand(target)
	rows := ClassRows{Classes: shape[axis], Scores: MovedLast(scores, axis)}
	switch {
	case spec.Classes > 0:
		if want := array.Append(lead, rows.Classes); !slices.Equal(spec.FullShape(), want) {
			fail.Shape.With("one-hot target has shape %v but output has shape %v; want %v%s",
				spec.FullShape(), shape, want, axisHint(shape))
		}
		rows.Indices = stored
	case dtype.IsIndex(spec.Dtype) || dtype.IsInteger(spec.Dtype) && spec.Rank() < len(shape):
		if !slices.Equal(spec.Shape, lead) {
			fail.Shape.With("target indices have shape %v but output has shape %v; want %v%s",
				spec.Shape, shape, lead, axisHint(shape))
		}
		rows.Indices = target
		if !dtype.IsIndex(spec.Dtype) {
			rows.Indices = Convert(target, tensor.Int64)
		}
	default:
		RequireSameShape(scores, target)
		rows.Probabilities = MovedLast(target, axis)
	}
	return rows
}

// RequireSameShape refuses a target that would have to be broadcast.
func RequireSameShape(output, target *Node) {
	if got, want := graph.SpecOf(target).Shape, graph.SpecOf(output).Shape; !slices.Equal(got, want) {
		fail.Shape.With("target has shape %v but output has shape %v; they must match", got, want)
	}
}

func axisHint(shape []int) string {
	if len(shape) > 2 {
		return ", or another loss.ClassAxis"
	}
	return ""
}

// MovedLast moves an axis, counted from 0, to the end.
func MovedLast(x *Node, axis int) *Node {
	if axis == x.Dims()-1 {
		return x
	}
	var order []int
	for i := range x.Dims() {
		if i != axis {
			order = append(order, i)
		}
	}
	return Permute(x, append(order, axis)...)
}

// Probabilities returns target, and fails a run unless its elements are from 0 to 1. Errors start with name.
func Probabilities(name string, target *Node) *Node {
	return checkedProbabilities(probabilitiesOp{name: name}, target)
}

// Distributions is Probabilities whose rows, along the last axis, also sum to 1 or, if padded, are all zeros.
func Distributions(name string, target *Node, padded bool) *Node {
	op := probabilitiesOp{name: name, classes: 1}
	if shape := target.Shape(); len(shape) > 0 {
		op.classes = shape[len(shape)-1]
	}
	op.padded = padded && op.classes > 1 // or labels of 0 and 1 would pass for distributions over one class
	return checkedProbabilities(op, target)
}

func checkedProbabilities(op probabilitiesOp, target *Node) *Node {
	if _, spec := graph.Operand(target); spec.Classes > 0 || !dtype.IsFloat(spec.Dtype) {
		return target
	}
	return graph.Apply(op, target)
}

type probabilitiesOp struct {
	graph.LikeFirst
	name    string
	classes int
	padded  bool
}

func (op probabilitiesOp) Name() string               { return op.name }
func (probabilitiesOp) Grad(b graph.Backward) []*Node { return b.Grad }

func (op probabilitiesOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CopyProbabilities{Dst: out[0], Src: in[0], Classes: op.classes, Padded: op.padded})
}

// ClassIndices returns indices, and fails a run unless each is a class. Errors start with name.
func ClassIndices(name string, indices *Node, classes int) *Node {
	return graph.Apply(classIndicesOp{name: name, classes: classes}, indices)
}

type classIndicesOp struct {
	graph.CopyOp
	name    string
	classes int
}

func (op classIndicesOp) Name() string { return op.name }

func (op classIndicesOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if err := kernel.Run(b, kernel.CheckIndex{Index: in[0], Limit: op.classes}); err != nil {
		return err
	}
	return op.CopyOp.Run(b, out, in)
}
