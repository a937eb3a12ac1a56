// Package learn is the training step: gradients, their accumulation and clipping, updates and checkpoints.
// One step serves a single process and a job of many, through a Reducer. Its functions panic as fail.Must does.
package learn

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Node is a value in a graph.
type Node = graph.Node

// Func adds one batch to a graph, and returns the terms of its cost and other figures to report.
type Func func(s *engine.Scope, batch []*Node) (cost []Term, more []*Node)

// Config describes an objective.
type Config struct {
	Func   Func
	Params []engine.Named
	// Reducer is nil in a process on its own. With one, a run takes this rank's share of a batch,
	// or no arrays for an empty one.
	Reducer Reducer
	// Accumulates sets aside the gradients of every step, term by term, until an update.
	Accumulates bool
}

// Objective is a cost to lower, and the parameters to lower it with.
type Objective struct {
	model       *engine.Model
	f           Func
	params      []*engine.Param
	reducer     Reducer
	shared      bool
	accumulates bool
	tracer      engine.Tracer

	// A slot is the gradient of one parameter. When accumulating a cost of several terms, each term has
	// its own slots, after those of the term before; the first term's are the parameters' own.
	laterSlots []*engine.Gradient
	trained    []bool        // which slots the last backward pass reached
	squares    []float64     // the sum of squares of each of those, while that is known
	lazy       bool          // whether tables get their gradients by rows
	rowParts   []array.Array // where a backward pass puts those
	shares     []array.Array // this rank's share of each term, which seeds its backward pass

	accumulated accumulated
	onHost      []hostParam
	numbers     numbers
	average     average

	// Each step uses these lists again.
	results []array.Array
	targets []Target
}

// New returns the objective of a model.
func New(m *engine.Model, c Config) *Objective {
	o := &Objective{model: m, f: c.Func, reducer: c.Reducer, shared: c.Reducer != nil, accumulates: c.Accumulates}
	if !o.shared {
		o.reducer = alone{}
	}
	listed := map[*engine.Param]bool{}
	for _, p := range c.Params {
		if m.NameOf(p.Param) == "" {
			fail.With("objective: parameter %q is not one of the model's", p.Name)
		}
		if !p.Param.Statistic && !p.Param.Stored().IsEmpty() && !listed[p.Param] {
			o.params, listed[p.Param] = append(o.params, p.Param), true
		}
	}
	return o
}

// Model returns the model that it trains.
func (o *Objective) Model() *engine.Model { return o.model }

// Params lists the parameters that it may train.
func (o *Objective) Params() []*engine.Param { return o.params }

func (o *Objective) paramOf(slot int) *engine.Param { return o.params[slot%len(o.params)] }

func (o *Objective) gradient(slot int) *engine.Gradient {
	if slot < len(o.params) {
		return &o.params[slot].Grad
	}
	for len(o.params)+len(o.laterSlots) <= slot {
		o.laterSlots = append(o.laterSlots, new(engine.Gradient))
	}
	return o.laterSlots[slot-len(o.params)]
}

// Evaluate returns the figures of a batch in evaluation mode.
func (o *Objective) Evaluate(batch []device.Value) Figures {
	return o.run(engine.Evaluation, batch, nil)
}

// Update says how gradients change the parameters.
type Update struct {
	Solver gorgonia.Solver
	Clip   float64 // the limit on their norm, or 0 for none
}

// Step returns the figures of a batch in training mode and sets the gradients. Unless u is nil, it
// then updates the parameters. If the cost, a gradient or a statistic is not finite, it changes nothing else.
func (o *Objective) Step(batch []device.Value, u *Update) (f Figures) {
	fail.Check(o.blame(fail.Try(func() { f = o.run(engine.Training, batch, u) }), batch))
	return f
}

// Update changes the parameters by the last gradients, or by those that were set aside.
func (o *Objective) Update(u Update) {
	o.model.Change(func() {
		if u.inPlace() {
			o.model.Write(func() { o.update(u) })
		} else {
			o.update(u)
		}
	})
}

// discard forgets all gradients.
func (o *Objective) discard() {
	o.trained = nil
	o.accumulated.clear()
}
