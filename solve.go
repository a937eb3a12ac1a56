package nn

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/update"
)

// checkSolver refuses a solver that cannot train a model.
func checkSolver(solver gorgonia.Solver) error {
	if own := update.Of(solver); array.IsNil(solver) || own != nil && own.Step == nil {
		return errors.New("the solver is nil, or not from a constructor such as solver.NewAdam")
	}
	if _, broken := solver.(*gorgonia.AdamW); broken {
		return errors.New("gorgonia.AdamW never updates a weight; use solver.NewAdamW from github.com/nn/nn/solver")
	}
	return nil
}

func (o *Objective) update(solver gorgonia.Solver) (err error) {
	defer fail.Guard("solver", &err)
	own := update.Of(solver)
	if lazy := own != nil && own.Lazy; lazy != o.lazy {
		return errors.New("call Prepare with this solver before Backward")
	}
	o.settle()
	defer o.discard()
	if own == nil {
		return o.updateOnHost(solver)
	}
	targets := make([]update.Target, len(o.params))
	for i, p := range o.params {
		if o.trained[i] {
			targets[i] = update.Target{Param: p, Weight: p.current(), Grad: p.grad.Array}
		}
		if o.trained[i] && o.lazy && p.grad.rows != nil {
			targets[i].Rows = p.grad.uploaded
		}
	}
	fail.Check(own.Step(targets))
	for i, p := range o.params {
		if o.trained[i] {
			p.changed()
		}
	}
	return nil
}

// hostParam is a parameter as any gorgonia.Solver takes it.
type hostParam struct {
	name         string
	weight, grad array.Array
	copied       bool // not the parameter's own memory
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

// updateOnHost steps with a solver that is not ours. It keeps its state by position, so
// parameters that sit out are passed too, as copies with a zero gradient.
func (o *Objective) updateOnHost(solver gorgonia.Solver) error {
	if !dtype.IsPlain(o.model.dtype) { // its tensors would hide their pointers from the collector
		return fmt.Errorf("the parameters are of type %v, want floats", o.model.dtype.Type)
	}
	if o.stock == nil {
		o.stock = make([]hostParam, len(o.params))
	}
	list := make([]gorgonia.ValueGrad, len(o.params))
	for i, p := range o.params {
		h := &o.stock[i]
		list[i], h.name = h, o.model.names[p]
		p.grad.limitTo(nil) // the solver may write to any row
		if o.trained[i] && p.value.Backend.OnHost {
			h.weight, h.grad, h.copied = p.value, p.grad.Array, false
			continue
		}
		if !h.copied {
			h.weight, h.grad, h.copied = fail.Must(p.current().CopyTo(array.Host)), fail.Must(array.New(array.Host, p.value.Spec)), true
		}
		if clear(h.grad.Buffer.Bytes()); o.trained[i] {
			fail.Check(array.Copy(h.weight, p.current()))
			fail.Check(array.Copy(h.grad, p.grad.Array))
		}
	}
	if err := solver.Step(list); err != nil {
		return err
	}
	for i, p := range o.params {
		if o.trained[i] && o.stock[i].copied {
			p.store(o.stock[i].weight)
		}
	}
	return nil
}
