package learn

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Form is how a plan delivers a gradient.
type Form uint8

const (
	absent Form = iota
	whole
	byRows // as two results, indices and values
)

// largeTable is the rows from which ranks send each other only those that a batch used.
const largeTable = 1024

// layout is how to read the results of an objective's plan. Result 0 is one vector, which leaves
// a device in one copy: the terms, the further figures, and the sums of squares that are checked.
type layout struct {
	terms    []termLayout
	more     []int           // the length of each further figure
	watched  []*engine.Param // the float statistics that a run updates
	updates  []bool          // whether it updates each of the model's parameters
	forms    []Form          // of each slot
	resultOf []int           // and the first result that holds it
	checked  bool            // whether it has the sums of squares
}

type termLayout struct {
	Part
	counted bool // whether a count follows its value
}

func (o *Objective) planFor(mode engine.Mode, in []array.Array) *engine.Compiled {
	return o.model.Plan(o, in, o.variant(mode), func() *engine.Compiled {
		l := new(layout)
		c := o.model.Compile(&o.tracer, mode, in, func(s *engine.Scope, batch []*Node) ([]*Node, error) {
			return o.build(l, s, batch), nil
		})
		for _, p := range o.model.Params() {
			l.updates = append(l.updates, c.Updates(p))
		}
		c.Layout = l
		return c
	})
}

// variant encodes what a plan depends on besides its inputs.
func (o *Objective) variant(mode engine.Mode) string {
	if mode == engine.Evaluation {
		return "e"
	}
	kinds := make([]byte, len(o.params))
	for i, p := range o.params {
		if !o.model.Trains(p) {
			kinds[i] = 'f'
		} else if o.lazy {
			kinds[i] = 'l'
		}
	}
	return string(kinds)
}

// build returns the results of a plan, and describes them in l.
func (o *Objective) build(l *layout, s *engine.Scope, batch []*Node) []*Node {
	figures, values := l.figures(s, o.f, batch)
	o.numbers.note(s, batch)
	results := []*Node{nil}
	if s.Mode() == engine.Training {
		gradients := o.deliver(l, o.gradients(s, values), &results)
		if o.shared { // the gradients are checked once they are summed
			s.PauseBefore(len(results) - 1)
			gradients = nil
		}
		checked := append(o.newStatistics(l, s), gradients...)
		if len(checked) > 0 && dtype.IsFloat(o.model.Dtype()) && dtype.IsFloat(values[0].Dtype()) {
			figures, l.checked = append(figures, ops.SumSquares(checked...)), true
		}
	}
	for i, n := range figures {
		figures[i] = graph.Reshape(ops.Convert(n, values[0].Dtype()), []int{graph.SpecOf(n).Len()})
	}
	results[0] = ops.Concat(0, figures...)
	return results
}

// figures calls f, and returns all that it reports after fusion, and the terms' values among that.
func (l *layout) figures(s *engine.Scope, f Func, batch []*Node) (figures, values []*Node) {
	terms, more := f(s, batch)
	var places []int
	for _, t := range terms {
		if cost := graph.SpecOf(t.Value); cost.Len() != 1 {
			fail.Shape.With("the loss has shape %v, want one element", cost.Shape)
		}
		l.terms = append(l.terms, termLayout{Part{Weight: t.Weight, Sum: t.Sum}, t.Count != nil})
		places, figures = append(places, len(figures)), append(figures, t.Value)
		if t.Count != nil {
			figures = append(figures, t.Count)
		}
	}
	for _, n := range more {
		l.more = append(l.more, graph.SpecOf(n).Len())
	}
	figures = s.Fuse(append(figures, more...))
	for _, at := range places {
		values = append(values, figures[at])
	}
	return figures, values
}

// gradients returns that of each slot: nil where the parameter is frozen, or the cost does not depend on it.
func (o *Objective) gradients(s *engine.Scope, terms []*Node) (slots []*Node) {
	wrt := make([]*Node, len(o.params))
	for i, p := range o.params {
		if o.model.Trains(p) {
			wrt[i] = s.Used(p)
		}
	}
	if o.model.FrozenByAdapters() && !slices.ContainsFunc(o.params, o.model.Trains) {
		fail.With("lora.New has frozen this model, so nothing would be trained; train the one from Adapters.Model")
	}
	seeds := make([]*Node, len(terms))
	for i, term := range terms {
		if o.shared {
			seeds[i] = ops.Convert(o.share(s, i), term.Dtype())
		} else {
			seeds[i] = ops.Seed(term)
		}
	}
	if !o.accumulates {
		return graph.Backpropagate(terms, seeds, wrt)
	}
	for i := range terms { // each has a divisor of its own, which only the last batch completes
		slots = append(slots, graph.Backpropagate(terms[i:i+1], seeds[i:i+1], wrt)...)
	}
	return slots
}

// share returns this rank's share of a term, which a step sets as it runs.
func (o *Objective) share(s *engine.Scope, term int) *Node {
	spec := array.Spec{Dtype: o.model.Dtype()}
	if term == len(o.shares) {
		o.shares = append(o.shares, fail.Must(array.Zeros(o.model.Backend(), spec)))
	}
	return s.Read("share", spec, func() array.Array { return o.shares[term] })
}

// deliver adds the slots to results, the last first, as a backward pass finishes them.
// It returns the values of those that are there, in their own order.
func (o *Objective) deliver(l *layout, slots []*Node, results *[]*Node) (values []*Node) {
	l.forms, l.resultOf = make([]Form, len(slots)), make([]int, len(slots))
	for i, grad := range slices.Backward(slots) {
		if grad == nil {
			continue
		}
		l.forms[i], l.resultOf[i] = whole, len(*results)
		if o.lazy || o.shared && grad.Dims() == 2 && grad.Shape()[0] >= largeTable {
			if indices, rows := ops.RowsOf(grad); indices != nil {
				l.forms[i], *results, grad = byRows, append(*results, indices), rows
			}
		}
		*results, values = append(*results, grad), append(values, grad)
	}
	if values == nil {
		fail.With("the loss depends on no trainable parameter")
	}
	slices.Reverse(values)
	return values
}

// newStatistics returns the values that the graph gives to statistics of the model's type.
func (o *Objective) newStatistics(l *layout, s *engine.Scope) (values []*Node) {
	for _, p := range o.model.Params() {
		if n := s.Updated(p); n != nil && n.Dtype() == o.model.Dtype() {
			l.watched, values = append(l.watched, p), append(values, n)
		}
	}
	return values
}

// read cuts result 0 into the figures and the sums of squares, if it has any: of the watched statistics,
// and then of the gradients.
func (l *layout) read(result array.Array) (parts []Part, more [][]float64, squares []float64) {
	values := fail.Must(result.Floats())
	parts = make([]Part, len(l.terms))
	for i, t := range l.terms {
		parts[i] = t.Part
		parts[i].Value, values = values[0], values[1:]
		if t.counted {
			parts[i].Weight, values = t.Weight*values[0], values[1:]
		}
	}
	for _, n := range l.more {
		more, values = append(more, values[:n:n]), values[n:]
	}
	return parts, more, values
}
