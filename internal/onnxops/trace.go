// Package onnxops translates the nodes of an ONNX graph to our ops. A translator is a function of one
// call, and table.go lists them. All panic as fail.Must does.
package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
	eightbit "github.com/nn/nn/internal/quantise"
)

type node = graph.Node

// Program is the part of a file that computes some of its values.
type Program struct {
	Inputs, Outputs []*onnxfile.Value
	Weights         *Weights
}

// value is an ONNX value in one graph.
type value struct {
	node *node
	// declared is its type in the file. The node of a float32 or a 16-bit float has the model's type.
	declared tensor.Dtype

	constant bool // it follows from the shapes of the inputs, and is small
	static   bool // it follows from stored tensors, whatever the inputs are
	// unsettled is the value's key until it is folded, or handed to Scope.Derived.
	unsettled *onnxfile.Value
}

const (
	maxFoldedLen   = 1 << 20   // the elements of one constant
	maxFoldedBytes = 128 << 20 // of all that a graph folds
)

// tracer adds a Program to a graph. It visits only the nodes, and the branches, that are needed.
type tracer struct {
	scope   *engine.Scope
	weights *Weights
	values  map[*onnxfile.Value]*value
	// saturatedFrom has the floats that each quantised node equals.
	saturatedFrom map[*node]*node
	bytes         *eightbit.Import

	foldedBytes, constantBytes int64
	unrolled                   int // steps
}

// Trace adds the program to the graph of s.
func (p *Program) Trace(s *nn.Scope, inputs []*node) []*node {
	t := &tracer{scope: (*engine.Scope)(s).Made(), weights: p.Weights, values: map[*onnxfile.Value]*value{},
		saturatedFrom: map[*node]*node{}}
	t.bytes = eightbit.NewImport(t.scope)
	t.scope.Stateless("an imported network")
	t.bind(p.Inputs, inputs)
	outputs := make([]*node, len(p.Outputs))
	for i, out := range p.Outputs {
		v := t.valueOf(out)
		if outputs[i] = t.settled(v); v.declared != tensor.Float32 {
			outputs[i] = ops.Convert(v.node, v.declared)
		}
	}
	return outputs
}

// working returns the type in which values of a file's type are computed.
func (t *tracer) working(declared tensor.Dtype) tensor.Dtype {
	if declared == tensor.Float32 || dtype.Is(declared, dtype.Half) {
		return t.scope.Model().Dtype()
	}
	return declared
}

// constant adds a host array that nothing changes afterwards.
func (t *tracer) constant(a array.Array) *node {
	if dt := t.working(a.Dtype); dt != a.Dtype {
		a = fail.Must(a.Convert(dt))
	}
	return graph.ApplyIn(t.scope.Graph(), graph.ConstantOp{Value: a})[0]
}

// valueOf returns nil for nil.
func (t *tracer) valueOf(v *onnxfile.Value) *value {
	switch {
	case v == nil || t.values[v] != nil:
	case v.Producer == nil:
		t.values[v] = t.stored(v)
	case v.Producer.Op == "If":
		t.branch(v.Producer)
	default:
		for _, in := range v.Producer.In {
			t.valueOf(in)
		}
		t.translate(t.callOf(v.Producer))
	}
	return t.values[v]
}

func (t *tracer) stored(v *onnxfile.Value) *value {
	w, isWeight := t.weights.of[v]
	if !isWeight {
		if v.Tensor.IsZero() {
			fail.With("value %s is an input of a branch, which nothing feeds", onnxfile.Quote(v.Name))
		}
		return &value{node: t.constant(v.Tensor), declared: v.Tensor.Dtype, constant: true, static: true}
	}
	s := (*nn.Scope)(t.scope)
	n := s.Param(w.Param)
	if s.Training() && w.Param.Trainable() && n.Dtype() != s.Dtype() {
		fail.Type.With("weight %s is %v, so only a model with the option nn.Float64 can train it",
			onnxfile.Quote(w.Name), graph.SpecOf(n))
	}
	return &value{node: n, declared: w.declared, static: true}
}

// callOf is for a node whose operands are in the graph.
func (t *tracer) callOf(n *onnxfile.Node) *call {
	c := &call{tracer: t, Node: n, operands: make([]*value, len(n.In)), isConstant: true, isStatic: true}
	for i, in := range n.In {
		if c.operands[i] = t.values[in]; c.has(i) {
			c.isConstant, c.isStatic = c.isConstant && c.operands[i].constant, c.isStatic && c.operands[i].static
		}
	}
	return c
}

func (t *tracer) translate(c *call) {
	if c.Op == "Identity" && len(c.Out) == 1 && len(c.operands) == 1 && c.has(0) {
		t.values[c.Out[0]] = c.operands[0]
		return
	}
	t.scope.Within(c.Node, func() { c.record(translators[c.Op].translate(c)) })
}

func (c *call) record(results []*node) {
	for i, out := range c.Out {
		if out == nil {
			continue
		}
		if i >= len(results) || results[i] == nil {
			onnxfile.Unsupported.With("its result %d is not supported", i)
		}
		_, literal := graph.MadeBy[graph.ConstantOp](results[i])
		spec := graph.SpecOf(results[i])
		v := &value{node: results[i], declared: c.declaredFor(spec.Dtype), static: c.isStatic, unsettled: out}
		v.constant = literal != nil || c.isConstant && spec.Len() <= maxFoldedLen && c.foldedBytes < maxFoldedBytes
		if v.constant {
			c.foldedBytes += bytesOf(spec)
		}
		if v.static && literal == nil {
			c.charge(spec)
		}
		c.values[out] = v
	}
}

func bytesOf(s array.Spec) int64 { return int64(s.Len()) * int64(s.Dtype.Size()) }

// charge refuses constants out of all proportion to the file.
func (t *tracer) charge(s array.Spec) {
	limit := 1<<30 + 32*t.weights.bytes
	if t.constantBytes += bytesOf(s); t.constantBytes > limit {
		fail.With("it makes a constant %v, after which the constants take %d bytes; the limit for this file is %d",
			s, t.constantBytes, limit)
	}
}

// settled returns the node of v for a reader that runs each time. What need not run each time does not.
func (t *tracer) settled(v *value) *node {
	switch {
	case v.unsettled == nil:
	case v.constant:
		if a, ok := t.scope.Known(v.node, nil); ok {
			v.node = t.constant(a)
		}
	case v.static:
		v.node = t.scope.Derived(v.unsettled, func() *node { return v.node })
	}
	v.unsettled = nil
	return v.node
}
