// Package train fits a model to data: steps, epochs, metrics, progress and checkpoints.
package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/terms"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

// Trainer lowers a model's loss with a solver. It serves one goroutine at a time.
type Trainer struct {
	group      *ranks.Group
	model      *nn.Model
	solver     gorgonia.Solver
	observe    Observer
	losses     []weighted
	lossNames  []string
	metrics    []Metric
	params     []nn.NamedParam
	schedule   Schedule
	damping    float64 // what ReduceOnPlateau has multiplied the schedule by
	setRate    func(float64)
	clip       *float64
	accumulate int
	annealed   []annealed
	ema        *ema

	objective *learn.Objective
	err       error
	aligned   bool // with the other ranks

	steps, updates int
	sampleAxis     int // of the last loader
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
	t.accumulate, t.damping = 1, 1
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
	t.checkLossNames()
	t.objective = learn.New(t.core(), learn.Config{Func: t.measure, Params: t.trained(), Reducer: t.group.Reducer(), Accumulates: t.accumulate > 1})
	t.startAverage()
	return nil
}

func (t *Trainer) core() *engine.Model { return (*engine.Model)(t.model).Made() }

// trained returns the parameters that Only has chosen, or else all.
func (t *Trainer) trained() []engine.Named {
	if t.params == nil {
		return t.core().Named()
	}
	own := map[any]*engine.Param{}
	for _, p := range t.core().Params() {
		own[p.Face] = p
	}
	chosen := make([]engine.Named, len(t.params))
	for i, p := range t.params {
		chosen[i] = engine.Named{Name: p.Name, Param: own[p.Param]}
	}
	return chosen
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
	o := Observation{Output: outputs[0], Target: batch[inputs], Log: map[string]*nn.Node{}}
	for i, term := range t.losses {
		if term.loss == nil {
			fail.With("loss %d is nil", i)
		}
		plain := nn.Must(term.loss(outputs[i], batch[inputs+i]))
		if shape := graph.SpecOf(plain).Shape; array.Product(shape) != 1 {
			fail.Shape.With("loss %d has shape %v, want one element", i, shape)
		}
		if t.lossNames != nil {
			o.Log[t.lossNames[i]] = plain
		}
		if cost := ops.Scale(plain, term.weight); i == 0 {
			o.Loss = cost
		} else {
			o.Loss = nn.Must(op.Add(o.Loss, cost))
		}
	}
	return o, nil
}

// measure returns the terms of the loss, and the figures of each metric and then of each logged node.
func (t *Trainer) measure(s *engine.Scope, batch []*nn.Node) (cost []learn.Term, figures []*nn.Node) {
	o := t.observeWatched(s, batch)
	for _, m := range t.metrics {
		if o.Output == nil || o.Target == nil {
			fail.With("metric %s needs the observation's Output and Target", m.Name)
		}
		o.classLoss = cmp.Or(o.classLoss, terms.ClassLoss(o.Loss, o.Output, o.Target), o.Loss)
		o.sampleAxis = sharedAxis(o.Output, batch[0], t.sampleAxis)
		n, err := m.Observe(o)
		if err != nil {
			fail.With("metric %s: %w", m.Name, err)
		}
		graph.Require(n)
		figures = append(figures, n)
	}
	// The rest comes last, as it may call the observer again, and metrics may read nodes that it has kept.
	return t.split(s, batch, o), append(figures, t.logFigures(s, batch, o)...)
}

// observeWatched is observeChecked for a plan that notices if the observer comes to build another graph.
func (t *Trainer) observeWatched(s *engine.Scope, batch []*nn.Node) Observation {
	o := t.observeChecked(s, batch)
	s.Check([]*nn.Node{o.Loss}, func(s *engine.Scope, batch []*nn.Node) ([]*nn.Node, error) {
		return []*nn.Node{t.observeChecked(s, batch).Loss}, nil
	})
	return o
}

func (t *Trainer) observeChecked(s *engine.Scope, batch []*nn.Node) Observation {
	o := fail.Must(t.observe((*nn.Scope)(s), batch))
	switch {
	case o.Loss == nil || len(batch) == 0:
		fail.With("the observation has no loss, or the batch is empty")
	case graph.SpecOf(o.Loss).Len() != 1:
		fail.Shape.With("the loss has shape %v, want one element", graph.SpecOf(o.Loss).Shape)
	case graph.SpecOf(o.Weight).Len() != 1:
		fail.Shape.With("the observation's Weight has shape %v, want one element", graph.SpecOf(o.Weight).Shape)
	}
	return o
}

// split returns the terms of the loss. Where batches must add up to one, it refuses a loss for which they cannot.
func (t *Trainer) split(s *engine.Scope, batch []*nn.Node, o Observation) []learn.Term {
	if o.Weight != nil {
		return []learn.Term{{Value: o.Loss, Weight: 1, Count: o.Weight}}
	}
	cost, inexact := t.splitPart(s, batch, o, func(o Observation) *nn.Node { return o.Loss })
	if inexact != nil && s.Mode() == engine.Training && (t.accumulate > 1 || t.group.Size() > 1) {
		fail.With("%w, so neither train.Accumulate nor several ranks can give what one batch would; to average it "+
			"over the smaller batches instead, use train.NewCustom and set Observation.Weight to their size", inexact)
	}
	return cost
}

// sharedAxis returns axis if the output is like the input up to it, as a sequence is, and otherwise 0.
func sharedAxis(output, input *nn.Node, axis int) int {
	a, b := output.Shape(), input.Shape()
	if axis < min(len(a), len(b)) && slices.Equal(a[:axis+1], b[:axis+1]) {
		return axis
	}
	return 0
}
