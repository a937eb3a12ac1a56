// Package solver has PyTorch's optimisers as gorgonia.Solvers. A step is one pass over each
// parameter, on its own device. They train a model, or any plain Gorgonia program.
//
// A solver keeps its state by position, so it serves one list of parameters. Constructors
// never fail: a bad setting is an error from the first step.
package solver

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
)

type holder = learn.SolverHolder

// Solver is SGD, Adam, AdamW or RMSProp, with its state.
type Solver struct {
	holder
	name     string
	rule     kernel.Rule
	rate     rate
	settings settings
	states   []state
	groups   map[any]*settings // by parameter

	targets []learn.Target
	slots   []kernel.Slot
}

// state is what a solver remembers of one parameter.
type state struct {
	param   *nn.Param // nil in a plain program, which may bind its weights to new nodes
	spec    array.Spec
	on      *kernel.Backend
	m, v    array.Array
	steps   int
	compact array.Array // the rows that a lazy step works on
}

var _ gorgonia.Solver = (*Solver)(nil)

func newSolver(name string, rule kernel.Rule, given float64, set settings) *Solver {
	set.rateFactor = 1
	s := &Solver{name: name, rule: rule, settings: set, rate: rate{current: given, constructed: given, start: given}}
	*learn.SolverOf(s) = learn.Solver{Step: s.step, Ready: s.ready, Queue: s.queue, Count: s.count, Export: s.export, Import: s.stage}
	return s
}

// String names the kind of solver, as errors do.
func (s *Solver) String() string { return s.name }

// Step updates each parameter from its gradient. It zeroes only the gradients that a machine
// with gorgonia.BindDualValues adds to; others are rewritten by each run, and may be shared.
func (s *Solver) Step(params []gorgonia.ValueGrad) (err error) {
	defer fail.Recover(&err)
	s.targets = s.targets[:0]
	for i, p := range params {
		t, err := targetOf(p)
		if err != nil {
			return fmt.Errorf("%s: parameter %d: %w", s.name, i, err)
		}
		s.targets = append(s.targets, t)
	}
	fail.Check(s.step(s.targets))
	for i, p := range params {
		if grad := s.targets[i].Grad; accumulates(p) {
			fail.Check(kernel.Run(grad.Backend, kernel.Fill{Dst: grad.Buffer}))
		}
	}
	return nil
}

func targetOf(p gorgonia.ValueGrad) (t learn.Target, err error) {
	defer fail.Recover(&err)
	if array.IsNil(p) {
		return t, errors.New("it is nil")
	}
	return learn.Target{Param: p, Weight: fail.Must(array.Destination(p.Value())), Grad: fail.Must(array.Of(fail.Must(p.Grad())))}, nil
}

func accumulates(p gorgonia.ValueGrad) bool {
	n, isNode := p.(*gorgonia.Node)
	return !isNode || n.Deriv() == nil || fail.Must(n.Grad()) != n.Deriv().Value()
}

func (s *Solver) step(targets []learn.Target) (err error) {
	defer fail.Guard(s.name, &err)
	fail.Check(s.check())
	fail.Check(s.prepare(targets))
	fail.Check(s.queue(targets, kernel.Buffer{}))
	s.count(targets)
	return nil
}

func (s *Solver) check() error {
	return cmp.Or(checkRange("the learning rate", s.rate.current, math.Inf(1)), s.settings.check())
}

// ready reports whether an earlier step has prepared these same parameters, and the settings are still good.
func (s *Solver) ready(targets []learn.Target) bool {
	if len(targets) != len(s.states) || s.check() != nil {
		return false
	}
	for i, t := range targets {
		if param := s.states[i].param; t.Grad.Backend != nil && (param == nil || t.Param != any(param)) {
			return false
		}
	}
	return s.prepare(targets) == nil
}

// count notes that the kernels of queue have run.
func (s *Solver) count(targets []learn.Target) {
	s.rate.use()
	for i, t := range targets {
		if t.Grad.Backend != nil {
			s.states[i].steps++
		}
	}
}

