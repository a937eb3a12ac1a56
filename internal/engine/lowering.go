package engine

import (
	"slices"

	"github.com/nn/nn/internal/graph"
)

// Lowering makes a model compute in narrower numbers than its layers ask for.
type Lowering interface {
	// Lower returns the nodes to compute in place of roots, just before they are planned. It gets the graph
	// after fusion and differentiation, and may add ops to it, and leaves with Scope.Read.
	Lower(s *Scope, roots []*Node) []*Node
}

// Lowering returns the model's, or nil.
func (m *Model) Lowering() Lowering { return m.lowering }

// SetLowering is for a model that no other goroutine has yet. It drops the plans.
func (m *Model) SetLowering(l Lowering) {
	m.lowering = l
	m.plans.clear()
}

func (s *Scope) lowered(roots []*Node) []*Node {
	if s.model.lowering == nil {
		return roots
	}
	if slices.ContainsFunc(s.graph.AllNodes(), graph.IsStock) {
		stockBuilding.Lock()
		defer stockBuilding.Unlock()
	}
	return s.model.lowering.Lower(s, roots)
}

// Watch says that the last n results of a frozen model's graph are only there to be looked at,
// and should not change how a Lowering computes the others.
func (s *Scope) Watch(n int) { s.watched = n }

// Watched returns that number.
func (s *Scope) Watched() int { return s.watched }
