package solver

import (
	"fmt"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
)

// moments names the arrays that the state of parameter i has.
func (st *state) moments(i int) map[string]array.Array {
	named := map[string]array.Array{}
	for name, a := range map[string]array.Array{"m": st.m, "v": st.v} {
		if a.Backend != nil {
			named[fmt.Sprintf("%d.%s", i, name)] = a
		}
	}
	return named
}

func (s *Solver) export() learn.SolverState {
	saved := learn.SolverState{Name: s.name, Rate: s.rate.current, Arrays: map[string]array.Array{}}
	saved.Given = &learn.GivenRates{Constructed: s.rate.constructed, Start: s.rate.start}
	for i, st := range s.states {
		saved.Steps = append(saved.Steps, st.steps)
		for name, a := range st.moments(i) {
			saved.Arrays[name] = fail.Must(a.On(array.Host))
		}
	}
	return saved
}

// stage takes from a checkpoint only what steps have changed. The settings and groups stay the program's.
func (s *Solver) stage(saved learn.SolverState, targets []learn.Target) (adopt func()) {
	if saved.Name != s.name {
		fail.With("it has the state of %s, but the solver is %s", saved.Name, s.name)
	}
	if len(saved.Steps) != 0 && len(saved.Steps) != len(targets) {
		fail.With("it has solver state for %d parameters, not for %d", len(saved.Steps), len(targets))
	}
	// SGD may have gained momentum, which then starts from rest, or lost it.
	gained := (s.rule == kernel.Momentum || s.rule == kernel.Nesterov) && len(saved.Arrays) == 0
	states, used := make([]state, len(targets)), 0
	for i, steps := range saved.Steps {
		if steps <= 0 {
			continue
		}
		states[i] = s.newState(targets[i].Weight)
		states[i].steps = steps
		if gained {
			continue
		}
		for name, dst := range states[i].moments(i) {
			if !saved.Arrays[name].Equal(dst.Spec) {
				fail.With("its solver state %s is %v, want %v; resume with the same element type", name, saved.Arrays[name].Spec, dst.Spec)
			}
			fail.Check(array.Copy(dst, saved.Arrays[name]))
			used++
		}
	}
	if used != len(saved.Arrays) && s.rule != kernel.SGD {
		fail.With("it has %d arrays of solver state, but this %s keeps %d", len(saved.Arrays), s.name, used)
	}
	return func() {
		s.states = states
		s.rate.resume(saved)
	}
}
