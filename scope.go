package nn

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// Scope is a graph under construction, as a layer sees it. It is valid only during the
// call that it was passed to. Methods without an error result fail as [Must] does.
type Scope struct {
	model *Model
	mode  Mode
	graph *gorgonia.ExprGraph
	fused plan.Rewrite

	inputs  []*Node // the leaves of the caller's arrays
	reads   []read
	writes  []write
	params  map[*Param]*Node
	carried map[*State]*carriedNodes
	key     *Node
	keys    uint64

	gradients int // how many results after the first are its derivatives

	path  []string
	calls []LayerSummary
}

// read is a leaf that is fed from memory that the model owns.
type read struct {
	leaf  *Node
	fetch func() array.Array
}

// write is a node whose value is kept once a run has succeeded.
type write struct {
	node *Node
	commit
}

// commit is where such a value goes, and what follows once it is there.
type commit struct {
	to   *array.Array
	then func()
}

// keep adds a write, in place of any earlier one to the same array.
func (s *Scope) keep(value *Node, c commit) {
	s.writes = append(slices.DeleteFunc(s.writes, func(w write) bool { return w.to == c.to }), write{value, c})
}

// checked returns s, if a model made it.
func (s *Scope) checked() *Scope {
	if s == nil || s.model == nil {
		fail.With("the scope is nil; layers run inside a model, and Model.In puts one in a graph of your own")
	}
	return s
}

// Training reports whether the graph is for training rather than evaluation.
func (s *Scope) Training() bool { return s.checked().mode == Training }

// Dtype returns the model's element type.
func (s *Scope) Dtype() tensor.Dtype { return s.checked().model.dtype }

// Graph returns the graph that is being built.
func (s *Scope) Graph() *gorgonia.ExprGraph { return s.checked().graph }

// Param returns the node of one of the model's parameters, or nil for nil.
func (s *Scope) Param(p *Param) *Node {
	if s.checked(); p != nil && s.params[p] == nil {
		name, listed := s.model.names[p]
		if !listed {
			fail.With("a parameter of shape %v is not listed by Params, so it would be neither trained nor saved", p.shape)
		}
		fetch := p.current
		if a, frozen := s.model.snapshot[p]; frozen {
			fetch = func() array.Array { return a }
		}
		s.params[p] = s.read(name, p.value.Spec, fetch)
	}
	return s.params[p]
}

func (s *Scope) read(name string, spec array.Spec, fetch func() array.Array) *Node {
	leaf := graph.Leaf(s.graph, name, spec)
	s.reads = append(s.reads, read{leaf, fetch})
	return leaf
}

// Update makes value the new values of a parameter from [NewStatistic]: at once for
// later calls of [Scope.Param], and in memory when a run has succeeded.
func (s *Scope) Update(p *Param, value *Node) {
	s.refuseIfFrozen("update a statistic")
	graph.Require(s.Param(p), value)
	if got := graph.SpecOf(value); !p.statistic || !got.Equal(p.value.Spec) {
		fail.With("cannot update %s with %v; it must be from nn.NewStatistic, and it is %v", s.model.names[p], got, p.value.Spec)
	}
	s.params[p] = value
	s.keep(value, commit{&p.value, p.changed})
}

// Key returns a new source of randomness, as op.Dropout takes. Its numbers change with
// each successful run, and the model's seed fixes them all.
func (s *Scope) Key() *Node {
	s.refuseIfFrozen("draw random numbers")
	if s.key == nil {
		s.key = s.read("key", ops.KeySpec, s.model.random.fetch)
	}
	s.keys++
	return ops.Salted(s.key, s.keys)
}

// Apply is l.Forward for a part of a layer. It gives the part a name in errors and summaries.
func (s *Scope) Apply(name string, l Layer, x *Node) (y *Node, err error) {
	if array.IsNil(l) {
		return nil, fmt.Errorf("layer %s is nil", name)
	}
	return s.apply(name, fmt.Sprintf("layer %s (%s)", name, describe(l)), l, x)
}

func (s *Scope) apply(name, label string, l Layer, x *Node) (y *Node, err error) {
	defer fail.Guard(label, &err)
	s.checked()
	s.path = append(s.path, name)
	defer func() { s.path = s.path[:len(s.path)-1] }()
	first, row := len(s.graph.AllNodes()), s.summarise(l)
	if x == nil {
		return nil, errors.New("the input is nil")
	}
	if y = Must(l.Forward(s, x)); y == nil {
		return nil, errors.New("it returned neither a node nor an error")
	}
	graph.Label(s.graph.AllNodes()[first:], label)
	s.calls[row].Output = y.Shape()
	return y, nil
}

func describe(layer any) string {
	if named, ok := layer.(fmt.Stringer); ok {
		return named.String()
	}
	switch name := reflect.Indirect(reflect.ValueOf(layer)).Type().Name(); {
	case strings.HasPrefix(name, "P_"): // gophernotes' proxy, which hides the type's own name
		return "declared in a cell"
	case name != "":
		return name
	}
	return "Layer"
}

// Forward applies the whole model, for a [Func] that builds on its outputs.
func (s *Scope) Forward(inputs ...*Node) ([]*Node, error) { return s.model.forward(s, inputs) }

// Grad returns the gradient of cost, which has one element, for each node of wrt: inputs,
// parameters or anything between. It is op.Grad after the fusion that a model's own steps get.
func (s *Scope) Grad(cost *Node, wrt ...*Node) (_ []*Node, err error) {
	defer fail.Recover(&err)
	graph.Require(cost)
	return s.Backpropagate([]*Node{cost}, []*Node{ops.Seed(cost)}, wrt)
}

// Backpropagate is [Scope.Grad] for outputs of any shape, given the gradient of each.
func (s *Scope) Backpropagate(outputs, outputGrads, wrt []*Node) (_ []*Node, err error) {
	defer fail.Guard("grad", &err)
	graph.Require(slices.Concat(outputs, outputGrads, wrt)...)
	if slices.ContainsFunc(wrt, func(n *Node) bool { return n.Op() != nil }) {
		s.fused = plan.Rewrite{} // an earlier call may have fused that node away
	}
	outputs = s.fuse(outputs, wrt...)
	return ops.Gradients(outputs, outputGrads, s.fused.Of(wrt)), nil
}

// fuse returns roots after fusion, which spares keep and what the run will commit.
func (s *Scope) fuse(roots []*Node, keep ...*Node) []*Node {
	return s.fused.Fuse(slices.Concat(roots, s.written()), keep)[:len(roots)]
}

func (s *Scope) written() []*Node {
	nodes := make([]*Node, len(s.writes))
	for i, w := range s.writes {
		nodes[i] = w.node
	}
	return nodes
}
