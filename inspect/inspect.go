// Package inspect looks into a model without editing it: at the output and the gradient of each layer,
// at where a NaN comes from, and at where the time goes. Ordinary runs pay nothing for it.
//
// Layers have the names that nn.Model.Summary shows. One that is applied again is "name#2", and so on.
package inspect

import (
	"errors"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/probe"
)

// Pass is a model with one batch; train.Trainer.Inspect returns one too. Each method compiles and runs it with the
// present weights, and changes nothing: no gradient, running statistic or carried state, nor dropout's position.
type Pass probe.Handle

// Prediction returns the pass of nn.Model.Run, which has no gradients.
func Prediction(model *nn.Model, inputs ...nn.Value) (_ *Pass, err error) {
	defer fail.Guard("inspect", &err)
	m := (*engine.Model)(model).Made()
	return (*Pass)(probe.Pass{Model: m, Mode: engine.Evaluation, Inputs: m.Arrays(inputs), Func: m.Forward()}.Handle()), nil
}

// Cost returns the forward and backward pass of a function whose first output has one element.
func Cost(model *nn.Model, mode nn.Mode, f nn.Func, inputs ...nn.Value) (*Pass, error) {
	prediction, err := Prediction(model, inputs...)
	if err != nil {
		return nil, err
	}
	if f == nil {
		return nil, errors.New("inspect: the function is nil")
	}
	p := prediction.core()
	p.Mode, p.Costs, p.Params = engine.Mode(mode), true, p.Model.Params()
	p.Func = func(s *engine.Scope, inputs []*nn.Node) ([]*nn.Node, error) { return f((*nn.Scope)(s), inputs) }
	return (*Pass)(p.Handle()), nil
}

func (p *Pass) core() probe.Pass {
	fail.UnlessMade(p != nil && (*probe.Handle)(p).Pass().Model != nil, "inspect.Prediction, inspect.Cost or Trainer.Inspect")
	return (*probe.Handle)(p).Pass()
}

// Output returns the output of a layer, on the host.
func (p *Pass) Output(layer string) (_ *tensor.Dense, err error) {
	defer fail.Guard("inspect", &err)
	return denseOf(p.valueOf(layer, false).Output), nil
}

// Gradient returns the gradient of the cost for the output of a layer, on the host.
func (p *Pass) Gradient(layer string) (_ *tensor.Dense, err error) {
	defer fail.Guard("inspect", &err)
	if !p.core().Costs {
		return nil, errors.New("a prediction has no gradients; use Trainer.Inspect or inspect.Cost")
	}
	v := p.valueOf(layer, true)
	if v.Gradient.Backend == nil {
		fail.Type.With("the output of layer %q is one-hot or not of floats, so it has no gradient", layer)
	}
	return denseOf(v.Gradient), nil
}

func (p *Pass) valueOf(layer string, withGradient bool) probe.Value {
	return p.core().Values(func(s *engine.Scope) []probe.Named { return []probe.Named{probe.Find(s, layer)} }, withGradient)[0]
}

func denseOf(a array.Array) *tensor.Dense {
	if !dtype.IsPlain(a.Dtype) {
		fail.Type.With("a tensor cannot hold %v; use inspect.Node in a Program", a.Spec)
	}
	return a.Dense()
}

// Check returns nil if the outputs, the new statistics and the gradients are finite. Otherwise its
// error wraps nn.ErrNotFinite, and names the layer, the parameter or the input that is the cause.
func (p *Pass) Check() (err error) {
	defer fail.Guard("inspect", &err)
	if cause := p.core().Blame(); cause != "" {
		fail.With("%w; %s", nn.ErrNotFinite, cause)
	}
	return nil
}

// Node returns the output of a layer that the scope has applied, for a program or a loss to build on.
func Node(s *nn.Scope, layer string) (_ *nn.Node, err error) {
	defer fail.GuardOp("inspect", &err)
	return probe.Find((*engine.Scope)(s).Made(), layer).Result, nil
}
