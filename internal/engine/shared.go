package engine

import (
	"fmt"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Shared returns the node that build added the first time that the graph was asked for key.
func (s *Scope) Shared(key any, build func() *Node) *Node {
	if s.shared == nil {
		s.shared = map[any]*Node{}
	}
	if s.shared[key] == nil {
		s.shared[key] = build()
	}
	return s.shared[key]
}

// Frozen reports whether the graph is a snapshot's.
func (s *Scope) Frozen() bool { return s.model.snapshot != nil }

// SideBySide concatenates nodes along their last axis. If they are a snapshot's parameters, it does so once for all runs.
func (s *Scope) SideBySide(nodes ...*Node) *Node {
	var arrays []array.Array
	key := ""
	for _, n := range nodes {
		for p, leaf := range s.params {
			if a, frozen := s.model.snapshot[p]; frozen && leaf == n {
				arrays, key = append(arrays, a), key+fmt.Sprintf("%p", p)
			}
		}
	}
	if len(arrays) < len(nodes) {
		return ops.Concat(-1, nodes...)
	}
	joined, found := s.model.joined[key]
	if !found {
		joined = graph.Eval(ops.NewConcatOp(-1, array.SpecsOf(arrays)), nil, arrays...)
		joined.Buffer.Memo = new(kernel.Memo)
		s.model.joined[key] = joined
	}
	return s.Read("joined", joined.Spec, func() array.Array { return joined })
}
