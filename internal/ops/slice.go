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
	spec   array.Spec
	offset int
	walk   array.Walk // A is the piece's strides and B the whole's
}

func newPiece(whole array.Spec, axis, from, to int) piece {
	shape, strides := slices.Clone(whole.Shape), array.Strides(whole.Shape)
	shape[axis] = to - from
	return piece{reshaped(whole, shape), from * strides[axis], array.NewWalk(shape, array.Strides(shape), strides)}
}

// cut divides an axis into pieces of the given lengths.
func cut(whole array.Spec, axis int, lengths []int) []piece {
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

// SliceOp keeps positions [from, to) of one axis. It is nil for the class axis of a one-hot x.
func SliceOp(x array.Spec, axis, from, to int) *graph.Op {
	full := x.FullShape()
	axis = fail.Must(array.Axis(axis, full))
	if from < 0 || to > full[axis] || from >= to {
		fail.With("range [%d, %d) is empty or outside axis %d of shape %v", from, to, axis, full)
	}
	if axis == x.Rank() {
		return nil
	}
	p := newPiece(x, axis, from, to)
	pad := &graph.Op{Name: "slice gradient", Out: graph.Specs(x),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			if err := kernel.Run(b, kernel.Fill{Dst: out[0]}); err != nil {
				return err
			}
			return p.write(b, out[0], in[0])
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{Slice(b.Grad[0], axis, from, to)} }}
	return &graph.Op{Name: "slice", Out: graph.Specs(p.spec),
		View: len(p.walk.Shape) == 1 && p.walk.B[0] == 1, ViewOffset: p.offset,
		Run:  func(b *kernel.Backend, out, in []kernel.Buffer) error { return p.read(b, out[0], in[0]) },
		Grad: func(b graph.Backward) []*Node { return []*Node{graph.Apply(pad, b.Grad[0])} }}
}

// Slice applies SliceOp.
func Slice(x *Node, axis, from, to int) *Node {
	return ApplyIndexed(func(in []array.Spec) *graph.Op { return SliceOp(in[0], axis, from, to) }, x)[0]
}

// Select takes one position of an axis, counted from the end if negative, and drops the axis.
func Select(x *Node, axis, at int) *Node {
	shape := []int(x.Shape())
	axis = fail.Must(array.Axis(axis, shape))
	if at < -shape[axis] || at >= shape[axis] {
		fail.With("position %d is outside axis %d of shape %v", at, axis, shape)
	}
	at = (at + shape[axis]) % shape[axis]
	return Reshape(Slice(x, axis, at, at+1), slices.Delete(shape, axis, axis+1)...)
}

func splitOp(x array.Spec, axis int, lengths []int) *graph.Op {
	full := x.FullShape()
	axis = fail.Must(array.Axis(axis, full))
	left := full[axis]
	for _, n := range lengths {
		if left -= n; n < 1 || n > full[axis] {
			fail.With("lengths %v must each be from 1 to %d", lengths, full[axis])
		}
	}
	if left != 0 {
		fail.With("lengths %v do not add up to axis %d of shape %v", lengths, axis, full)
	}
	if axis == x.Rank() {
		return nil
	}
	pieces := cut(x, axis, lengths)
	op := &graph.Op{Name: "split",
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			for i, p := range pieces {
				if err := p.read(b, out[i], in[0]); err != nil {
					return err
				}
			}
			return nil
		},
		Grad: func(b graph.Backward) []*Node {
			grads := make([]*Node, len(b.Out))
			for i, out := range b.Out {
				grads[i] = OrZeros(b.Grad[i], out)
			}
			return []*Node{Concat(axis, grads...)}
		}}
	for _, p := range pieces {
		op.Out = append(op.Out, p.spec)
	}
	return op
}

// Split divides an axis into parts of the given lengths.
func Split(x *Node, axis int, lengths ...int) []*Node {
	return ApplyIndexed(func(in []array.Spec) *graph.Op { return splitOp(in[0], axis, lengths) }, x)
}

// Unstack returns each position of an axis, without that axis.
func Unstack(x *Node, axis int) []*Node {
	shape := []int(x.Shape())
	axis = fail.Must(array.Axis(axis, shape))
	parts := Split(x, axis, slices.Repeat([]int{1}, shape[axis])...)
	shape = slices.Delete(shape, axis, axis+1)
	for i, p := range parts {
		parts[i] = Reshape(p, shape...)
	}
	return parts
}

// ConcatOp joins arrays along an axis. They are all dense or all one-hot; it is nil for
// the class axis, and for one-hot arrays whose indices differ in type.
func ConcatOp(axis int, xs []array.Spec) *graph.Op {
	first := xs[0].FullShape()
	axis = fail.Must(array.Axis(axis, first))
	whole, lengths := reshaped(xs[0], slices.Clone(xs[0].Shape)), make([]int, len(xs))
	total := 0
	for i, x := range xs {
		shape := x.FullShape()
		if len(shape) != len(first) || !slices.Equal(shape[:axis], first[:axis]) || !slices.Equal(shape[axis+1:], first[axis+1:]) {
			fail.With("operand %d has shape %v but operand 0 has shape %v; they may differ only on axis %d", i, shape, first, axis)
		}
		if x.Classes > 0 && (axis == x.Rank() || x.Dtype != whole.Dtype) {
			return nil
		}
		lengths[i] = shape[axis]
		total += shape[axis]
	}
	fail.Must(array.SameDtype(xs...))
	whole.Shape[axis] = total
	pieces := cut(whole, axis, lengths)
	return &graph.Op{Name: "concat", Out: graph.Specs(whole), View: len(xs) == 1,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			for i, p := range pieces {
				if err := p.write(b, out[0], in[i]); err != nil {
					return err
				}
			}
			return nil
		},
		Grad: func(b graph.Backward) []*Node {
			grads, from := make([]*Node, len(lengths)), 0
			for i, n := range lengths {
				if from += n; b.Need[i] {
					grads[i] = Slice(b.Grad[0], axis, from-n, from)
				}
			}
			return grads
		}}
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
	return ApplyIndexed(func(in []array.Spec) *graph.Op { return ConcatOp(axis, in) }, xs...)[0]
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
			fail.With("operand %d has shape %v but operand 0 has shape %v; they must match", i, []int(x.Shape()), shape)
		}
		parts[i] = Reshape(x, unit...)
	}
	return Concat(axis, parts...)
}
