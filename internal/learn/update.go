package learn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// CheckSolver refuses a solver that cannot train a model.
func CheckSolver(solver gorgonia.Solver) {
	if own := SolverOf(solver); array.IsNil(solver) || own != nil && own.Step == nil {
		fail.With("the solver is nil, or not from a constructor such as solver.NewAdam")
	}
	if _, broken := solver.(*gorgonia.AdamW); broken {
		fail.With("gorgonia.AdamW never updates a weight; use solver.NewAdamW from github.com/nn/nn/solver")
	}
}

// Prepare checks a solver, and has later steps deliver gradients in the form that it takes.
func (o *Objective) Prepare(solver gorgonia.Solver) {
	CheckSolver(solver)
	own := SolverOf(solver)
	o.lazy = own != nil && own.Lazy
}

// Clip scales the gradients down to a joint norm of at most limit, and returns the norm from before.
func (o *Objective) Clip(limit float64) (norm float64, err error) {
	o.model.Change(func() { norm, err = o.clip(limit) })
	return norm, err
}

// clipMargin is PyTorch's.
const clipMargin = 1e-6

func (o *Objective) clip(limit float64) (norm float64, err error) {
	defer fail.Guard("clip", &err)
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
	norm = math.Sqrt(norm)
	if notFinite(norm) {
		o.trained = nil
		return norm, fmt.Errorf("the norm of the gradients is %v: %w", norm, ErrNotFinite)
	}
	for i, p := range o.params {
		if o.trained[i] && norm+clipMargin > limit {
			scale(p.Grad.Array, p.Grad.Array, limit/(norm+clipMargin))
			o.squares = nil
		}
	}
	return norm, nil
}

// inPlace reports whether the solver writes to the parameters' own memory, and so must run within Write.
// One that is not ours may call the model, so it steps copies.
func (u Update) inPlace() bool { return SolverOf(u.Solver) != nil }

func (o *Objective) update(u Update) {
	if u.Clip != 0 {
		fail.Must(o.clip(u.Clip))
	}
	fail.Check(o.solve(u.Solver))
}

func (o *Objective) solve(solver gorgonia.Solver) (err error) {
	defer fail.Guard("solver", &err)
	own := SolverOf(solver)
	if lazy := own != nil && own.Lazy; lazy != o.lazy {
		return errors.New("call Prepare with this solver before Backward")
	}
	o.settle()
	defer o.discard()
	if own == nil {
		return o.solveOnHost(solver)
	}
	for i, p := range o.params {
		if o.trained[i] {
			p.Current()
		}
	}
	fail.Check(own.Step(o.targetsOf(o.trained)))
	o.changed(o.trained)
	return nil
}

func (o *Objective) targetsOf(trained []bool) []Target {
	targets := slices.Grow(o.targets[:0], len(o.params))[:len(o.params)]
	clear(targets)
	o.targets = targets
	for i, p := range o.params {
		if trained[i] {
			targets[i] = Target{Param: p.Face, Weight: p.Stored(), Grad: p.Grad.Array}
		}
		if trained[i] && o.lazy && p.Grad.Rows != nil {
			targets[i].Rows = p.Grad.Uploaded
		}
	}
	return targets
}

// changed follows a solver's writes to the parameters.
func (o *Objective) changed(trained []bool) {
	for i, p := range o.params {
		if trained[i] {
			p.Changed()
		}
	}
}

// hostParam is a parameter as any gorgonia.Solver takes it.
type hostParam struct {
	name         string
	weight, grad array.Array
	spare        array.Array // grad, where that is not the parameter's own
}

func (h *hostParam) Name() string                  { return h.name }
func (h *hostParam) Value() gorgonia.Value         { return denseOf(h.weight) }
func (h *hostParam) Grad() (gorgonia.Value, error) { return denseOf(h.grad), nil }

// denseOf gives rank 0 one axis, as stock solvers panic without.
func denseOf(a array.Array) *tensor.Dense {
	if a.Rank() == 0 {
		a.Shape = []int{1}
	}
	return a.Dense()
}

// solveOnHost steps with a solver that is not ours. It keeps its state by position, so
// parameters that sit out are passed too, with a zero gradient.
func (o *Objective) solveOnHost(solver gorgonia.Solver) error {
	if !dtype.IsPlain(o.model.Dtype()) { // its tensors would hide their pointers from the collector
		return fail.Type.Errorf("the parameters are of type %v, want floats", o.model.Dtype().Type)
	}
	if o.onHost == nil {
		o.onHost = make([]hostParam, len(o.params))
	}
	list := make([]gorgonia.ValueGrad, len(o.params))
	o.model.Read(func() {
		for i := range o.params {
			list[i] = o.copyToHost(i)
		}
	})
	if err := solver.Step(list); err != nil {
		return err
	}
	o.model.Write(func() {
		for i, p := range o.params {
			if o.trained[i] {
				p.Store(o.onHost[i].weight)
			}
		}
	})
	return nil
}

func (o *Objective) copyToHost(i int) *hostParam {
	p, h := o.params[i], &o.onHost[i]
	p.Grad.LimitTo(nil) // the solver may write to any row
	if h.weight.Backend == nil {
		h.name, h.weight = o.model.NameOf(p), fail.Must(p.Current().CopyTo(array.Host))
	} else if o.trained[i] {
		fail.Check(array.Copy(h.weight, p.Current()))
	}
	if o.trained[i] && p.Grad.Backend.OnHost {
		h.grad = p.Grad.Array
		return h
	}
	if h.spare.Backend == nil {
		h.spare = fail.Must(array.New(array.Host, h.weight.Spec))
	}
	if h.grad = h.spare; o.trained[i] {
		fail.Check(array.Copy(h.grad, p.Grad.Array))
	} else {
		clear(h.grad.Buffer.Bytes())
	}
	return h
}
