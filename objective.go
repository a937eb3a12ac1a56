package nn

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/update"
)

// Objective is a cost to lower, and the parameters to lower it with. Package train is
// built on it; use it directly for loops of your own, such as a GAN's.
type Objective struct {
	member
	model  *Model
	f      Func
	params []*Param

	trained  []bool // which parameters the last backward pass reached
	stock    []hostParam
	lazy     bool          // whether tables get their gradients by rows
	rowParts []array.Array // where a backward pass puts those
	squares  []float64     // the sum of squares of each gradient, while that is known
	shares   array.Array   // of each term of the loss, on one of several ranks

	sums        []accumulator
	weight      float64 // of all the sums
	accumulated bool
}

// Figures is the outputs of an objective's function for one batch.
type Figures struct {
	Cost float64     // the first output
	More [][]float64 // the elements of each further output
}

// Objective returns the objective whose cost is the first output of f, which has one element.
// Further outputs are figures to report, such as metrics. It trains the given parameters,
// or all if there are none, but never those that are frozen or that the cost does not use.
func (m *Model) Objective(f Func, params ...NamedParam) (_ *Objective, err error) {
	defer fail.Recover(&err)
	m.requireMade()
	if f == nil {
		return nil, errors.New("objective: the function is nil")
	}
	if len(params) == 0 {
		params = m.named
	}
	o := &Objective{model: m, f: f}
	ranks.Of(o).Align = o.align
	listed := map[*Param]bool{}
	for _, p := range params {
		if m.names[p.Param] == "" {
			return nil, fmt.Errorf("objective: parameter %q is not one of the model's", p.Name)
		}
		if !p.Param.statistic && !listed[p.Param] {
			o.params, listed[p.Param] = append(o.params, p.Param), true
		}
	}
	return o, nil
}

func (o *Objective) requireMade() { fail.UnlessMade(o != nil && o.model != nil, "Model.Objective") }

// lock takes the model for a run that changes it: defer o.lock().Unlock().
func (o *Objective) lock() *sync.Mutex {
	o.requireMade()
	o.model.exclusive.Lock()
	return &o.model.exclusive
}

// Evaluate returns the figures of a batch in evaluation mode.
func (o *Objective) Evaluate(inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	defer o.lock().Unlock()
	return o.run(Evaluation, inputs), nil
}

// Backward returns the figures of a batch in training mode, and sets each parameter's gradient.
// If the cost or the norm of a gradient is not finite it returns [ErrNotFinite], and changes nothing else.
func (o *Objective) Backward(inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	defer o.lock().Unlock()
	return o.run(Training, inputs), nil
}

// Prepare checks that a solver can be used. A lazy one needs this call before [Objective.Backward].
func (o *Objective) Prepare(solver gorgonia.Solver) (err error) {
	defer fail.Recover(&err)
	o.requireMade()
	if err := checkSolver(solver); err != nil {
		return err
	}
	own := update.Of(solver)
	o.lazy = own != nil && own.Lazy
	return nil
}

// Update has a solver step the parameters by the gradients of the last [Objective.Backward].
func (o *Objective) Update(solver gorgonia.Solver) (err error) {
	defer fail.Recover(&err)
	fail.Check(checkSolver(solver))
	defer o.lock().Unlock()
	return o.update(solver)
}

// Step is [Objective.Backward] and then [Objective.Update].
func (o *Objective) Step(solver gorgonia.Solver, inputs ...Value) (_ Figures, err error) {
	defer fail.Recover(&err)
	fail.Check(o.Prepare(solver))
	defer o.lock().Unlock()
	figures := o.run(Training, inputs)
	return figures, o.update(solver)
}

func (o *Objective) run(mode Mode, inputs []Value) (figures Figures) {
	if mode == Training {
		o.trained = nil
	}
	if ranks.Of(o).Group != nil {
		return o.runShared(mode, inputs)
	}
	in := o.model.arraysOf(inputs)
	c := o.planFor(mode, in)
	results, trained := o.destinations(c), make([]bool, len(c.forms))
	for i, f := range c.forms {
		trained[i] = f != absent
	}
	o.model.execute(c, results, in, func() {
		parts, squares := c.split(results[0])
		if figures = (Figures{parts[0][0], parts[1:]}); mode == Training {
			fail.Check(checkCost(figures.Cost))
			fail.Check(o.checkSquares(trained, squares))
			if o.squares = squares; len(squares) == 0 || slices.Contains(c.forms, byRows) { // a row may have come in several parts
				o.squares = nil
			}
		}
	})
	if mode == Training {
		for i, p := range o.params {
			if c.forms[i] == byRows {
				p.grad.setRows(p.value, results[c.resultOf[i]], results[c.resultOf[i]+1])
			}
		}
		o.trained = trained
	}
	return figures
}

func (o *Objective) planFor(mode Mode, in []array.Array) *compiled {
	return o.model.plans.get(o, in, o.variant(mode), func() *compiled { return o.compile(mode, in) })
}

