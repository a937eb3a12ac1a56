package engine

import (
	"fmt"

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
	var key joinedKey
	join, parameters := func() *Node { return ops.Concat(-1, nodes...) }, 0
	for _, n := range nodes {
		for p, leaf := range s.params {
			if leaf == n {
				parameters, key = parameters+1, key+joinedKey(fmt.Sprintf("%p", p))
			}
		}
	}
	if _, later := s.model.lowering.(weightJoiner); later || parameters < len(nodes) {
		return join()
	}
	return s.Derived(key, join)
}

type joinedKey string

// weightJoiner is a Lowering that joins parameters itself, in a form of its own.
type weightJoiner interface{ JoinsWeights() }
