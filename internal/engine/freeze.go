package engine

import (
	"cmp"
	"sync"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Freeze returns a model with a copy of the values, which never change and so need no lock.
// root and forward are the model's, or copies of them.
func (m *Model) Freeze(root any, forward Func) *Model {
	f := &Model{root: root, forward: forward, dtype: m.dtype, backend: m.backend, tracing: m.tracing, adapters: m.adapters,
		named: m.named, names: m.names, mixed: m.mixed}
	f.attachments.CopyFrom(&m.attachments)
	f.makeFrozen()
	m.Read(func() {
		for _, p := range m.params {
			f.snapshot[p] = newStored(p, m.names[p], fail.Must(p.Current().CopyTo(m.backend)))
		}
	})
	return f
}

// NewFrozen returns a frozen model whose arrays all wait for Stored.Set or Replace. The parameters get no values.
func NewFrozen(c Config) *Model {
	fail.Check(c.Backend.Holds(c.Dtype))
	f := &Model{root: c.Root, forward: c.Forward, dtype: c.Dtype, backend: c.Backend, mixed: c.Mixed, named: c.Params,
		tracing: new(sync.Mutex)}
	f.list()
	params := f.params
	f.params = nil
	f.makeFrozen()
	for _, p := range params {
		spec := array.Spec{Dtype: cmp.Or(p.Dtype, f.dtype), Shape: p.Shape}
		if p.Transposed {
			spec.Shape = []int{p.Shape[1], p.Shape[0]}
		}
		f.snapshot[p] = &Stored{Param: p, Name: f.names[p], Spec: spec}
	}
	return f
}

func (m *Model) makeFrozen() {
	m.snapshot, m.derived, m.remembered = map[*Param]*Stored{}, map[any]*Stored{}, map[any]any{}
	m.predict = m.Program(Evaluation, m.forward)
	m.settings.record(m)
}

// Forward returns the function that applies the model's layers.
func (m *Model) Forward() Func { return m.forward }

func (s *Scope) refuseIfFrozen(action string) {
	if s.Made().model.snapshot != nil {
		fail.With("a frozen model cannot %s", action)
	}
}
