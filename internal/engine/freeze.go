package engine

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Freeze returns a model with a copy of the values, which never change and so need no lock.
// root and forward are the model's, or copies of them.
func (m *Model) Freeze(root any, forward Func) *Model {
	f := &Model{root: root, forward: forward, dtype: m.dtype, backend: m.backend, names: m.names, tracing: m.tracing,
		snapshot: map[*Param]array.Array{}, derived: map[any]array.Array{}, adapters: m.adapters}
	m.Read(func() {
		for _, p := range m.params {
			a := fail.Must(p.Current().CopyTo(m.backend))
			a.Buffer.Memo = new(kernel.Memo)
			f.snapshot[p] = a
		}
	})
	f.predict = f.Program(Evaluation, forward)
	f.settings.record(f)
	return f
}

// Forward returns the function that applies the model's layers.
func (m *Model) Forward() Func { return m.forward }

func (s *Scope) refuseIfFrozen(action string) {
	if s.Made().model.snapshot != nil {
		fail.With("a frozen model cannot %s", action)
	}
}
