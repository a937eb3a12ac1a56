package engine

import (
	"bytes"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Precision reports whether mixed precision was asked for and, if so, why the device does without, or "".
func (m *Model) Precision() (mixed bool, unused string) {
	if m == nil || !m.mixed {
		return false, ""
	}
	return true, m.backend.WhyNotRound()
}

// rounds reports whether the model's products take bfloat16 operands.
func (m *Model) rounds() bool { return m.mixed && m.backend.WhyNotRound() == "" }

// KeepBFloat16 rounds the weights of a new snapshot to bfloat16, and asks for mixed precision.
// Its graphs still see float32: the planner gives each op the form that it can read.
func (m *Model) KeepBFloat16() {
	if m.dtype != tensor.Float32 {
		fail.Type.With("nn.BFloat16 is for float32 parameters, but these are %v", m.dtype.Type)
	}
	m.mixed, m.halved = true, true
	for p, stored := range m.snapshot {
		if !p.Statistic && suitsBFloat16(stored.Values()) {
			stored.Set(toBFloat16(stored.Values()))
		}
	}
}

// KeepsBFloat16 reports whether KeepBFloat16 has been called.
func (m *Model) KeepsBFloat16() bool { return m.halved }

// suitsBFloat16 leaves out vectors and small arrays, which would save little, and those with a finite element that
// would round to infinity, as masks have.
func suitsBFloat16(a array.Array) bool {
	const fewestElements, roundsToInfinity = 1024, 0x1.ffp127
	if a.Dtype != tensor.Float32 || a.Len() < fewestElements || slices.Contains(a.Shape, a.Len()) {
		return false
	}
	return !slices.ContainsFunc(kernel.Elems[float32](fail.Must(a.On(array.Host)).Buffer), func(x float32) bool {
		return max(x, -x) >= roundsToInfinity && max(x, -x) <= math.MaxFloat32
	})
}

func toBFloat16(a array.Array) array.Array { return fail.Must(a.Convert(dtype.Of[dtype.BFloat16]())) }

// smallest returns an array that a snapshot has derived from its weights, as bfloat16 if they are and that loses nothing.
func (m *Model) smallest(a array.Array) array.Array {
	if !m.halved || !suitsBFloat16(a) {
		return a
	}
	if halves := toBFloat16(a); bytes.Equal(bytesOf(fail.Must(halves.Convert(a.Dtype))), bytesOf(a)) {
		return halves
	}
	return a
}

// halves returns the arrays of the float32 leaves that are stored as bfloat16.
func (s *Scope) halves() map[*Node]array.Array {
	if !s.model.halved {
		return nil
	}
	found := map[*Node]array.Array{}
	for _, r := range s.reads {
		if r.stored != nil && r.stored.Values().Dtype != r.stored.Spec.Dtype {
			found[r.leaf] = r.stored.Values()
		}
	}
	return found
}

// widened returns the array in the type that graphs see.
func (st *Stored) widened() array.Array {
	a := st.Values()
	if a.Dtype == st.Spec.Dtype {
		return a
	}
	return fail.Must(a.Convert(st.Spec.Dtype))
}
