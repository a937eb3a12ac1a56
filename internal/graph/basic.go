package graph

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Constant adds a snapshot of a to g.
func Constant(g *gorgonia.ExprGraph, a array.Array) *Node {
	return ApplyIn(g, constantOp(fail.Must(a.CopyTo(array.Host))))[0]
}

func constantOp(a array.Array) *Op {
	return &Op{Name: "constant", Out: Specs(a.WithShape(a.Shape...)), Constant: &a,
		Run: func(b *kernel.Backend, out, _ []kernel.Buffer) error { return b.Upload(out[0], a.Buffer) }}
}

// Scalar adds a constant of rank 0 with the graph and element type of like.
func Scalar(like *Node, value float64) *Node {
	spec := array.Spec{Dtype: like.Dtype()}
	if dtype.IsInteger(spec.Dtype) { // by way of int64, so that -1 wraps alike on every processor
		a := fail.Must(array.FromSlice([]int64{int64(value)}).Convert(spec.Dtype))
		if value != -1 && fail.Must(a.Floats())[0] != value {
			fail.With("the constant %v is not a value of type %v", value, spec.Dtype)
		}
		return ApplyIn(like.Graph(), constantOp(a))[0]
	}
	a := fail.Must(array.New(array.Host, spec))
	fail.Check(kernel.Run(array.Host, kernel.Fill{Dst: a.Buffer, Value: value}))
	return ApplyIn(like.Graph(), constantOp(a))[0]
}

// Full adds an array whose elements all equal value.
func Full(g *gorgonia.ExprGraph, s array.Spec, value float64) *Node {
	return ApplyIn(g, fullOp(s, value))[0]
}

func fullOp(s array.Spec, value float64) *Op {
	return &Op{Name: "full", Out: Specs(s), Run: func(b *kernel.Backend, out, _ []kernel.Buffer) error {
		return kernel.Run(b, kernel.Fill{Dst: out[0], Value: value})
	}}
}

// ViewOp is the run of elements of its input that starts at offset, as an array of type s.
// It has no gradient. On a TapeMachine it copies, as stock ops overwrite what they are given.
func ViewOp(name string, s array.Spec, offset int) *Op {
	return &Op{Name: name, Out: Specs(s), View: true, ViewOffset: offset,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[0].Slice(offset, offset+out[0].Len)})
		}}
}

// Reshape returns the elements of x under a shape of the same size.
func Reshape(x *Node, shape []int) *Node {
	op := ViewOp("reshape", SpecOf(x).WithShape(shape...), 0)
	op.Grad = func(b Backward) []*Node { return []*Node{Reshape(b.Grad[0], b.In[0].Shape())} }
	return Apply(op, x)
}

// Identity returns x as a node of its own.
func Identity(x *Node) *Node { return Reshape(x, x.Shape()) }

// BinaryOp applies fn along a walk over its two inputs. It has no gradient.
func BinaryOp(fn kernel.Operator, out array.Spec, w array.Walk) *Op {
	return &Op{Name: fn.String(), Out: Specs(out), InPlace: []int{0, 1}, Trait: fn,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Binary{Fn: fn, Dst: out[0], A: in[0], B: in[1], Shape: w.Shape, AStrides: w.A, BStrides: w.B})
		}}
}

// sum adds two nodes of one spec.
func sum(x, y *Node) *Node {
	s := SpecOf(x)
	op := BinaryOp(kernel.Add, s, array.Walk{Shape: []int{s.Len()}, A: []int{1}, B: []int{1}})
	op.Grad = func(b Backward) []*Node { return []*Node{b.Grad[0], b.Grad[0]} }
	return Apply(op, x, y)
}

// oneHot is the trait of the op that expands indices.
type oneHot struct{ classes int }

// OneHot returns the one-hot node over indices. Ops with an index path look through it
// with Operand; any other reader gets its dense form, of type dt.
func OneHot(indices *Node, classes int, dt kernel.Dtype) *Node {
	dense := array.Spec{Dtype: dt, Shape: array.Append(indices.Shape(), classes)}
	return Apply(&Op{Name: "one-hot", Out: Specs(dense), Optional: []int{0}, Trait: oneHot{classes},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Expand{Dst: out[0], Index: in[0], Classes: classes, On: 1})
		}}, indices)
}

// Operand returns what an op with an index path should read in place of n, and its spec:
// the indices, with Classes set, if n is one-hot, and otherwise n.
func Operand(n *Node) (*Node, array.Spec) {
	if n != nil {
		if a, ok := n.Op().(*adapter); ok {
			if hot, ok := a.Op.Trait.(oneHot); ok {
				s := SpecOf(a.In[0])
				s.Classes = hot.classes
				return a.In[0], s
			}
		}
	}
	return n, SpecOf(n)
}

// Input adds a leaf for values of type s. It returns the node to compute with, which for
// a one-hot spec has the dense type dt, and the leaf to bind.
func Input(g *gorgonia.ExprGraph, name string, s array.Spec, dt kernel.Dtype) (node, leaf *Node) {
	leaf = Leaf(g, name, s)
	if s.Classes > 0 {
		return OneHot(leaf, s.Classes, dt), leaf
	}
	return leaf, leaf
}