// split cuts result 0 into the outputs of the objective's function, and any sums of squares of the gradients.
func (c *compiled) split(result array.Array) (figures [][]float64, squares []float64) {
	values := fail.Must(result.Floats())
	for _, n := range c.figures {
		figures, values = append(figures, values[:n:n]), values[n:]
	}
	return figures, values
}

// destinations returns memory for the figures, on the host, and then for each gradient.
func (o *Objective) destinations(c *compiled) []array.Array {
	results := append(make([]array.Array, 0, c.results), fail.Must(array.New(array.Host, c.plan.Out[0])))
	part := 0
	for i, f := range slices.Backward(c.forms) {
		p := o.params[i]
		if f != absent {
			p.grad.writer = o
		}
		if f == whole {
			results = append(results, p.grad.dense(p.value))
		}
		for end := part + 2; f == byRows && part < end; part++ {
			if part == len(o.rowParts) {
				o.rowParts = append(o.rowParts, array.Array{})
			}
			if spec := c.plan.Out[len(results)]; !o.rowParts[part].Equal(spec) {
				o.rowParts[part] = fail.Must(array.New(o.model.backend, spec))
			}
			results = append(results, o.rowParts[part])
		}
	}
	return results
}

// discard forgets all gradients.
func (o *Objective) discard() {
	o.trained, o.weight, o.accumulated = nil, 0, false
	for i := range o.sums {
		o.sums[i].used = false
	}
}

// variant encodes what a plan depends on besides its inputs.
func (o *Objective) variant(mode Mode) string {
	if mode == Evaluation {
		return "e"
	}
	kinds := make([]byte, len(o.params))
	for i, p := range o.params {
		if p.Frozen {
			kinds[i] = 'f'
		} else if o.lazy {
			kinds[i] = 'l'
		}
	}
	return string(kinds)
}

func (o *Objective) compile(mode Mode, in []array.Array) *compiled {
	var forms []form
	var lengths, resultOf []int
	shared := ranks.Of(o).Group != nil
	c := o.model.compile(mode, in, func(s *Scope, inputs []*Node) ([]*Node, error) {
		outputs := s.fuse(o.outputs(s, inputs))
		var flat []*Node // one vector leaves a device in one copy
		for i, n := range outputs {
			lengths = append(lengths, graph.SpecOf(n).Len())
			flat = append(flat, graph.Reshape(ops.Convert(n, outputs[0].Dtype()), []int{lengths[i]}))
		}
		if mode == Evaluation {
			return []*Node{ops.Concat(0, flat...)}, nil
		}
		results, checked := []*Node{nil}, []*Node(nil)
		forms, resultOf = make([]form, len(o.params)), make([]int, len(o.params))
		for i, grad := range slices.Backward(o.gradients(s, outputs)) { // the last layer's are the first to be ready
			if grad == nil {
				continue
			}
			forms[i], resultOf[i] = whole, len(results)
			if o.lazy || shared && grad.Dims() == 2 && grad.Shape()[0] >= largeTable {
				if indices, values := ops.RowsOf(grad); indices != nil {
					forms[i], results, grad = byRows, append(results, indices), values
				}
			}
			results, checked = append(results, grad), append(checked, grad)
		}
		if checked == nil {
			return nil, errors.New("the loss depends on no trainable parameter")
		}
		if shared {
			s.gradients = len(results) - 1
		} else if dtype.IsFloat(o.model.dtype) && dtype.IsFloat(outputs[0].Dtype()) {
			slices.Reverse(checked)
			flat = append(flat, ops.Convert(ops.SumSquares(checked...), outputs[0].Dtype()))
		}
		results[0] = ops.Concat(0, flat...)
		return results, nil
	})
	c.forms, c.resultOf, c.figures = forms, resultOf, lengths
	for _, p := range o.model.params {
		c.updates = append(c.updates, p.statistic && slices.ContainsFunc(c.commits, func(kept commit) bool { return kept.to == &p.value }))
	}
	return c
}

func (o *Objective) outputs(s *Scope, inputs []*Node) []*Node {
	outputs := fail.Must(o.f(s, inputs))
	if len(outputs) == 0 {
		fail.With("the objective returned no cost")
	}
	graph.Require(outputs...)
	if cost := graph.SpecOf(outputs[0]); cost.Len() != 1 {
		fail.With("the loss has shape %v, want one element", cost.Shape)
	}
	return outputs
}

// gradients returns nil for each parameter that is frozen or that the cost does not depend on.
func (o *Objective) gradients(s *Scope, outputs []*Node) []*Node {
	wrt := make([]*Node, len(o.params))
	for i, p := range o.params {
		if p.Trainable() {
			wrt[i] = s.params[p]
		}
	}
	if ranks.Of(o).Group != nil {
		terms, seeds := o.sharedSeeds(s, outputs)
		return graph.Backpropagate(terms, seeds, wrt)
	}
	return graph.Backpropagate(outputs[:1], []*Node{ops.Seed(outputs[0])}, wrt)
}
