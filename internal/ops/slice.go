package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// piece is a range of one axis of a larger array.
type piece struct {
	shape  []int
	offset int
	walk   array.Walk // A is the piece's strides and B the whole's
}

func newPiece(whole []int, axis, from, to int) piece {
	shape, strides := slices.Clone(whole), array.Strides(whole)
	shape[axis] = to - from
	return stridedPiece(shape, strides, from*strides[axis])
}

// cut divides an axis into pieces of the given lengths.
func cut(whole []int, axis int, lengths []int) []piece {
	pieces, from := make([]piece, len(lengths)), 0
	for i, n := range lengths {
		pieces[i] = newPiece(whole, axis, from, from+n)
		from += n
	}
	return pieces
}

func (p piece) read(b *kernel.Backend, dst, whole kernel.Buffer) error {
	return p.walk.Copy(b, dst, whole.Slice(p.offset, whole.Len))
}

func (p piece) write(b *kernel.Backend, whole, src kernel.Buffer) error {
	return array.Walk{Shape: p.walk.Shape, A: p.walk.B, B: p.walk.A}.Copy(b, whole.Slice(p.offset, whole.Len), src)
}

// SliceOp keeps positions [From, To) of Axis.
type SliceOp struct {
	Axis, From, To int
	piece          piece
}

// NewSliceOp returns nil for the class axis of a one-hot x.
func NewSliceOp(x array.Spec, axis, from, to int) graph.Op {
	full := x.FullShape()
	axis = fail.Must(array.Axis(axis, full))
	if from < 0 || to > full[axis] || from > to {
		fail.Index.With("range [%d, %d) is reversed or outside axis %d of shape %v", from, to, axis, full)
	}
	if axis == x.Rank() {
		return nil
	}
	return SliceOp{axis, from, to, newPiece(x.Shape, axis, from, to)}
}

func (SliceOp) Name() string                            { return "slice" }
func (op SliceOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.piece.shape) }

func (op SliceOp) Memory() graph.Memory {
	walk := op.piece.walk
	return graph.Memory{View: len(walk.Shape) == 1 && walk.B[0] == 1, ViewOffset: op.piece.offset}
}

func (op SliceOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return op.piece.read(b, out[0], in[0])
}

func (op SliceOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(sliceGradOp{forward: op, whole: b.In[0].Shape()}, b.Grad[0])
}

// sliceGradOp puts its input where a slice came from, among zeros.
type sliceGradOp struct {
	graph.ZeroIfEmpty
	forward SliceOp
	whole   []int
}

func (sliceGradOp) Name() string                            { return "slice gradient" }
func (op sliceGradOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.whole) }
func (op sliceGradOp) Grad(b graph.Backward) []*Node        { return graph.ApplyAll(op.forward, b.Grad[0]) }

func (op sliceGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if err := kernel.Run(b, kernel.Fill{Dst: out[0]}); err != nil {
		return err
	}
	return op.forward.piece.write(b, out[0], in[0])
}

// Slice applies SliceOp.
func Slice(x *Node, axis, from, to int) *Node {
	return ApplyIndexed(func(in []array.Spec) graph.Op { return NewSliceOp(in[0], axis, from, to) }, x)[0]
}

// Select takes one position of an axis, counted from the end if negative, and drops the axis.
func Select(x *Node, axis, at int) *Node {
	shape := []int(x.Shape())
	axis = fail.Must(array.Axis(axis, shape))
	if at < -shape[axis] || at >= shape[axis] {
		fail.Index.With("position %d is outside axis %d of shape %v", at, axis, shape)
	}
	at = (at + shape[axis]) % shape[axis]
	return Reshape(Slice(x, axis, at, at+1), slices.Delete(shape, axis, axis+1)...)
}

// SplitOp divides Axis among its outputs.
type SplitOp struct {
	Axis   int
	pieces []piece
}

// newSplitOp returns nil for the class axis of a one-hot x.
func newSplitOp(x array.Spec, axis int, lengths []int) graph.Op {
	full := x.FullShape()
	axis = fail.Must(array.Axis(axis, full))
	left := full[axis]
	for _, n := range lengths {
		if n < 0 || n > full[axis] {
			fail.Shape.With("lengths %v must each be from 0 to %d", lengths, full[axis])
		}
		left -= n
	}
	if left != 0 {
		fail.Shape.With("lengths %v do not add up to axis %d of shape %v", lengths, axis, full)
	}
	if axis == x.Rank() {
		return nil
	}
	return SplitOp{axis, cut(x.Shape, axis, lengths)}
}

func (SplitOp) Name() string { return "split" }

