package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// Rehearsal is a plan that is not cached, and whose runs commit nothing.
type Rehearsal struct {
	model *Model
	run   Run
	// Leaves has the value of each leaf of the graph.
	Leaves map[*Node]array.Array
}

// Rehearse compiles f and calls use, while nothing changes the model.
func (m *Model) Rehearse(mode Mode, in []array.Array, study *plan.Study, f Func, use func(*Rehearsal)) {
	var scope *Scope
	c := m.Compile(new(Tracer), mode, in, func(s *Scope, inputs []*Node) ([]*Node, error) {
		scope, s.study = s, study
		return f(s, inputs)
	})
	r := &Rehearsal{m, Run{Compiled: c, Inputs: in, w: new(workspace)}, map[*Node]array.Array{}}
	defer r.run.w.free(m.backend)
	m.Change(func() {
		m.Read(func() {
			m.bind(&r.run)
			for i, leaf := range scope.leaves() {
				r.Leaves[leaf] = r.arrayOf(r.run.w.in[i])
			}
			use(r)
		})
	})
}

func (r *Rehearsal) arrayOf(b kernel.Buffer) array.Array {
	return array.Array{Spec: array.Spec{Dtype: b.Dtype, Shape: []int{b.Len}}, Backend: r.model.backend, Buffer: b}
}

// Run shows watch the flat outputs of each step. One that the step skips has no backend.
func (r *Rehearsal) Run(watch func(at int, out []array.Array)) {
	w, arrays := r.run.w, []array.Array(nil)
	fail.Check(r.run.Plan.RunWatched(&w.frame, w.out, w.in, func(at int, out []kernel.Buffer) {
		arrays = append(arrays[:0], make([]array.Array, len(out))...)
		for i, b := range out {
			if !b.IsZero() {
				arrays[i] = r.arrayOf(b)
			}
		}
		watch(at, arrays)
	}))
}

// Result returns a copy on the host of one result of the last run.
func (r *Rehearsal) Result(i int) array.Array {
	a := r.arrayOf(r.run.w.out[i])
	a.Spec = r.run.Plan.Out[i]
	return fail.Must(a.CopyTo(array.Host))
}

// Applied returns the layers that the graph has applied, each before its parts, and the outputs of the finished ones.
func (s *Scope) Applied() ([]*Call, map[*Call]*Node) {
	outputs := make(map[*Call]*Node, len(s.results))
	for _, r := range s.results {
		outputs[r.call] = r.node
	}
	return s.calls, outputs
}

// Current returns the nodes that fusion has put in place of these.
func (s *Scope) Current(nodes ...*Node) []*Node { return s.fused.Of(nodes) }

// Kept returns the values that a run would commit.
func (s *Scope) Kept() []*Node { return s.written() }

// ParamOf returns the name of the parameter that a node is the leaf of, or "".
func (s *Scope) ParamOf(leaf *Node) string {
	for p, n := range s.params {
		if n == leaf && n.Op() == nil {
			return s.model.names[p]
		}
	}
	return ""
}

// InputOf returns which input a node is the leaf of, or -1.
func (s *Scope) InputOf(leaf *Node) int { return slices.Index(s.inputs, leaf) }
