package engine

import (
	"slices"
	"sync/atomic"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// Stored is an array that a frozen model holds: the values of a parameter, or something derived from those.
type Stored struct {
	Param *Param // nil if it is derived
	Name  string // of the parameter
	Spec  array.Spec

	values   atomic.Pointer[func() array.Array]
	readAsIs atomic.Bool
}

func newStored(p *Param, name string, a array.Array) *Stored {
	st := &Stored{Param: p, Name: name, Spec: a.Spec}
	st.Set(a)
	return st
}

// Set makes a the array. Nothing changes it afterwards.
func (st *Stored) Set(a array.Array) {
	a.Buffer.Memo = new(kernel.Memo)
	st.Replace(func() array.Array { return a })
}

// Values returns the array, on the model's backend. It may be bfloat16 where Spec has float32.
func (st *Stored) Values() array.Array { return (*st.values.Load())() }

// Replace lets go of the array. Whatever still wants it calls values.
func (st *Stored) Replace(values func() array.Array) { st.values.Store(&values) }

// ReadAsIs reports whether the array has gone into a derived one, or into a plan after KeepReads.
func (st *Stored) ReadAsIs() bool { return st.readAsIs.Load() }

// Stored returns a frozen model's values of a parameter.
func (m *Model) Stored(p *Param) *Stored { return m.snapshot[p] }

func (s *Scope) readStored(name string, st *Stored) *Node {
	leaf := s.Read(name, st.Spec, st.Values)
	s.reads[len(s.reads)-1].stored = st
	return leaf
}

// StoredAt returns what a node is the leaf of, or nil.
func (s *Scope) StoredAt(n *Node) *Stored {
	if n == nil || n.Op() != nil {
		return nil
	}
	if at := slices.IndexFunc(s.reads, func(r read) bool { return r.leaf == n }); at >= 0 {
		return s.reads[at].stored
	}
	return nil
}

// fixedValue computes n now, on the model's backend, if it follows from constants and stored arrays alone.
// Callers do not change the result.
func (s *Scope) fixedValue(n *Node) (_ array.Array, ok bool) {
	leaves := leavesOf(n)
	if slices.ContainsFunc(leaves, func(leaf *Node) bool { return s.StoredAt(leaf) == nil }) {
		return array.Array{}, false
	}
	in := make([]kernel.Buffer, len(leaves))
	for i, leaf := range leaves {
		in[i] = s.StoredAt(leaf).widened().Buffer
		s.StoredAt(leaf).readAsIs.Store(true)
	}
	return runOnce(plan.Compile(leaves, []*Node{n}, plan.Options{Backend: s.model.backend}), s.model.backend, in), true
}

// Unchanging returns the values of n if they follow from constants and a frozen model's arrays alone.
// Callers do not change them.
func (s *Scope) Unchanging(n *Node) (_ array.Array, ok bool) {
	if fixed, step := graph.MadeBy[graph.ConstantOp](n); step != nil {
		return fixed.Value, true
	}
	if st := s.StoredAt(n); st != nil {
		return st.widened(), true
	}
	return s.fixedValue(n)
}

// Remembered returns what build gave the first time that any graph of a frozen model was asked for key.
func (s *Scope) Remembered(key any, build func() any) any {
	if _, found := s.model.remembered[key]; !found {
		s.model.remembered[key] = build()
	}
	return s.model.remembered[key]
}

// KeepReads drops the stored arrays that roots do not need, so that runs do not fetch them.
func (s *Scope) KeepReads(roots []*Node) {
	needed := map[*Node]bool{}
	for _, n := range roots {
		needed[n] = true
	}
	for _, step := range graph.Steps(roots, nil) {
		for _, in := range step.In {
			needed[in] = true
		}
	}
	s.reads = slices.DeleteFunc(s.reads, func(r read) bool {
		if r.stored != nil && needed[r.leaf] {
			r.stored.readAsIs.Store(true)
		}
		return r.stored != nil && !needed[r.leaf]
	})
}
