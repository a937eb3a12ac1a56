package plan

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Rewrite maps nodes to the nodes that have replaced them.
type Rewrite map[*graph.Node]*graph.Node

// Of returns the replacement of each node, or the node itself.
func (r Rewrite) Of(nodes []*graph.Node) []*graph.Node {
	current := slices.Clone(nodes)
	for i := range current {
		for r[current[i]] != nil {
			current[i] = r[current[i]]
		}
	}
	return current
}

// Fuse lets each op absorb its only reader where it offers to, and returns the new roots.
// Nodes in keep are not absorbed. The graph keeps the old nodes, and r records what
// replaced them, so that a later call for other roots shares the work of this one.
func (r Rewrite) Fuse(roots, keep []*graph.Node) []*graph.Node {
	r.pass(r.Of(roots), nil)
	readers := map[*graph.Node]int{}
	for _, s := range graph.Steps(r.Of(roots), nil) {
		for _, in := range s.In {
			readers[in]++
		}
	}
	for _, n := range r.Of(slices.Concat(roots, keep)) {
		readers[n] += 2
	}
	r.pass(r.Of(roots), readers)
	return r.Of(roots)
}

// pass rebuilds the steps that read a replaced node and, given reader counts, fuses.
func (r Rewrite) pass(roots []*graph.Node, readers map[*graph.Node]int) {
	for _, s := range graph.Steps(roots, nil) {
		if r[s.Out[0]] != nil {
			continue
		}
		in := r.Of(s.In)
		out := absorb(s.Op, in, readers)
		switch {
		case out != nil:
		case slices.Equal(in, s.In):
			continue
		case s.Stock != nil:
			out = []*graph.Node{fail.Must(gorgonia.ApplyOp(s.Stock, in...))}
		default:
			out = graph.ApplyAll(s.Op, in...)
		}
		for i, old := range s.Out {
			if r[old] = out[i]; readers != nil {
				readers[out[i]] += readers[old]
			}
		}
	}
}

// absorb returns the outputs of an op that does the work of reader and of one of its inputs.
func absorb(reader *graph.Op, in []*graph.Node, readers map[*graph.Node]int) []*graph.Node {
	for at, n := range in {
		if n == nil || n.Op() == nil || readers[n] != 1 {
			continue
		}
		producer := graph.StepOf(n)
		othersRead := slices.ContainsFunc(producer.Out, func(out *graph.Node) bool { return out != n && readers[out] > 0 })
		if producer.Op.Absorb == nil || producer.Out[0] != n || othersRead {
			continue
		}
		if fused := producer.Op.Absorb(reader, at); fused != nil {
			fused.Layer = producer.Op.Layer
			return graph.ApplyAll(fused, slices.Concat(producer.In, in[:at], in[at+1:])...)
		}
	}
	return nil
}
