package plan

import (
	"slices"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Rewrite maps nodes to the nodes that have replaced them.
type Rewrite map[*graph.Node]*graph.Node

func (r Rewrite) current(n *graph.Node) *graph.Node {
	for r[n] != nil {
		n = r[n]
	}
	return n
}

// Of returns the replacement of each node, or the node itself.
func (r Rewrite) Of(nodes []*graph.Node) []*graph.Node {
	current := make([]*graph.Node, len(nodes))
	for i, n := range nodes {
		current[i] = r.current(n)
	}
	return current
}

// Undone returns the rewrite that leads each replacement back to the node that it first replaced.
func (r Rewrite) Undone() Rewrite {
	undone := make(Rewrite, len(r))
	for older, newer := range r {
		if older.ID() > newer.ID() {
			older, newer = newer, older
		}
		undone[newer] = older
	}
	return undone
}

// Fuse applies the rules of package ops in one pass, and returns the new roots. Nodes in keep are not
// fused away. The graph keeps the old nodes, and r records what replaced them, so that a later call for
// other roots shares the work of this one.
func (r Rewrite) Fuse(roots, keep []*graph.Node) []*graph.Node {
	steps := graph.StepsThrough(r.current, roots, nil)
	readers := make(map[*graph.Node]int, 2*len(steps))
	for _, s := range steps {
		for _, in := range s.In {
			readers[r.current(in)]++
		}
	}
	for _, n := range slices.Concat(roots, keep) {
		readers[r.current(n)]++
	}
	for _, s := range steps {
		for i, n := range r.replacement(s, readers) {
			if r[s.Out[i]] == nil { // else the step is here only for another output
				r[s.Out[i]] = n
				readers[n] += readers[s.Out[i]]
			}
		}
	}
	return r.Of(roots)
}

// replacement returns a new output 0 for s if a rule applies, or else all new outputs if an input has been replaced.
func (r Rewrite) replacement(s *graph.Step, readers map[*graph.Node]int) []*graph.Node {
	stale := slices.ContainsFunc(s.In, func(n *graph.Node) bool { return r[n] != nil })
	if stale {
		updated := *s
		updated.In = r.Of(s.In)
		s = &updated
	}
	if out := ops.Rewrite(s, readers); out != nil {
		return []*graph.Node{out}
	}
	if !stale {
		return nil
	}
	return graph.Reapply(s, s.In)
}
