package engine

import (
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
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
	caches []cacheSpec
	writes []any // keys
}

// feed is an input that a stream makes for each run.
type feed struct {
	kind   feedKind
	window int // of the caches, for feedHeld
}

type feedKind int

const (
	feedHeld      feedKind = iota // [batch]
	feedCounts                    // [batch]
	feedPositions                 // [batch, steps]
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

	fed                     map[feed]*Node
	readLeaves, cacheLeaves []*Node
	written, fillers        []*Node
	numbered                int
	fixed                   []*Node        // the results of Once
	stateless               string         // a part that may need earlier steps, but cannot remember them
	aware                   map[*Call]bool // the layers that have asked for the lengths
}

func (m *Model) compileStream(kind streamKind, in []array.Array) *Compiled {
	g := &streamGraph{streamKind: kind, streamLayout: &streamLayout{limit: maxSteps}, fed: map[feed]*Node{}, aware: map[*Call]bool{}}
	c := m.Compile(&m.predict.tracer, Evaluation, in, func(s *Scope, inputs []*Node) ([]*Node, error) {
		s.stream = g
		outputs, err := m.forward(s, inputs)
		if err != nil {
			return nil, err
		}
		remembered := slices.Concat(g.written, g.fillers)
		s.refuseForgetting(slices.Concat(outputs, remembered))
		if kind.quiet && len(remembered) > 0 {
			outputs = nil
		}
		g.outputs = len(outputs)
		return slices.Concat(outputs, remembered), nil
	})
	c.Layout = g.streamLayout
	return c
}

// refuseForgetting fails if the graph of some results would take each piece for the start of its sequences.
func (s *Scope) refuseForgetting(results []*Node) {
	g := s.stream
	for _, step := range graph.Steps(results, g.fixed) {
		if ops.AttendsToOwnPast(step) {
			fail.Check(step.Origin.Explain(step.Op, errors.New("it is causal and has no cache, so in a stream it would "+
				"see only the new steps; use attention.AttendCached, or put it in Scope.Once")))
		}
	}
	if remembers := len(g.caches) > 0 || len(s.carried) > 0 || g.numbered > len(g.fixed); !remembers && g.stateless != "" {
		fail.With("%s remembers nothing from piece to piece, and neither does another layer; "+
			"run the model on whole sequences, without a stream", g.stateless)
	}
}

// Stateless names a part of the model that may look along the steps, but has no cache or state.
// A stream in which no other part has any is an error.
func (s *Scope) Stateless(what string) {
	if s.Streaming() {
		s.stream.stateless = what
	}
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

// Held returns the steps of each sequence that the caches with a window hold before this piece.
func (p Steps) Held(window int) *Node { return p.feed(feed{feedHeld, window}, p.s.stream.batch) }

// Positions returns the number of each step within its sequence, and 0 for padding.
func (p Steps) Positions() *Node {
	return p.feed(feed{kind: feedPositions}, p.s.stream.batch, p.s.stream.steps)
}

// Lengths returns the steps of each sequence in this piece, or nil if it has no padding.
func (p Steps) Lengths() *Node {
	if !p.s.stream.ragged {
		return nil
	}
	return p.feed(feed{kind: feedCounts}, p.s.stream.batch)
}

// Limit refuses any run after which a sequence would have more steps.
func (p Steps) Limit(steps int) { p.s.stream.limit = min(p.s.stream.limit, steps) }

// Cache returns a leaf [batch, heads, 1, depth]. An op gets the stream's whole cache for it, which has room
// for this piece on its third axis, and may write past the steps Held. With a window above 0,
// those are at least the latest window-1, and else all.
func (p Steps) Cache(like *Node, heads, depth, window int) *Node {
	g := p.s.stream
	spec := graph.SpecOf(like).WithShape(g.batch, heads, 1, depth)
	leaf := graph.Leaf(p.s.graph, "cache", spec)
	g.caches, g.cacheLeaves = append(g.caches, cacheSpec{spec, window}), append(g.cacheLeaves, leaf)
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

// FollowsState reports whether any of the nodes depends on state that an earlier run of the stream has left.
func (s *Scope) FollowsState(nodes []*Node) bool {
	g := s.stream
	read := slices.Clone(nodes)
	for _, step := range graph.Steps(nodes, nil) {
		read = append(read, step.In...)
	}
	return slices.ContainsFunc(read, func(n *Node) bool { return slices.Contains(g.readLeaves, n) && !s.Fixed(n) })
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
	g.fixed = append(g.fixed, value)
	return value
}

// Fixed reports whether n is from Once, and so the same in every run of a stream.
func (s *Scope) Fixed(n *Node) bool { return s.Streaming() && slices.Contains(s.stream.fixed, n) }
