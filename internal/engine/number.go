package engine

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Number is the underlying type of nn.Number, so its fields stay unexported.
type Number struct {
	name string
	bits atomic.Uint64
}

// NewNumber returns one with a name for checkpoints.
func NewNumber(name string) *Number { return &Number{name: name} }

// Name returns that name.
func (n *Number) Name() string { return n.name }

// Value returns what the next run will read.
func (n *Number) Value() float64 { return math.Float64frombits(n.bits.Load()) }

// Set replaces the value.
func (n *Number) Set(v float64) { n.bits.Store(math.Float64bits(v)) }

// numberRead is a leaf that each run fills with a number.
type numberRead struct {
	*Number
	dtype kernel.Dtype
}

// Like returns the number's node, of rank 0, in the graph and the type of x.
func (n *Number) Like(x *Node) *Node {
	graph.Require(x)
	found, _ := unfinished.Load(x.Graph())
	s, building := found.(*Scope)
	if !building {
		fail.With("a number belongs in a graph that a model is building; in one of your own, use gorgonia.Let")
	}
	if !dtype.IsFloat(x.Dtype()) {
		fail.Type.With("a number cannot be like %v, want floats; see op.Convert", graph.SpecOf(x))
	}
	if s.outline != nil { // a file has no later runs to follow
		return graph.Scalar(x, n.Value())
	}
	read := numberRead{n, x.Dtype()}
	if !slices.Contains(s.numbers, read) {
		s.numbers = append(s.numbers, read)
		s.numberLeaves = append(s.numberLeaves, graph.Leaf(s.graph, "number "+n.name, array.Spec{Dtype: read.dtype}))
	}
	return s.numberLeaves[slices.Index(s.numbers, read)]
}

// Numbers lists those that the graph has read, in that order.
func (s *Scope) Numbers() (all []*Number) {
	for _, read := range s.numbers {
		if !slices.Contains(all, read.Number) {
			all = append(all, read.Number)
		}
	}
	return all
}

// bindNumbers puts each at an address that stays from run to run, so that a recorded run reads the new value.
func (m *Model) bindNumbers(r *Run) {
	for _, read := range r.numbers {
		a := r.w.temporary(m.backend, array.Spec{Dtype: read.dtype})
		fail.Check(kernel.Run(m.backend, kernel.Fill{Dst: a.Buffer, Value: read.Value()}))
		r.w.in = append(r.w.in, a.Buffer)
	}
}

// Sketch calls f on a graph that never runs.
func (m *Model) Sketch(mode Mode, in []array.Spec, f Func) {
	m.building(new(Tracer), mode, func() *Scope {
		s, _ := m.trace(mode, in, f)
		return s
	})
}
