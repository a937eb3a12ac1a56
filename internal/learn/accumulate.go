package learn

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// accumulated is the gradients that wait for an update.
type accumulated struct {
	steps   int
	sums    []weightedSum // for each slot
	divisor Tally         // of each term's slots
}

// weightedSum is the gradients of one slot, each times its batch's weight.
type weightedSum struct {
	array.Array
	rows []int // as in engine.Gradient
	used bool
}

func (a *accumulated) clear() {
	a.steps, a.divisor = 0, a.divisor[:0]
	for i := range a.sums {
		a.sums[i].used = false
	}
}

// Waiting returns how many steps have been set aside since the last update.
func (o *Objective) Waiting() int { return o.accumulated.steps }

// Accumulate sets aside the gradients of the last step, as those of one term.
func (o *Objective) Accumulate(term Part) { o.model.Change(func() { o.setAside([]Part{term}) }) }

// requireGradients fails unless the parameters hold the gradients of o's last backward pass.
func (o *Objective) requireGradients() {
	if o.trained == nil {
		fail.With("there are no gradients: a successful Backward must come first")
	}
	for i, p := range o.params {
		if o.trained[i] && p.Grad.Writer != o {
			fail.With("the Backward of another objective has replaced the gradient of %s; "+
				"finish one update before the next Backward", o.model.NameOf(p))
		}
	}
}

func (o *Objective) setAside(terms []Part) {
	o.requireGradients()
	a := &o.accumulated
	a.sums = append(a.sums, make([]weightedSum, max(0, len(o.trained)-len(a.sums)))...)
	for slot, trained := range o.trained {
		if term := terms[slot/len(o.params)]; trained && term.Sum {
			a.sums[slot].add(o.gradient(slot).Array, o.gradient(slot).Rows, 1)
		} else if trained {
			a.sums[slot].add(o.gradient(slot).Array, o.gradient(slot).Rows, term.Weight)
		}
	}
	o.trained, a.divisor, a.steps = nil, a.divisor.Add(terms), a.steps+1
}

// add may overwrite grad.
func (w *weightedSum) add(grad array.Array, rows []int, weight float64) {
	if w.Backend == nil {
		w.Array = fail.Must(array.New(grad.Backend, grad.Spec))
	}
	if !w.used {
		scale(w.Array, grad, weight)
		w.rows, w.used = slices.Clone(rows), true
		return
	}
	scale(grad, grad, weight)
	apply(kernel.Add, w.Array, w.Array, grad)
	if w.rows == nil || rows == nil {
		w.rows = nil
	} else {
		w.rows = append(w.rows, rows...)
	}
}

// settle makes what was set aside the parameters' gradients, as one batch of it all would have left them.
func (o *Objective) settle() {
	a := &o.accumulated
	if a.steps > 0 && o.trained != nil {
		fail.With("the last Backward was not passed to Accumulate, but earlier ones were")
	}
	if a.steps > 0 {
		o.trained, o.squares = make([]bool, len(o.params)), nil
		var gradients []*engine.Gradient
		for i, p := range o.params {
			if o.trained[i] = o.settleParam(i); o.trained[i] {
				gradients = append(gradients, &p.Grad)
			}
		}
		a.clear()
		if o.shared { // each rank holds its own part of them
			fail.Check(o.reducer.Agree("updating the weights", nil))
			o.reducer.Together(func() { o.sumOverRanks(gradients) })
		}
	}
	o.requireGradients()
}

// settleParam adds up a parameter's slots, and reports whether any was used.
func (o *Objective) settleParam(i int) bool {
	a, p := &o.accumulated, o.params[i]
	var total weightedSum
	for slot := i; slot < len(a.sums); slot += len(o.params) {
		if !a.sums[slot].used {
			continue
		}
		factor := 0.0
		if divisor := a.divisor.divisor(slot / len(o.params)); divisor != 0 {
			factor = 1 / divisor
		}
		total.Array = p.Grad.Whole(p.Stored())
		total.add(a.sums[slot].Array, a.sums[slot].rows, factor)
	}
	if total.used {
		p.Grad.LimitTo(total.rows)
		p.Grad.Writer = o
	}
	return total.used
}

func scale(dst, src array.Array, factor float64) {
	scalar := fail.Must(array.New(dst.Backend, dst.WithShape()))
	defer scalar.Free()
	fail.Check(kernel.Run(dst.Backend, kernel.Fill{Dst: scalar.Buffer, Value: factor}))
	apply(kernel.Mul, dst, src, scalar)
}

// apply takes a b of the size of a, or of one element.
func apply(fn kernel.Operator, dst, a, b array.Array) {
	fail.Check(kernel.Run(dst.Backend, kernel.Binary{Fn: fn, Dst: dst.Buffer, A: a.Buffer, B: b.Buffer,
		Shape: []int{a.Len()}, AStrides: []int{1}, BStrides: []int{min(1, b.Len()-1)}}))
}
