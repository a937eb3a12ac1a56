package learn

import (
	"math"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// ahead returns how a device can update the weights before the host has checked the step, or nil if the
// update needs the host. A step that is not finite, or that has to be clipped, leaves the gate shut.
func (s *step) ahead() *engine.Ahead {
	u := s.change
	if s.model.Backend().OnHost || u == nil || !u.inPlace() || s.shared || s.accumulates || s.lazy {
		return nil
	}
	for _, t := range s.own.terms {
		if sound := math.Abs(t.Weight) <= kernel.MaxSound; !sound {
			return nil
		}
	}
	a, trained := &engine.Ahead{Gate: kernel.Gate{Limit: math.Inf(1)}}, make([]bool, len(s.own.forms))
	for slot := range trained {
		if trained[slot] = s.computes(slot); trained[slot] {
			a.Limited++
		}
	}
	if u.Clip != 0 {
		const rounding = 1e-9 // the device adds the squares in another order
		norm := u.Clip*(1-rounding) - clipMargin
		if positive := norm > 0; !positive {
			return nil
		}
		a.Limit = norm * norm
	}
	solver, targets := SolverOf(u.Solver), s.targetsOf(trained)
	if solver.Lazy || !s.own.checked || !solver.Ready(targets) {
		return nil
	}
	a.Update = func(gate kernel.Buffer) { fail.Check(solver.Queue(targets, gate)) }
	a.Updated = func() {
		solver.Count(targets)
		s.changed(trained)
	}
	return a
}
