// Package train fits a model to data: steps, epochs, metrics, progress and checkpoints.
package train

import (
	"cmp"
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

// Trainer lowers a model's loss with a solver. It serves one goroutine at a time.
type Trainer struct {
	member
	model      *nn.Model
	solver     gorgonia.Solver
	observe    Observer
	losses     []weighted
	metrics    []Metric
	params     []nn.NamedParam
	schedule   Schedule
	setRate    func(float64)
	clip       *float64
	accumulate int

	objective *nn.Objective
	err       error
	aligned   bool // with the other ranks

	steps, updates int
	waiting        int // steps since the last update
}

// Observer adds one batch to a graph: the model, through nn.Scope.Forward, and its loss.
// Only metrics need the Output and Target of its result.
type Observer func(s *nn.Scope, batch []*nn.Node) (Observation, error)

type weighted struct {
	loss   loss.Loss
	weight float64
}

// Option is a setting of a [Trainer].
type Option func(*Trainer)

// Metrics adds figures for [Trainer.Fit] and [Trainer.Evaluate] to report beside the loss.
func Metrics(metrics ...Metric) Option {
	return func(t *Trainer) { t.metrics = append(t.metrics, metrics...) }
}

// Also adds, times weight, a loss on the model's next output. Batches then end with one more
// target. Metrics see the first output and target.
func Also(cost loss.Loss, weight float64) Option {
	return func(t *Trainer) { t.losses = append(t.losses, weighted{cost, weight}) }
}

// Only trains these parameters and no others: those of a GAN's generator, say.
func Only(params []nn.NamedParam) Option {
	return func(t *Trainer) {
		if t.params = params; len(params) == 0 {
			fail.With("train.Only got no parameters")
		}
	}
}

// Clip scales down the gradients of an update whose joint Euclidean norm is above limit.
// By default nothing is clipped.
func Clip(limit float64) Option { return func(t *Trainer) { t.clip = &limit } }

// Accumulate updates once in n steps, by the gradient of their batches taken together. The default is 1.
// [Trainer.Fit] also updates at the end of each epoch.
func Accumulate(n int) Option { return func(t *Trainer) { t.accumulate = n } }

// New returns a trainer for batches that hold the model's inputs and then the target.
// The solver is one of package solver's, which are the fastest, or any other gorgonia.Solver.
// A bad argument is an error from each of the trainer's methods.
func New(model *nn.Model, cost loss.Loss, solver gorgonia.Solver, options ...Option) *Trainer {
	t := &Trainer{model: model, solver: solver, losses: []weighted{{cost, 1}}}
	t.observe = t.sumOfLosses
	t.err = t.configure(options)
	return t
}

// NewCustom is [New] for a loss of any form, over batches of any arrays.
func NewCustom(model *nn.Model, observe Observer, solver gorgonia.Solver, options ...Option) *Trainer {
	t := &Trainer{model: model, solver: solver, observe: observe}
	if t.err = t.configure(options); t.err == nil && len(t.losses) > 0 {
		t.err = errors.New("trainer: train.Also is for train.New; add the loss in the observer")
	}
	return t
}

func (t *Trainer) configure(options []Option) (err error) {
	defer fail.Guard("trainer", &err)
	t.accumulate = 1
	for set := range option.Given(options) {
		set(t)
	}
	switch {
	case t.model == nil || t.observe == nil:
		return errors.New("the model or the observer is nil")
	case t.accumulate < 1:
		return fmt.Errorf("cannot accumulate %d steps, want at least 1", t.accumulate)
	case t.clip != nil && !(*t.clip > 0):
		return fmt.Errorf("cannot clip to %v, want more than 0", *t.clip)
	case t.schedule != nil:
		t.setRate = fail.Must(rateSetter(t.solver))
	}
	fail.Check(checkMetrics(t.metrics))
	t.objective = fail.Must(t.model.Objective(t.measure, t.params...))
	t.seatObjective()
	return nil
}

func (t *Trainer) sumOfLosses(s *nn.Scope, batch []*nn.Node) (Observation, error) {
	inputs := len(batch) - len(t.losses)
	if inputs < 1 {
		fail.With("the batch has %d arrays, want the model's inputs and then a target for each of %d losses", len(batch), len(t.losses))
	}
	outputs := fail.Must(s.Forward(batch[:inputs]...))
	if len(outputs) != len(t.losses) {
		fail.With("the model has %d outputs for %d losses; see train.Also and train.NewCustom", len(outputs), len(t.losses))
	}
	o := Observation{Output: outputs[0], Target: batch[inputs]}
	for i, term := range t.losses {
		if term.loss == nil {
			fail.With("loss %d is nil", i)
		}
		plain := nn.Must(term.loss(outputs[i], batch[inputs+i]))
		if shape := graph.SpecOf(plain).Shape; array.Product(shape) != 1 {
			fail.With("loss %d has shape %v, want one element", i, shape)
		}
		cost := ops.Scale(plain, term.weight)
		if o.terms = append(o.terms, cost, weightOf(plain, batch[inputs+i])); i == 0 {
			o.Loss, o.first = cost, cost
		} else {
			o.Loss = nn.Must(op.Add(o.Loss, cost))
		}
	}
	return o, nil
}

// measure returns the loss, its weight in an average over batches, and each metric's figures.
// Ranks weigh each term of the loss by itself.
func (t *Trainer) measure(s *nn.Scope, batch []*nn.Node) ([]*nn.Node, error) {
	o := fail.Must(t.observe(s, batch))
	if o.Loss == nil || len(batch) == 0 {
		return nil, errors.New("the observation has no loss, or the batch is empty")
	}
	o.first = cmp.Or(o.first, o.Loss)
	if o.Weight == nil {
		o.Weight = weightOf(o.first, cmp.Or(o.Target, batch[0]))
	} else if weight := graph.SpecOf(o.Weight); weight.Len() != 1 {
		return nil, fmt.Errorf("the observation's Weight has shape %v, want one element", weight.Shape)
	}
	figures := []*nn.Node{o.Loss, o.Weight}
	if t.group() != nil && o.terms != nil {
		figures = o.terms
	}
	for _, m := range t.metrics {
		if o.Output == nil || o.Target == nil {
			return nil, fmt.Errorf("metric %s needs the observation's Output and Target", m.Name)
		}
		n, err := m.Observe(o)
		if err != nil {
			return nil, fmt.Errorf("metric %s: %w", m.Name, err)
		}
		figures = append(figures, n)
	}
	return figures, nil
}
