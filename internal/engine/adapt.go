package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

// Adapter adds Scale·B·A to a matrix, all in PyTorch's layout. A and B are Transposed.
type Adapter struct {
	A, B           *Param
	Scale, Dropout float64
}

// Adapted returns a model over m's layers and parameters whose graphs see some matrices with an adapter added.
// more lists the adapters' parameters. Of m's, it trains only those for whose face trains is true.
func (m *Model) Adapted(adapters map[*Param]Adapter, more []Named, trains func(face any) bool) *Model {
	if m.adapters != nil {
		fail.With("the model has adapters already; adapt the one that it was made from")
	}
	a := New(Config{Root: m.root, Forward: m.forward, Params: slices.Concat(m.named, more),
		Dtype: m.dtype, Backend: m.backend, Mixed: m.mixed})
	a.adapters, a.tracing, a.random.Seed = adapters, m.tracing, m.random.Seed
	a.base, a.held = m, map[any]bool{}
	for _, p := range m.params {
		a.held[p.Face] = !trains(p.Face)
	}
	return a
}

// Holds reports whether an adapted model leaves a parameter alone even if it is not frozen, as other adapters
// of its base may have unfrozen it.
func (m *Model) Holds(face any) bool { return m.held[face] }

// Trains reports whether a solver should update p through this model.
func (m *Model) Trains(p *Param) bool { return p.Trainable() && !m.Holds(p.Face) }

// FreezeBase freezes the model that m adapts, unless earlier adapters have, and unfreezes what m trains of it.
func (m *Model) FreezeBase() {
	if m.base.wasFrozen == nil {
		m.base.wasFrozen = map[*Param]bool{}
		for _, p := range m.base.params {
			m.base.wasFrozen[p], *p.Frozen = *p.Frozen, true
		}
	}
	for _, p := range m.base.params {
		*p.Frozen = *p.Frozen && m.Holds(p.Face)
	}
}

// HasAdapters reports whether m comes from Adapted, or is a snapshot of one that does.
func (m *Model) HasAdapters() bool { return m.adapters != nil }

// FrozenByAdapters reports whether a FreezeBase of this model is still in force.
func (m *Model) FrozenByAdapters() bool { return m.wasFrozen != nil }

// withAdapter returns the node of a parameter as layers see it.
func (s *Scope) withAdapter(p *Param, stored *Node) *Node {
	a, adapted := s.model.adapters[p]
	if !adapted {
		return stored
	}
	m := ops.LowRank{Base: stored, Down: ops.Scale(s.Param(a.A), a.Scale), Up: s.Param(a.B), Dropout: a.Dropout}
	if !p.Transposed {
		m = m.WithFactorsTransposed()
	}
	if s.mode == Training && a.Dropout > 0 {
		m.Key = s.Key()
	}
	return m.Node()
}

// MergeAdapters adds each adapter to its matrix and zeroes its B, in one step. It undoes FreezeBase.
func (m *Model) MergeAdapters() {
	var merged []*Param
	for _, p := range m.params {
		if _, adapted := m.adapters[p]; adapted {
			merged = append(merged, p)
		}
	}
	program := m.Program(Evaluation, func(s *Scope, _ []*Node) (sums []*Node, _ error) {
		for _, p := range merged {
			sums = append(sums, s.Param(p))
		}
		return sums, nil
	})
	m.Change(func() {
		sums := program.Run(nil, nil, m.backend)
		m.Write(func() {
			for i, p := range merged {
				b := m.adapters[p].B
				p.Store(sums[i])
				b.Store(fail.Must(array.Zeros(array.Host, b.value.Spec)))
			}
		})
	})
	for p, frozen := range m.base.wasFrozen {
		*p.Frozen = frozen
	}
	m.base.wasFrozen = nil
}
