package nn

import (
	"fmt"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// form is how a plan delivers a parameter's gradient.
type form uint8

const (
	absent form = iota
	whole
	byRows // as two results, indices and values
)

// gradient is the array that backward passes write for a parameter.
type gradient struct {
	array.Array
	writer *Objective // the last
	// While rows is not nil, they are the only ones that may differ from zero.
	rows     []int
	uploaded array.Array // rows, on the device
	compact  array.Array // where used gathers them
}

// dense returns the array for a pass that writes all of it.
func (g *gradient) dense(like array.Array) array.Array {
	if g.Backend == nil {
		g.Array = fail.Must(array.Zeros(like.Backend, like.Spec))
	}
	g.rows = nil
	return g.Array
}

// zero makes it a whole gradient of zeros.
func (g *gradient) zero(like array.Array) {
	fail.Check(kernel.Run(like.Backend, kernel.Fill{Dst: g.dense(like).Buffer}))
}

// zeroRows is zero that touches only the last rows, if it knows them, and keeps their list.
func (g *gradient) zeroRows(like array.Array) {
	if g.rows == nil {
		g.zero(like)
		return
	}
	fail.Check(kernel.Run(g.Backend, kernel.PutRows{Dst: g.Buffer, Index: g.uploaded.Buffer, Rows: g.Shape[0], Width: g.Shape[1]}))
}

// setRows makes the gradient the sum of values at indices, touching only their rows and the last ones.
func (g *gradient) setRows(like, indices, values array.Array) {
	g.zeroRows(like)
	fail.Check(kernel.Run(g.Backend, kernel.AddRows{Dst: g.Buffer, Src: values.Buffer, Index: indices.Buffer, Outer: 1, Rows: g.Shape[0], Width: g.Shape[1]}))
	g.limitTo(slices.Clone(kernel.Elems[int](fail.Must(indices.On(array.Host)).Buffer)))
}

func (g *gradient) limitTo(rows []int) {
	g.uploaded.Free()
	if g.rows, g.uploaded = nil, (array.Array{}); rows != nil {
		slices.Sort(rows)
		rows = slices.Compact(rows)
		g.uploaded, g.rows = fail.Must(array.FromSlice(rows, len(rows)).On(g.Backend)), rows
	}
}

// used returns the elements that may differ from zero: the array itself, or a copy of its rows.
func (g *gradient) used() kernel.Buffer {
	if g.rows == nil {
		return g.Buffer
	}
	n := len(g.rows) * g.Shape[1]
	if g.compact.Buffer.Len < n {
		g.compact.Free()
		g.compact = fail.Must(array.New(g.Backend, g.WithShape(n+n/4)))
	}
	dst := g.compact.Buffer.Slice(0, n)
	fail.Check(kernel.Run(g.Backend, kernel.TakeRows{Dst: dst, Src: g.Buffer, Index: g.uploaded.Buffer, Outer: 1, Rows: g.Shape[0], Width: g.Shape[1]}))
	return dst
}

// accumulator is the weighted sum of one parameter's gradients.
type accumulator struct {
	sum  array.Array
	rows []int // as in gradient
	used bool
}

// requireGradients fails unless the parameters hold the gradients of o's last backward pass.
func (o *Objective) requireGradients() {
	if o.trained == nil {
		fail.With("there are no gradients: a successful Backward must come first")
	}
	for i, p := range o.params {
		if o.trained[i] && p.grad.writer != o {
			fail.With("the Backward of another objective has replaced the gradient of %s; finish one update before the next Backward", o.model.names[p])
		}
	}
}

// Accumulate sets aside the gradients of the last [Objective.Backward]. The next
// [Objective.Clip] or [Objective.Update] takes the mean of all that were set aside, each
// with its weight, such as its batch size.
func (o *Objective) Accumulate(weight float64) (err error) {
	defer fail.Guard("accumulate", &err)
	o.requireMade()
	if usable := weight >= 0 && !math.IsInf(weight, 0); !usable {
		return fmt.Errorf("the weight is %v, want a finite one of at least 0", weight)
	}
	o.setAside(weight, o.weight+weight)
	return nil
}

// AccumulateSum is [Objective.Accumulate] for a cost that is a sum over its batch: the
// gradients are added up, and not averaged.
func (o *Objective) AccumulateSum() (err error) {
	defer fail.Guard("accumulate", &err)
	o.setAside(1, 1)
	return nil
}

func (o *Objective) setAside(weight, divisor float64) {
	defer o.lock().Unlock()
	o.requireGradients()
	if o.sums == nil {
		o.sums = make([]accumulator, len(o.params))
	}
	for i, p := range o.params {
		if o.trained[i] {
			o.sums[i].add(&p.grad, weight)
		}
	}
	o.trained, o.weight, o.accumulated = nil, divisor, true
}

func (a *accumulator) add(g *gradient, weight float64) {
	if a.sum.Backend == nil {
		a.sum = fail.Must(array.New(g.Backend, g.Spec))
	}
	if !a.used {
		scale(a.sum, g.Array, weight)
		a.rows, a.used = slices.Clone(g.rows), true
		return
	}
	scale(g.Array, g.Array, weight)
	combine(kernel.Add, a.sum, a.sum, g.Array)
	if a.rows == nil || g.rows == nil {
		a.rows = nil
	} else {
		a.rows = append(a.rows, g.rows...)
	}
}

// settle makes the mean of what was set aside the gradients.
func (o *Objective) settle() {
	if o.accumulated && o.trained != nil {
		fail.With("the last Backward was not passed to Accumulate, but earlier ones were")
	}
	if o.accumulated {
		o.trained = make([]bool, len(o.params))
		for i, p := range o.params {
			a, factor := &o.sums[i], 0.0
			if o.weight > 0 {
				factor = 1 / o.weight
			}
			if o.trained[i], a.used = a.used, false; o.trained[i] {
				scale(p.grad.Array, a.sum, factor)
				p.grad.limitTo(a.rows)
				p.grad.writer = o
			}
		}
		o.weight, o.accumulated, o.squares = 0, false, nil
		o.sumAccumulated()
	}
	o.requireGradients()
}

// Clip scales the gradients down, if need be, so that the Euclidean norm of all of them together
// is at most limit. It returns the norm from before, and [ErrNotFinite] if that is not finite.
func (o *Objective) Clip(limit float64) (norm float64, err error) {
	defer fail.Guard("clip", &err)
	defer o.lock().Unlock()
	if positive := limit > 0; !positive {
		return 0, fmt.Errorf("the limit is %v, want more than 0", limit)
	}
	o.settle()
	if o.squares == nil {
		o.squares = o.measure(o.trained)
	}
	for _, square := range o.squares {
		norm += square
	}
	if norm = math.Sqrt(norm); notFinite(norm) {
		o.trained = nil
		return norm, fmt.Errorf("the norm of the gradients is %v: %w", norm, ErrNotFinite)
	}
	const margin = 1e-6 // PyTorch's
	for i, p := range o.params {
		if o.trained[i] && norm+margin > limit {
			scale(p.grad.Array, p.grad.Array, limit/(norm+margin))
			o.squares = nil
		}
	}
	return norm, nil
}

func scale(dst, src array.Array, factor float64) {
	scalar := fail.Must(array.New(dst.Backend, dst.WithShape()))
	defer scalar.Free()
	fail.Check(kernel.Run(dst.Backend, kernel.Fill{Dst: scalar.Buffer, Value: factor}))
	combine(kernel.Mul, dst, src, scalar)
}

// combine takes a b of the size of a, or of one element.
func combine(fn kernel.Operator, dst, a, b array.Array) {
	fail.Check(kernel.Run(dst.Backend, kernel.Binary{Fn: fn, Dst: dst.Buffer, A: a.Buffer, B: b.Buffer,
		Shape: []int{a.Len()}, AStrides: []int{1}, BStrides: []int{min(1, b.Len()-1)}}))
}