// queue runs the kernels of the next step, behind a gate unless that is zero.
func (s *Solver) queue(targets []learn.Target, gate kernel.Buffer) (err error) {
	defer fail.Recover(&err)
	// Neighbours that are alike, as usually all are, go in one kernel.
	step, on := kernel.SolverStep{Rule: s.rule, Slots: s.slots[:0], Gate: gate}, (*kernel.Backend)(nil)
	flush := func() {
		if len(step.Slots) > 0 {
			fail.Check(kernel.Run(on, step))
		}
		step.Slots = step.Slots[:0]
	}
	var c kernel.Coefficients
	var cSteps int // what c was computed for
	var cSettings *settings
	for i, t := range targets {
		if t.Grad.Backend == nil {
			continue
		}
		st := &s.states[i]
		if set, next := s.settingsOf(t.Param), st.steps+1; next != cSteps || set != cSettings {
			c, cSteps, cSettings = s.coefficients(next, set), next, set
		}
		if len(step.Slots) > 0 && (c != step.Coefficients || st.on != on || st.spec.Dtype != step.Elem()) {
			flush()
		}
		step.Coefficients, on = c, st.on
		step.Slots = append(step.Slots, st.slot(t))
	}
	flush()
	s.slots = step.Slots
	for i, t := range targets {
		if t.Rows.Backend != nil {
			s.states[i].putRows(t)
		}
	}
	return nil
}

// prepare checks every target and allocates state, before any weight changes.
func (s *Solver) prepare(targets []learn.Target) error {
	if s.states == nil {
		s.states = make([]state, len(targets))
	}
	if len(targets) != len(s.states) {
		return fmt.Errorf("got %d parameters, but earlier steps had %d; use a solver for each model", len(targets), len(s.states))
	}
	for i, t := range targets {
		w, g, st := t.Weight, t.Grad, &s.states[i]
		param, _ := t.Param.(*nn.Param)
		switch {
		case g.Backend == nil:
			continue
		case !dtype.IsFloat(w.Dtype) || g.Dtype != w.Dtype || g.Len() != w.Len() || g.Backend != w.Backend:
			return fmt.Errorf("parameter %d is %v on %s and its gradient %v on %s; want floats that match", i, w.Spec, w.Backend.Name, g.Spec, g.Backend.Name)
		case st.on == nil:
			*st = s.newState(w)
		case st.spec.Dtype != w.Dtype || st.spec.Len() != w.Len() || st.on != w.Backend:
			return fmt.Errorf("parameter %d is %v on %s, but was %v on %s; use a solver for each model", i, w.Spec, w.Backend.Name, st.spec, st.on.Name)
		case st.param != nil && st.param != param && st.remembers():
			return fmt.Errorf("parameter %d is not the one that earlier steps had; use a solver for each model", i)
		}
		st.param = param
	}
	return nil
}

func (st *state) remembers() bool { return st.m.Backend != nil || st.v.Backend != nil }

func (s *Solver) newState(w array.Array) state {
	st := state{spec: w.Spec, on: w.Backend}
	if s.rule != kernel.SGD && s.rule != kernel.RMSProp {
		st.m = fail.Must(array.Zeros(w.Backend, w.Spec))
	}
	if s.rule == kernel.Adam || s.rule == kernel.RMSProp {
		st.v = fail.Must(array.Zeros(w.Backend, w.Spec))
	}
	return st
}

func (s *Solver) coefficients(step int, set *settings) kernel.Coefficients {
	c := kernel.Coefficients{
		Rate: s.rate.current * set.rateFactor, Decay: set.decay, Shrink: 1,
		Beta1: set.beta1, Beta2: set.beta2, Correction: 1, Epsilon: set.epsilon,
	}
	if set.decoupled {
		c.Decay, c.Shrink = 0, 1-c.Rate*set.decay
	}
	if s.rule == kernel.Adam {
		c.Rate /= 1 - math.Pow(set.beta1, float64(step))
		c.Correction /= math.Sqrt(1 - math.Pow(set.beta2, float64(step)))
	}
	return c
}
