package graph

import (
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// serial tells our nodes apart, since Gorgonia merges those that hash alike.
var serial atomic.Uint64

// SpecOf returns the type of a node, which for a one-hot node is that of its dense form.
// A nil node has the zero Spec.
func SpecOf(n *Node) array.Spec {
	s := sharedSpec(n)
	s.Shape = slices.Clone(s.Shape)
	return s
}

// SpecsOf returns the SpecOf each node.
func SpecsOf(nodes []*Node) []array.Spec {
	specs := make([]array.Spec, len(nodes))
	for i, n := range nodes {
		specs[i] = SpecOf(n)
	}
	return specs
}

// Mismatch returns the kind of error for two specs that should have been equal.
func Mismatch(got, want array.Spec) *fail.Kind {
	if slices.Equal(got.FullShape(), want.FullShape()) {
		return fail.Type
	}
	return fail.Shape
}

// Require panics, as Must does, unless every node is there and has a usable shape.
func Require(nodes ...*Node) {
	for i, n := range nodes {
		if n == nil {
			fail.With("operand %d is nil", i)
		}
		stored := n
		if _, hot := MadeBy[OneHotOp](n); hot != nil {
			stored = hot.In[0]
		}
		shape := sharedSpec(stored).Shape
		if t, ok := stored.Type().(gorgonia.TensorType); ok && t.Dims > 0 && len(shape) == 0 {
			fail.Shape.With("node %q has no shape; make it with gorgonia.WithShape", n.Name())
		}
		fail.Check(array.CheckShape(shape))
	}
}

// Leaf adds an input that no other node can merge with.
func Leaf(g *gorgonia.ExprGraph, name string, s array.Spec) *Node {
	return addNode(g, s, gorgonia.WithName(name+"#"+strconv.FormatUint(serial.Add(1), 10)))
}

// Apply adds op to the graph of its inputs, of which absent ones are nil, and returns
// output 0. It panics as Must does.
func Apply(op Op, in ...*Node) *Node { return ApplyAll(op, in...)[0] }

// ApplyAll is Apply, returning every output.
func ApplyAll(op Op, in ...*Node) []*Node {
	i := slices.IndexFunc(in, func(n *Node) bool { return n != nil && n.Graph() != nil })
	if i < 0 {
		fail.With("no operand belongs to a graph")
	}
	return ApplyIn(in[i].Graph(), op, in...)
}

// Reapply adds the op of a step again, on other inputs of the same specs, and returns its outputs.
func Reapply(s *Step, in []*Node) []*Node {
	if s.Stock != nil {
		defer SeparateRandom(s.Out[0].Graph())
		return []*Node{fail.Must(gorgonia.ApplyOp(s.Stock, in...))}
	}
	out := ApplyAll(s.Op, in...)
	StepOf(out[0]).Origin = s.Origin
	return out
}

// ApplyIn is ApplyAll for an op that may have no inputs.
func ApplyIn(g *gorgonia.ExprGraph, op Op, in ...*Node) []*Node {
	if g == nil {
		fail.With("the graph is nil")
	}
	SeparateRandom(g)
	a := &adapter{Step: Step{Op: op, In: slices.Clone(in)}, children: make([]*Node, 0, len(in))}
	for i, n := range in {
		switch {
		case n == nil:
			continue
		case n.Graph() == nil: // Gorgonia would merge stock constants that print alike
			a.In[i] = Constant(g, fail.Must(array.Of(n.Value())))
		case n.Graph() != g:
			fail.With("operand %d belongs to another graph", i)
		}
		a.children = append(a.children, a.In[i])
	}
	specs := make([]array.Spec, len(in))
	for i, n := range a.In {
		specs[i] = sharedSpec(n)
	}
	a.Specs = op.Outputs(specs)
	a.Runs, a.Memory = toRun(op, a.Specs, specs)
	if a.HostOnly || slices.ContainsFunc(specs, func(s array.Spec) bool { return dtype.IsInteger(s.Dtype) }) {
		a.Origin.Place = fail.Here()
	}
	if _, lazy := op.(OneHotOp); !lazy {
		for _, s := range a.Specs {
			fail.Check(array.CheckShape(s.Shape))
		}
	}
	name := op.Name()
	if len(a.Specs) == 1 {
		a.Out = []*Node{a.add(g, a, name, a.Specs[0], a.children)}
		if len(a.children) == 0 {
			anchor(a.Out[0])
		}
		return slices.Clone(a.Out)
	}
	whole := a.add(g, a, name, tokenSpec, a.children)
	for i, s := range a.Specs {
		p := &part{whole: a, index: i}
		a.Out = append(a.Out, p.add(g, p, name+"["+strconv.Itoa(i)+"]", s, []*Node{whole}))
	}
	return slices.Clone(a.Out)
}

// tokenSpec is the type of the node that stands for all outputs of an op with several.
// Its value and gradient are always 0: they only give a TapeMachine the order of work.
var tokenSpec = array.Spec{Dtype: tensor.Float32}

func nodeType(s array.Spec) hm.Type {
	if s.Rank() == 0 {
		return s.Dtype
	}
	return gorgonia.TensorType{Dims: s.Rank(), Of: s.Dtype}
}
