package solver

import (
	"fmt"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/update"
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

func (s *Solver) export() update.State {
	saved := update.State{Name: s.name, Rate: s.settings.rate, Arrays: map[string]array.Array{}}
	for i, st := range s.states {
		saved.Steps = append(saved.Steps, st.steps)
		for name, a := range st.moments(i) {
			saved.Arrays[name] = fail.Must(a.On(array.Host))
		}
	}
	return saved
}

func (s *Solver) check(saved update.State, targets []update.Target) (adopt func()) {
	if saved.Name != s.name || len(saved.Steps) != 0 && len(saved.Steps) != len(targets) {
		fail.With("it has the state of %s for %d parameters, not of %s for %d", saved.Name, len(saved.Steps), s.name, len(targets))
	}
	states, used := make([]state, len(targets)), 0
	for i, steps := range saved.Steps {
		if steps <= 0 {
			continue
		}
		states[i] = s.newState(targets[i].Weight)
		states[i].steps = steps
		for name, dst := range states[i].moments(i) {
			if !saved.Arrays[name].Equal(dst.Spec) {
				fail.With("its solver state %s is %v, want %v; resume with the same settings and element type", name, saved.Arrays[name].Spec, dst.Spec)
			}
			fail.Check(array.Copy(dst, saved.Arrays[name]))
			used++
		}
	}
	if used != len(saved.Arrays) {
		fail.With("it has %d arrays of solver state, but this %s keeps %d; resume with the same settings", len(saved.Arrays), s.name, used)
	}
	return func() { s.states, s.settings.rate = states, saved.Rate }
}
