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
// more lists the adapters' parameters.
func (m *Model) Adapted(adapters map[*Param]Adapter, more []Named) *Model {
	if m.adapters != nil {
		fail.With("the model has adapters already; adapt the one that it was made from")
	}
	a := New(Config{Root: m.root, Forward: m.forward, Params: slices.Concat(m.named, more),
		Dtype: m.dtype, Backend: m.backend})
	a.adapters, a.tracing, a.random.Seed = adapters, m.tracing, m.random.Seed
	return a
}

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

// MergeAdapters adds each adapter to its matrix and zeroes its B, in one step.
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
}
