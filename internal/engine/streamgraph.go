package engine

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// streamKind is what a stream's plan depends on, besides its inputs.
type streamKind struct {
	resumes bool // the stream has kept arrays
	ragged  bool // the run has lengths
	quiet   bool // only what the stream remembers is computed
}

func (k streamKind) variant() string {
	at := 0
	for _, set := range [...]bool{k.resumes, k.ragged, k.quiet} {
		if at *= 2; set {
			at++
		}
	}
	return "01234567"[at:][:1]
}

// streamLayout ties a plan to a stream. The plan's inputs are the caller's, the feeds, the model's, the reads
// and the caches. Its outputs are the caller's, the writes, and those of the steps that fill the caches.
type streamLayout struct {
	outputs      int
	counted      bool // a layer has given batch and steps
	batch, steps int
	limit        int // of the steps of a sequence

	feeds  []feed
	reads  []keptRead
	caches []array.Spec // with a capacity of 1
	writes []any        // keys
}

// feed is an input that a stream makes for each run.
type feed int

const (
	feedOffsets   feed = iota // [batch]
	feedCounts                // [batch]
	feedPositions             // [batch, steps]
)

// keptRead is an array that a stream keeps. Its key is a *State, or else its number in the order that graphs ask for them.
type keptRead struct {
	key  any
	spec array.Spec
}

// streamGraph is the part of a Scope that builds a run of a stream.
type streamGraph struct {
	streamKind
	*streamLayout
	suspended bool // within Once

	fed                     [3]*Node
	readLeaves, cacheLeaves []*Node
	written, fillers        []*Node
	numbered                int
	fixed                   map[*Node]bool // the results of Once
	aware                   map[*Call]bool // the layers that have asked for the lengths
}

func (m *Model) compileStream(kind streamKind, in []array.Array) *Compiled {
	g := &streamGraph{streamKind: kind, streamLayout: &streamLayout{limit: maxSteps}, fixed: map[*Node]bool{}, aware: map[*Call]bool{}}
	c := m.Compile(&m.predict.tracer, Evaluation, in, func(s *Scope, inputs []*Node) ([]*Node, error) {
		s.stream = g
		outputs, err := m.forward(s, inputs)
		remembered := slices.Concat(g.written, g.fillers)
		if kind.quiet && len(remembered) > 0 {
			outputs = nil
		}
		g.outputs = len(outputs)
		return slices.Concat(outputs, remembered), err
	})
	c.Layout = g.streamLayout
	return c
}

// Streaming reports whether the graph reads the next piece of a stream.
func (s *Scope) Streaming() bool { return s.stream != nil && !s.stream.suspended }

// Steps is a layer's view of the piece that a stream is reading.
type Steps struct{ s *Scope }

// Steps says that the piece is so many steps of so many sequences. The graph is Streaming.
func (s *Scope) Steps(batch, steps int) Steps {
	g := s.stream
	fail.Check(array.CheckShape([]int{batch, steps}))
	if g.counted && (batch != g.batch || steps != g.steps) {
		fail.Shape.With("it reads %d steps of %d sequences, but an earlier layer of the stream %d of %d; "+
			"put what reads another sequence in Scope.Once", steps, batch, g.steps, g.batch)
	}
	g.counted, g.batch, g.steps, g.aware[s.call] = true, batch, steps, true
	return Steps{s}
}

func (p Steps) feed(which feed, shape ...int) *Node {
	g := p.s.stream
	if g.fed[which] == nil {
		g.fed[which] = graph.Leaf(p.s.graph, "stream", array.Spec{Dtype: tensor.Int32, Shape: shape})
		g.feeds, p.s.inputs = append(g.feeds, which), append(p.s.inputs, g.fed[which])
	}
	return g.fed[which]
}

// Offsets returns the steps of each sequence before this piece.
func (p Steps) Offsets() *Node { return p.feed(feedOffsets, p.s.stream.batch) }

// Positions returns the number of each step within its sequence, and 0 for padding.
func (p Steps) Positions() *Node { return p.feed(feedPositions, p.s.stream.batch, p.s.stream.steps) }

// Lengths returns the steps of each sequence in this piece, or nil if it has no padding.
func (p Steps) Lengths() *Node {
	if !p.s.stream.ragged {
		return nil
	}
	return p.feed(feedCounts, p.s.stream.batch)
}

// Limit refuses any run after which a sequence would have more steps.
func (p Steps) Limit(steps int) { p.s.stream.limit = min(p.s.stream.limit, steps) }

// Cache returns a leaf [batch, heads, 1, depth]. An op gets the stream's whole cache for it, which has room
// for this piece on its third axis, and may write past the offsets.
func (p Steps) Cache(like *Node, heads, depth int) *Node {
	g := p.s.stream
	spec := graph.SpecOf(like).WithShape(g.batch, heads, 1, depth)
	leaf := graph.Leaf(p.s.graph, "cache", spec)
	g.caches, g.cacheLeaves = append(g.caches, spec), append(g.cacheLeaves, leaf)
	return leaf
}

// Fills has n computed in every run, because its step writes to a cache.
func (p Steps) Fills(n *Node) { p.s.stream.fillers = append(p.s.stream.fillers, n) }

// Resume returns what the stream's last run passed to keep, or initial at its start. The graph is Streaming.
func (s *Scope) Resume(initial *Node) (value *Node, keep func(*Node)) {
	key := s.stream.numbered
	s.stream.numbered++
	return s.resume(key, initial), func(next *Node) { s.stream.keep(key, next) }
}

func (s *Scope) resume(key any, initial *Node) *Node {
	g, spec := s.stream, graph.SpecOf(initial)
	if !g.resumes {
		return initial
	}
	leaf := graph.Leaf(s.graph, "state", spec)
	g.reads, g.readLeaves = append(g.reads, keptRead{key, spec}), append(g.readLeaves, leaf)
	return leaf
}

func (g *streamGraph) keep(key any, value *Node) {
	if at := slices.Index(g.writes, key); at >= 0 {
		g.written[at] = value
		return
	}
	g.writes, g.written = append(g.writes, key), append(g.written, value)
}

// Once returns the result of f, which is not Streaming. A stream computes it in its first run only.
func (s *Scope) Once(f func() *Node) *Node {
	if !s.Streaming() {
		return f()
	}
	g := s.stream
	g.suspended = true
	defer func() { g.suspended = false }()
	first := f()
	graph.Require(first)
	value, keep := s.Resume(first)
	if !g.resumes {
		keep(first)
	}
	g.fixed[value] = true
	return value
}

// Fixed reports whether n is from Once, and so the same in every run of a stream.
func (s *Scope) Fixed(n *Node) bool { return s.Streaming() && s.stream.fixed[n] }
