package nn

import "github.com/nn/nn/internal/engine"

// State is an array that a layer carries from one run to the next, such as the hidden
// state of a stream. Training and evaluation each carry their own, no gradient flows
// between runs, and it is not saved with the weights. Each [Stream] carries its own too.
// The zero State is ready to use.
type State engine.State

// Reset forgets what is carried in the given modes, or in both, so that the next run starts
// afresh and may have another shape.
func (st *State) Reset(modes ...Mode) { (*engine.State)(st).Reset(coreModes(modes)...) }

// Carried returns what the last run passed to [Scope.Carry], or initial at the start and
// after a reset. A run whose initial has another shape than what is carried fails.
func (s *Scope) Carried(st *State, initial *Node) *Node {
	return s.core().Carried((*engine.State)(st), initial)
}

// Carry makes value what [Scope.Carried] returns from now on: at once in this graph, and
// in later runs once this one has succeeded.
func (s *Scope) Carry(st *State, value *Node) { s.core().Carry((*engine.State)(st), value) }

// Reset resets every [State] that the model's layers carry, in the given modes or in both.
func (m *Model) Reset(modes ...Mode) {
	if m.Device() != nil {
		m.core().Reset(coreModes(modes)...)
	}
}

func coreModes(modes []Mode) (cores []engine.Mode) {
	for _, mode := range modes {
		cores = append(cores, engine.Mode(mode))
	}
	return cores
}
