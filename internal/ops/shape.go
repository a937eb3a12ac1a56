package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// reshaped returns x, one-hot or not, with other stored axes.
func reshaped(x array.Spec, shape []int) array.Spec {
	x.Shape = shape
	return x
}

// ReshapeOp gives x a new shape, in which one axis may be -1. It is nil if x is one-hot
// and the class axis does not stay last.
func ReshapeOp(x array.Spec, shape []int) *graph.Op {
	if x.Classes > 0 {
		last := len(shape) - 1
		switch {
		case last < 0:
			return nil
		case shape[last] == x.Classes:
			stored, err := array.Resolve(x.Shape, shape[:last])
			if err != nil {
				return nil
			}
			shape = stored
		case shape[last] == -1 && array.CheckShape(shape[:last]) == nil && array.Product(shape[:last]) == x.Len():
			shape = slices.Clone(shape[:last])
		default:
			return nil
		}
	} else {
		shape = fail.Must(array.Resolve(x.Shape, shape))
	}
	op := graph.ViewOp("reshape", reshaped(x, shape), 0)
	op.Grad = func(b graph.Backward) []*Node { return []*Node{graph.Reshape(b.Grad[0], x.Shape)} }
	return op
}

// Reshape applies ReshapeOp.
func Reshape(x *Node, shape ...int) *Node {
	return ApplyIndexed(func(in []array.Spec) *graph.Op { return ReshapeOp(in[0], shape) }, x)[0]
}

// PermuteOp makes axis i of the result axis axes[i] of x. It is nil if x is one-hot and
// the class axis moves.
func PermuteOp(x array.Spec, axes []int) *graph.Op {
	full := x.FullShape()
	if len(axes) != len(full) {
		fail.With("%d axes %v for shape %v, want %d", len(axes), axes, full, len(full))
	}
	order, inverse := make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		order[i] = fail.Must(array.Axis(axis, full))
		if slices.Contains(order[:i], order[i]) {
			fail.With("axes %v name axis %d twice", axes, order[i])
		}
		inverse[order[i]] = i
	}
	if x.Classes > 0 && order[x.Rank()] != x.Rank() {
		return nil
	}
	shape, walk := array.Permuted(x.Shape, order[:x.Rank()])
	return &graph.Op{Name: "permute", Out: graph.Specs(reshaped(x, shape)), View: len(walk.Shape) == 1,
		Run:  func(b *kernel.Backend, out, in []kernel.Buffer) error { return walk.Copy(b, out[0], in[0]) },
		Grad: func(b graph.Backward) []*Node { return []*Node{Permute(b.Grad[0], inverse...)} }}
}

// Permute applies PermuteOp.
func Permute(x *Node, axes ...int) *Node {
	return ApplyIndexed(func(in []array.Spec) *graph.Op { return PermuteOp(in[0], axes) }, x)[0]
}

// BroadcastStrides returns the strides that read an array of shape from as one of shape to.
func BroadcastStrides(from, to []int) []int {
	strides := make([]int, len(to))
	for i, stride := range array.Strides(from) {
		if from[i] > 1 {
			strides[len(to)-len(from)+i] = stride
		}
	}
	return strides
}

// BroadcastTo repeats x along its missing and unit axes, which the caller has checked.
func BroadcastTo(x *Node, shape []int) *Node {
	from := graph.SpecOf(x)
	walk := array.NewWalk(shape, array.Strides(shape), BroadcastStrides(from.Shape, shape))
	return graph.Apply(&graph.Op{Name: "broadcast", Out: graph.Specs(from.WithShape(shape...)),
		View: from.Len() == array.Product(shape),
		Run:  func(b *kernel.Backend, out, in []kernel.Buffer) error { return walk.Copy(b, out[0], in[0]) },
		Grad: func(b graph.Backward) []*Node { return []*Node{SumTo(b.Grad[0], from.Shape)} }}, x)
}
