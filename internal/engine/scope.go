package engine

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// Scope is a graph under construction. It is the underlying type of nn.Scope, so its fields stay unexported.
type Scope struct {
	model *Model
	mode  Mode
	graph *gorgonia.ExprGraph
	fused plan.Rewrite
	taken []*gradientCall // by Gradients, so far

	inputs  []*Node // the leaves of the caller's arrays
	reads   []read
	writes  []write
	params  map[*Param]*Node
	carried map[*State]*carriedNodes
	carries bool // whether any of those is the model's own, and not a stream's
	key     *Node
	keys    uint64
	shared  map[any]*Node
	stream  *streamGraph // nil unless the graph is a run of a stream
	outline *Outline     // nil unless the graph is to be written out

	values  []array.Array // of the inputs, if the graph is built for a run
	assumed []assumption  // those that it has read

	numbers      []numberRead
	numberLeaves []*Node
	source       *source
	study        *plan.Study // nil unless the graph is for a Rehearsal

	gradients int // how many results after the first are its derivatives
	watched   int // how many results at the end are only there to be looked at

	call     *Call    // the innermost layer being applied
	calls    []*Call  // all, in the order that they began
	results  []result // of those that have ended
	labelled int      // the nodes that have been given their layer
}

// read is a leaf that is fed from memory that the model owns.
type read struct {
	leaf   *Node
	fetch  func() array.Array
	stored *Stored // or nil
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

// Made returns s, and fails unless a model made it.
func (s *Scope) Made() *Scope {
	if s == nil || s.model == nil {
		fail.With("the scope is nil; layers run inside a model, and Model.In puts one in a graph of your own")
	}
	graph.SeparateRandom(s.graph) // every call of the scope does, so that stock random nodes between them differ
	return s
}

// Model returns the model whose graph this is.
func (s *Scope) Model() *Model { return s.model }

// Mode returns what the graph is for.
func (s *Scope) Mode() Mode { return s.mode }

// Graph returns the graph.
func (s *Scope) Graph() *gorgonia.ExprGraph { return s.graph }

// Forward applies the whole model.
func (s *Scope) Forward(inputs []*Node) ([]*Node, error) { return s.model.forward(s, inputs) }

// Param returns the node of one of the model's parameters.
func (s *Scope) Param(p *Param) *Node {
	switch stored := s.model.snapshot[p]; {
	case s.params[p] != nil:
	case stored != nil:
		s.params[p] = s.readStored(stored.Name, stored)
	default:
		s.params[p] = s.Read(s.model.names[p], p.value.Spec, p.Current)
	}
	return s.withAdapter(p, s.params[p])
}

// Used returns the node of a parameter, or nil if the graph has not read it.
func (s *Scope) Used(p *Param) *Node { return s.params[p] }

// Updated returns the new values of a statistic, or nil if the graph has given it none.
func (s *Scope) Updated(p *Param) *Node {
	if n := s.params[p]; p.Statistic && slices.Contains(s.written(), n) {
		return s.fused.Of([]*Node{n})[0]
	}
	return nil
}

// Read adds a leaf whose value each run fetches.
func (s *Scope) Read(name string, spec array.Spec, fetch func() array.Array) *Node {
	leaf := graph.Leaf(s.graph, name, spec)
	s.reads = append(s.reads, read{leaf: leaf, fetch: fetch})
	return leaf
}

// Holds is that of the scope's model.
func (s *Scope) Holds(face any) bool { return s.model.Holds(face) }

// Update gives a statistic new values, unless it is frozen. The graph has read it.
func (s *Scope) Update(p *Param, value *Node) {
	s.refuseIfFrozen("update a statistic")
	if got := graph.SpecOf(value); !p.Statistic || !got.Equal(p.value.Spec) {
		fail.With("cannot update %s with %v; it must be from nn.NewStatistic, and it is %v", s.model.names[p], got, p.value.Spec)
	}
	if !*p.Frozen && !s.Holds(p.Face) {
		s.params[p] = value
		s.keep(value, commit{&p.value, p.Changed})
	}
}

// Key returns a new source of randomness.
func (s *Scope) Key() *Node {
	s.refuseIfFrozen("draw random numbers")
	if s.key == nil {
		s.key = s.Read("key", ops.KeySpec, s.model.fetchKey)
	}
	s.keys++
	return ops.Salted(s.key, s.keys)
}

// PauseBefore says that results 1 to n are derivatives of result 0, so that a run can pause before them.
func (s *Scope) PauseBefore(n int) { s.gradients = n }

// Fuse returns roots after fusion, which spares keep and what the run will commit.
func (s *Scope) Fuse(roots []*Node, keep ...*Node) []*Node {
	graph.RefuseMergedRandom(s.graph)
	if s.study != nil && s.study.Apart {
		keep = s.graph.AllNodes()
	}
	return s.fused.Fuse(slices.Concat(roots, s.written()), keep)[:len(roots)]
}

func (s *Scope) written() []*Node {
	nodes := make([]*Node, len(s.writes))
	for i, w := range s.writes {
		nodes[i] = w.node
	}
	return nodes
}
