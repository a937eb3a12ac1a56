package nn

import (
	"errors"
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/learn"
)

// Objective is a cost to lower, and the parameters to lower it with. It is the step of package train
// as separate calls, for loops of your own, such as a GAN's.
type Objective learn.Objective

// Figures is the outputs of an objective's function for one batch.
type Figures struct {
	Cost float64     // the first output
	More [][]float64 // the elements of each further output
}

func figuresOf(f learn.Figures) Figures { return Figures{f.Cost, f.More} }

// Objective returns the objective whose cost is the first output of f, which has one element.
// Further outputs are figures to report, such as metrics. It trains the given parameters, or all if
// none are passed, but never those that are frozen or that the cost does not use. An empty list is an error.
// Go passes a nil list as it passes none, so start a filter from []NamedParam{}.
func (m *Model) Objective(f Func, params ...NamedParam) (_ *Objective, err error) {
	defer fail.Recover(&err)
	c := learn.Config{Params: m.core().Named()}
	switch {
	case f == nil:
		return nil, errors.New("objective: the function is nil")
	case len(params) > 0:
		c.Params = coresOf(params)
	case params != nil:
		return nil, errors.New("objective: the list of parameters is empty, so there is nothing to train")
	}
	c.Func = func(s *engine.Scope, inputs []*Node) ([]learn.Term, []*Node) {
		outputs := fail.Must(engine.Checked(f.core())(s, inputs))
		if len(outputs) == 0 {
			fail.With("the objective returned no cost")
		}
		graph.Require(outputs...)
		return []learn.Term{{Value: outputs[0], Weight: 1}}, outputs[1:]
	}
	return (*Objective)(learn.New(m.core(), c)), nil
}

func (o *Objective) core() *learn.Objective {
	core := (*learn.Objective)(o)
	fail.UnlessMade(o != nil && core.Model() != nil, "Model.Objective")
	return core
}

// Evaluate returns the figures of a batch in evaluation mode.
func (o *Objective) Evaluate(inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	return figuresOf(o.core().Evaluate(inputs)), nil
}

// Backward returns the figures of a batch in training mode, and sets each parameter's gradient. If the cost,
// the norm of a gradient or a running statistic is not finite it returns [ErrNotFinite], and changes nothing else.
func (o *Objective) Backward(inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	return figuresOf(o.core().Step(inputs, nil)), nil
}

// Prepare checks that a solver can be used. A lazy one needs this call before [Objective.Backward].
func (o *Objective) Prepare(solver gorgonia.Solver) (err error) {
	defer fail.Recover(&err)
	o.core().Prepare(solver)
	return nil
}

// Accumulate sets aside the gradients of the last [Objective.Backward]. The next
// [Objective.Clip] or [Objective.Update] takes the mean of all that were set aside, each
// with its weight, such as its batch size.
func (o *Objective) Accumulate(weight float64) (err error) {
	defer fail.Guard("accumulate", &err)
	core := o.core()
	if usable := weight >= 0 && !math.IsInf(weight, 0); !usable {
		return fmt.Errorf("the weight is %v, want a finite one of at least 0", weight)
	}
	core.Accumulate(learn.Part{Weight: weight})
	return nil
}

// AccumulateSum is [Objective.Accumulate] for a cost that is a sum over its batch: the
// gradients are added up, and not averaged.
func (o *Objective) AccumulateSum() (err error) {
	defer fail.Guard("accumulate", &err)
	o.core().Accumulate(learn.Part{Sum: true})
	return nil
}

// Clip scales the gradients down, if need be, so that the Euclidean norm of all of them together
// is at most limit. It returns the norm from before, and [ErrNotFinite] if that is not finite.
func (o *Objective) Clip(limit float64) (norm float64, err error) {
	defer fail.Recover(&err)
	return o.core().Clip(limit)
}

// Update has a solver step the parameters by the gradients of the last [Objective.Backward].
func (o *Objective) Update(solver gorgonia.Solver) (err error) {
	defer fail.Recover(&err)
	learn.CheckSolver(solver)
	o.core().Update(learn.Update{Solver: solver})
	return nil
}

// Step is [Objective.Backward] and then [Objective.Update].
func (o *Objective) Step(solver gorgonia.Solver, inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	o.core().Prepare(solver)
	return figuresOf(o.core().Step(inputs, &learn.Update{Solver: solver})), nil
}

// SaveCheckpoint is [Model.Save] with all else that training depends on: the state of the solver,
// which must be from package solver, of dropout and of stateful layers, and position, as JSON.
// [Model.Load] reads the weights from it. Weights and statistics that are NaN or infinite are refused.
func (o *Objective) SaveCheckpoint(path string, solver gorgonia.Solver, position any) (err error) {
	defer fail.Recover(&err)
	return o.core().SaveCheckpoint(path, solver, position)
}

// LoadCheckpoint restores what [Objective.SaveCheckpoint] saved, so that training goes on to
// the same bits as if it had not stopped. It first passes the position's JSON to accept,
// if that is not nil. After any error the model and solver are unchanged.
func (o *Objective) LoadCheckpoint(path string, solver gorgonia.Solver, accept func(position []byte) error) (err error) {
	defer fail.Recover(&err)
	return o.core().LoadCheckpoint(path, solver, accept)
}
