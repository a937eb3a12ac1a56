package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// NewReshapeOp gives x a new shape, in which one axis may be -1. It returns nil if x is one-hot
// and the class axis does not stay last.
func NewReshapeOp(x array.Spec, shape []int) graph.Op {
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
	return graph.ReshapeOp{Shape: shape}
}

// Reshape applies a graph.ReshapeOp.
func Reshape(x *Node, shape ...int) *Node {
	return ApplyIndexed(func(in []array.Spec) graph.Op { return NewReshapeOp(in[0], shape) }, x)[0]
}

// PermuteOp makes axis i of the result axis Axes[i] of its input.
type PermuteOp struct {
	Axes  []int
	shape []int
	walk  array.Walk
}

// NewPermuteOp returns nil if x is one-hot and the class axis moves.
func NewPermuteOp(x array.Spec, axes []int) graph.Op {
	full := x.FullShape()
	if len(axes) != len(full) {
		fail.Shape.With("%d axes %v for shape %v, want %d", len(axes), axes, full, len(full))
	}
	order := make([]int, len(axes))
	for i, axis := range axes {
		order[i] = fail.Must(array.Axis(axis, full))
		if slices.Contains(order[:i], order[i]) {
			fail.Shape.With("axes %v name axis %d twice", axes, order[i])
		}
	}
	if x.Classes > 0 && order[x.Rank()] != x.Rank() {
		return nil
	}
	shape, walk := array.Permuted(x.Shape, order[:x.Rank()])
	return PermuteOp{order[:x.Rank()], shape, walk}
}

func (PermuteOp) Name() string                            { return "permute" }
func (op PermuteOp) Memory() graph.Memory                 { return graph.Memory{View: len(op.walk.Shape) == 1} }
func (op PermuteOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.shape) }

func (op PermuteOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return op.walk.Copy(b, out[0], in[0])
}

func (op PermuteOp) Grad(b graph.Backward) []*Node {
	inverse := make([]int, len(op.Axes))
	for i, axis := range op.Axes {
		inverse[axis] = i
	}
	return []*Node{Permute(b.Grad[0], inverse...)}
}

// Permute applies PermuteOp.
func Permute(x *Node, axes ...int) *Node {
	return ApplyIndexed(func(in []array.Spec) graph.Op { return NewPermuteOp(in[0], axes) }, x)[0]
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

// BroadcastOp repeats its input along missing and unit axes, up to Shape.
type BroadcastOp struct {
	Shape   []int
	walk    array.Walk
	repeats bool
}

// BroadcastTo applies a BroadcastOp. The caller has checked the shape.
func BroadcastTo(x *Node, shape []int) *Node {
	from := graph.SpecOf(x)
	walk := array.NewWalk(shape, array.Strides(shape), BroadcastStrides(from.Shape, shape))
	return graph.Apply(BroadcastOp{shape, walk, from.Len() != array.Product(shape)}, x)
}

func (BroadcastOp) Name() string                            { return "broadcast" }
func (op BroadcastOp) Memory() graph.Memory                 { return graph.Memory{View: !op.repeats} }
func (op BroadcastOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.Shape) }
func (BroadcastOp) Grad(b graph.Backward) []*Node           { return []*Node{SumTo(b.Grad[0], b.In[0].Shape())} }

func (op BroadcastOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return op.walk.Copy(b, out[0], in[0])
}
