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
	return ApplyIn(g, ConstantOp{fail.Must(a.CopyTo(array.Host))})[0]
}

// ConstantOp has no inputs. Its output is Value, which is on the host and never changes.
type ConstantOp struct{ Value array.Array }

func (ConstantOp) Name() string { return "constant" }

func (op ConstantOp) Outputs([]array.Spec) []array.Spec {
	return Specs(op.Value.WithShape(op.Value.Shape...))
}

func (op ConstantOp) Run(b *kernel.Backend, out, _ []kernel.Buffer) error {
	return b.Upload(out[0], op.Value.Buffer)
}

// Scalar adds a constant of rank 0 with the graph and element type of like. An integer type must hold it.
func Scalar(like *Node, value float64) *Node {
	dt := like.Dtype()
	if dtype.IsInteger(dt) && !dtype.HasInteger(dt, value) {
		fail.Type.With("the constant %v is not a value of type %v", value, dt)
	}
	a := fail.Must(array.New(array.Host, array.Spec{Dtype: dt}))
	fail.Check(kernel.Run(array.Host, kernel.Fill{Dst: a.Buffer, Value: value}))
	return ApplyIn(like.Graph(), ConstantOp{a})[0]
}

// Full adds an array whose elements all equal value.
func Full(g *gorgonia.ExprGraph, s array.Spec, value float64) *Node {
	return ApplyIn(g, FullOp{s, value})[0]
}

// FullOp is an array whose elements all equal Value. It reads no input.
type FullOp struct {
	Spec  array.Spec
	Value float64
}

func (FullOp) Name() string                         { return "full" }
func (op FullOp) Outputs([]array.Spec) []array.Spec { return Specs(op.Spec) }

func (op FullOp) Run(b *kernel.Backend, out, _ []kernel.Buffer) error {
	return kernel.Run(b, kernel.Fill{Dst: out[0], Value: op.Value})
}

// CopyOp copies its input. It has no gradient.
type CopyOp struct{ LikeFirst }

func (CopyOp) Name() string { return "copy" }

func (CopyOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[0]})
}

// ReshapeOp gives the stored elements of its input a shape of the same size.
type ReshapeOp struct {
	Alias
	Shape []int
}

func (ReshapeOp) Name() string { return "reshape" }

func (op ReshapeOp) Outputs(in []array.Spec) []array.Spec {
	return Specs(array.Spec{Dtype: in[0].Dtype, Shape: op.Shape, Classes: in[0].Classes})
}

func (ReshapeOp) Grad(b Backward) []*Node { return []*Node{Reshape(b.Grad[0], b.In[0].Shape())} }

// Reshape returns the elements of x under a shape of the same size.
func Reshape(x *Node, shape []int) *Node { return Apply(ReshapeOp{Shape: shape}, x) }

// Identity returns x as a node of its own.
func Identity(x *Node) *Node { return Reshape(x, x.Shape()) }

// AccumulateOp adds two gradients of one node.
type AccumulateOp struct {
	LikeFirst
	length []int // the flat shape
}

func accumulate(x, y *Node) *Node { return Apply(AccumulateOp{length: []int{SpecOf(x).Len()}}, x, y) }

var unitStride = []int{1}

func (AccumulateOp) Name() string            { return kernel.Add.String() }
func (AccumulateOp) Memory() Memory          { return InPlace(0, 1) }
func (AccumulateOp) Grad(b Backward) []*Node { return []*Node{b.Grad[0], b.Grad[0]} }

func (op AccumulateOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Binary{Fn: kernel.Add, Dst: out[0], A: in[0], B: in[1],
		Shape: op.length, AStrides: unitStride, BStrides: unitStride})
}

// OneHotOp expands indices to a dense array with a last axis of Classes.
type OneHotOp struct {
	Classes int
	Dtype   kernel.Dtype
}

func (OneHotOp) Name() string   { return "one-hot" }
func (OneHotOp) Memory() Memory { return Memory{Optional: []int{0}} }

func (op OneHotOp) Outputs(in []array.Spec) []array.Spec {
	return Specs(array.Spec{Dtype: op.Dtype, Shape: array.Append(in[0].Shape, op.Classes)})
}

func (op OneHotOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Expand{Dst: out[0], Index: in[0], Classes: op.Classes, On: 1})
}

// OneHot returns the one-hot node over indices. Ops with an index path look through it
// with Operand; any other reader gets its dense form, of type dt.
func OneHot(indices *Node, classes int, dt kernel.Dtype) *Node {
	if classes < 1 {
		fail.Shape.With("there are %d classes, want at least 1", classes)
	}
	return Apply(OneHotOp{classes, dt}, indices)
}

// Operand returns what an op with an index path should read in place of n, and its spec:
// the indices, with Classes set, if n is one-hot, and otherwise n.
func Operand(n *Node) (*Node, array.Spec) {
	if hot, step := MadeBy[OneHotOp](n); step != nil {
		s := SpecOf(step.In[0])
		s.Classes = hot.Classes
		return step.In[0], s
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