func (op SplitOp) Outputs(in []array.Spec) []array.Spec {
	out := slices.Repeat(in[:1], len(op.pieces))
	for i, p := range op.pieces {
		out[i].Shape = p.shape
	}
	return out
}

func (op SplitOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	for i, p := range op.pieces {
		if err := p.read(b, out[i], in[0]); err != nil {
			return err
		}
	}
	return nil
}

func (SplitOp) TakesEmpty() {}

func (op SplitOp) Grad(b graph.Backward) []*Node {
	grads := make([]*Node, len(b.Out))
	for i, out := range b.Out {
		grads[i] = OrZeros(b.Grad[i], out)
	}
	return []*Node{Concat(op.Axis, grads...)}
}

// Split divides an axis into parts of the given lengths.
func Split(x *Node, axis int, lengths ...int) []*Node {
	if len(lengths) == 0 {
		fail.Shape.With("there are no lengths")
	}
	return ApplyIndexed(func(in []array.Spec) graph.Op { return newSplitOp(in[0], axis, lengths) }, x)
}

// Unstack returns each position of an axis, without that axis.
func Unstack(x *Node, axis int) []*Node {
	shape := []int(x.Shape())
	axis = fail.Must(array.Axis(axis, shape))
	if shape[axis] == 0 {
		return nil
	}
	parts := Split(x, axis, slices.Repeat([]int{1}, shape[axis])...)
	shape = slices.Delete(shape, axis, axis+1)
	for i, p := range parts {
		parts[i] = Reshape(p, shape...)
	}
	return parts
}

// ConcatOp joins its inputs along Axis.
type ConcatOp struct {
	Axis   int
	shape  []int
	pieces []piece
}

// NewConcatOp takes arrays that are all dense or all one-hot. It returns nil for the class axis,
// and for one-hot arrays whose indices differ in type.
func NewConcatOp(axis int, xs []array.Spec) graph.Op {
	first := xs[0].FullShape()
	axis = fail.Must(array.Axis(axis, first))
	lengths, total := make([]int, len(xs)), 0
	for i, x := range xs {
		shape := x.FullShape()
		if len(shape) != len(first) || !slices.Equal(shape[:axis], first[:axis]) || !slices.Equal(shape[axis+1:], first[axis+1:]) {
			fail.Shape.With("operand %d has shape %v but operand 0 has shape %v; they may differ only on axis %d",
				i, shape, first, axis)
		}
		if x.Classes > 0 && (axis == x.Rank() || x.Dtype != xs[0].Dtype) {
			return nil
		}
		lengths[i] = shape[axis]
		total += shape[axis]
	}
	fail.Must(array.SameDtype(xs...))
	whole := slices.Clone(xs[0].Shape)
	whole[axis] = total
	return ConcatOp{axis, whole, cut(whole, axis, lengths)}
}

func (ConcatOp) Name() string                            { return "concat" }
func (op ConcatOp) Memory() graph.Memory                 { return graph.Memory{View: len(op.pieces) == 1} }
func (op ConcatOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.shape) }

func (op ConcatOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	for i, p := range op.pieces {
		if err := p.write(b, out[0], in[i]); err != nil {
			return err
		}
	}
	return nil
}

func (ConcatOp) TakesEmpty() {}

func (op ConcatOp) Grad(b graph.Backward) []*Node {
	grads, from := make([]*Node, len(op.pieces)), 0
	for i, p := range op.pieces {
		to := from + p.shape[op.Axis]
		if b.Need[i] {
			grads[i] = Slice(b.Grad[0], op.Axis, from, to)
		}
		from = to
	}
	return grads
}

// Concat applies ConcatOp.
func Concat(axis int, xs ...*Node) *Node {
	if len(xs) == 0 {
		fail.With("there are no operands")
	}
	xs, operands := slices.Clone(xs), make([]**Node, len(xs))
	for i := range xs {
		operands[i] = &xs[i]
	}
	Lift(operands...)
	return ApplyIndexed(func(in []array.Spec) graph.Op { return NewConcatOp(axis, in) }, xs...)[0]
}

// Stack joins arrays of one shape along a new axis.
func Stack(axis int, xs ...*Node) *Node {
	if len(xs) == 0 {
		fail.With("there are no operands")
	}
	shape := []int(xs[0].Shape())
	axis = fail.Must(array.Axis(axis, array.Append(shape, len(xs))))
	unit, parts := slices.Insert(slices.Clone(shape), axis, 1), make([]*Node, len(xs))
	for i, x := range xs {
		if !slices.Equal([]int(x.Shape()), shape) {
			fail.Shape.With("operand %d has shape %v but operand 0 has shape %v; they must match", i, []int(x.Shape()), shape)
		}
		parts[i] = Reshape(x, unit...)
	}
	return Concat(axis, parts...)
}
