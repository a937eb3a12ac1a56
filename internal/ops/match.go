package ops

import (
	"slices"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// pattern describes a node. The empty pattern matches any; another matches output 0 of a step.
// A pattern that occurs twice in a rule matches one node both times.
type pattern struct {
	accepts func(*graph.Step) bool
	inputs  []*pattern       // for the step's first inputs; those of a sum or product match in either order
	holds   func(*Node) bool // or nil, of an operand
	options []*pattern       // if there are any, the pattern stands for one of them
}

// opPattern is a pattern for a step whose op is a T.
type opPattern[T any] struct{ *pattern }

// anyNode returns a pattern that names an operand.
func anyNode() *pattern { return new(pattern) }

// stepOf returns the pattern of an op of type T for which when holds, if that is not nil.
func stepOf[T any](when func(T, *graph.Step) bool, inputs ...*pattern) opPattern[T] {
	return opPattern[T]{&pattern{inputs: inputs, accepts: func(s *graph.Step) bool {
		op, ok := s.Op.(T)
		return ok && (when == nil || when(op, s))
	}}}
}

// in returns the op that p has matched, and its inputs.
func (p opPattern[T]) in(m *match) (T, []*Node) {
	s := m.found[m.first(p.pattern)].step
	return s.Op.(T), s.In
}

// rule replaces the steps that a pattern matches, if nothing else reads any output but the root's first.
type rule struct {
	root *pattern
	// replace adds the new steps, and returns the node for the root's output 0. It returns nil, before
	// it adds any, if the steps do not suit each other.
	replace func(m *match) *Node
}

// binding is a pattern and the node that it has to match.
type binding struct {
	pattern *pattern
	node    *Node
	step    *graph.Step // once matched; nil for an operand, and for a pattern's later occurrences
}

// match is a search for a rule's pattern.
type match struct {
	found   []binding // breadth first
	readers map[*Node]int
}

func (m *match) first(p *pattern) int {
	return slices.IndexFunc(m.found, func(b binding) bool { return b.pattern == p })
}

// node returns what p has matched.
func (m *match) node(p *pattern) *Node { return m.found[m.first(p)].node }

// solve matches the bindings from i on, and backtracks if that fails.
func (m *match) solve(i int) bool {
	if i == len(m.found) {
		return m.isPrivate()
	}
	p, n := m.found[i].pattern, m.found[i].node
	if p.options != nil {
		return m.solveOptions(i)
	}
	if first := m.first(p); first < i || p.accepts == nil {
		return m.found[first].node == n && (p.holds == nil || p.holds(n)) && m.solve(i+1)
	}
	_, s := graph.MadeBy[graph.Op](n)
	return s != nil && p.accepts(s) && m.solveInputs(i, s)
}

// solveOptions puts each option of binding i in its place, until one matches.
func (m *match) solveOptions(i int) bool {
	open := m.found[i]
	for _, option := range open.pattern.options {
		if m.found[i] = (binding{pattern: option, node: open.node}); m.solve(i) {
			return true
		}
	}
	m.found[i] = open
	return false
}

// solveInputs takes s for binding i, and goes on with its inputs.
func (m *match) solveInputs(i int, s *graph.Step) bool {
	m.found[i].step = s
	inputs, before := m.found[i].pattern.inputs, len(m.found)
	for k, p := range inputs {
		m.found = append(m.found, binding{pattern: p, node: s.In[k]})
	}
	if m.solve(i + 1) {
		return true
	}
	if op, ok := s.Op.(BinaryOp); ok && (op.Fn == kernel.Add || op.Fn == kernel.Mul) {
		m.found = m.found[:before]
		for k, p := range inputs {
			m.found = append(m.found, binding{pattern: p, node: s.In[1-k]})
		}
		if m.solve(i + 1) {
			return true
		}
	}
	m.found, m.found[i].step = m.found[:before], nil
	return false
}

// isPrivate reports whether only the pattern's own edges read the steps before the root.
// Otherwise those would have to run as well.
func (m *match) isPrivate() bool {
	for _, inner := range m.found[1:] {
		if inner.step == nil {
			continue
		}
		for _, out := range inner.step.Out {
			edges := 0
			for _, b := range m.found[1:] {
				if b.node == out && b.pattern.accepts != nil {
					edges++
				}
			}
			if m.readers[out] != edges {
				return false
			}
		}
	}
	return true
}

// Rewrite applies the first rule whose pattern ends in s, and returns the new output 0 of s, or nil.
// readers counts the reads of each node, by steps and from outside, and Rewrite keeps it up to date for
// all but that output. The new steps take the origin of the earliest one that they replace.
func Rewrite(s *graph.Step, readers map[*Node]int) *Node {
	if s.Specs[0].IsEmpty() { // nothing runs, so fusing saves nothing
		return nil
	}
	m := &match{readers: readers}
	for _, r := range rules {
		if out := r.apply(s, m); out != nil {
			return out
		}
	}
	return nil
}

func (r rule) apply(s *graph.Step, m *match) *Node {
	if !r.root.accepts(s) || slices.ContainsFunc(s.Out[1:], func(n *Node) bool { return m.readers[n] > 0 }) {
		return nil
	}
	m.found = append(m.found[:0], binding{pattern: r.root, node: s.Out[0]})
	if !m.solveInputs(0, s) {
		return nil
	}
	g := s.Out[0].Graph()
	before := len(g.AllNodes())
	out := r.replace(m)
	if out != nil {
		m.handOver(g.AllNodes()[before:])
	}
	return out
}

// handOver moves the reads and the origin of the matched steps to those of the nodes made.
func (m *match) handOver(made []*Node) {
	var earliest *graph.Step
	for _, b := range m.found {
		if b.step != nil {
			earliest = b.step
			m.count(b.step, -1)
		}
	}
	for _, n := range made {
		if _, s := graph.MadeBy[graph.Op](n); s != nil {
			s.Origin = earliest.Origin
			m.count(s, 1)
		}
	}
}

func (m *match) count(s *graph.Step, change int) {
	for _, in := range s.In {
		m.readers[in] += change
	}
}
