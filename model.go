package nn

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
)

// Model is a network whose parameters have values, on one device.
//
// Any number of goroutines may predict at once. While a training step, [Model.Load] or [Param.Set]
// writes the parameters, predictions wait. Edits to the exported fields of its layers apply from the next run.
type Model engine.Model

// core fails unless the model was made.
func (m *Model) core() *engine.Model { return (*engine.Model)(m).Made() }

// Option is a setting of [NewModel].
type Option func(*settings)

type settings struct {
	seed   *int64
	dtype  tensor.Dtype
	device *device.Device
	mixed  bool
}

// Seed fixes the first weights and all dropout. Without it each model gets a random seed.
// It is an error if another seed has already given every parameter its values.
func Seed(seed int64) Option { return func(s *settings) { s.seed = &seed } }

// Float64 makes the parameters float64 instead of float32.
func Float64() Option { return func(s *settings) { s.dtype = tensor.Float64 } }

// Elements gives the parameters another element type: one of Go's integer or complex types, or one
// from package element. Their first values are converted from floats, or are zeros if the type has
// no FromFloat; [Param.Set] and [Model.Load] replace them. Solvers train only floats.
func Elements(dt tensor.Dtype) Option { return func(s *settings) { s.dtype = dt } }

// On puts the model on a device instead of the CPU.
func On(d *device.Device) Option { return func(s *settings) { s.device = d } }

// NewModel gives the parameters of a layer their first values. Those that already belong
// to a model are shared with it, and must have this one's element type and device.
func NewModel(l Layer, options ...Option) (_ *Model, err error) {
	defer fail.Guard("new model", &err)
	if array.IsNil(l) {
		return nil, errors.New("the layer is nil")
	}
	return (*Model)(engine.New(configOf(l, l.Params(), options, forwardOf(l)))), nil
}

func forwardOf(l Layer) Func {
	return func(s *Scope, inputs []*Node) (_ []*Node, err error) {
		if len(inputs) != 1 {
			return nil, fmt.Errorf("got %d inputs, but a model of one layer takes 1; nn.NewNetworkModel takes more", len(inputs))
		}
		var y *Node
		if chain, ok := l.(*Sequential); ok {
			y, err = chain.Forward(s, inputs[0])
		} else {
			y, err = s.Apply("", l, inputs[0])
		}
		return []*Node{y}, err
	}
}

// NewNetworkModel is [NewModel] for a network with any number of inputs and outputs.
func NewNetworkModel(n Network, options ...Option) (_ *Model, err error) {
	defer fail.Guard("new model", &err)
	if array.IsNil(n) {
		return nil, errors.New("the network is nil")
	}
	return (*Model)(engine.New(configOf(n, n.Params(), options, forwardOfNetwork(n)))), nil
}

func forwardOfNetwork(n Network) Func {
	return func(s *Scope, inputs []*Node) (_ []*Node, err error) {
		defer fail.Guard(engine.Describe(n), &err)
		return n.ForwardAll(s, inputs)
	}
}

func configOf(root any, named []NamedParam, options []Option, forward Func) engine.Config {
	s := settings{dtype: tensor.Float32, device: device.CPU()}
	for set := range option.Given(options) {
		set(&s)
	}
	if s.device == nil || kernel.Of(s.device) == nil {
		fail.With("the device is nil or was never opened")
	}
	if s.dtype.Type == nil {
		fail.With("the element type is the zero Dtype")
	}
	if s.mixed && s.dtype != tensor.Float32 {
		fail.Type.With("nn.Mixed is for float32 parameters, but these are %v", s.dtype.Type)
	}
	return engine.Config{Root: root, Forward: forward.core(), Params: coresOf(named),
		Dtype: s.dtype, Backend: kernel.Of(s.device), Seed: s.seed, Mixed: s.mixed}
}

// Params lists the parameters under the names that they are saved with.
func (m *Model) Params() (named []NamedParam) {
	for _, p := range (*engine.Model)(m).Named() {
		named = append(named, NamedParam{p.Name, p.Param.Face.(*Param)})
	}
	return named
}

// Dtype returns the element type of the parameters.
func (m *Model) Dtype() tensor.Dtype { return (*engine.Model)(m).Dtype() }

// Device returns where the model is.
func (m *Model) Device() *device.Device {
	if on := (*engine.Model)(m).Backend(); on != nil {
		return on.Device.(*device.Device)
	}
	return nil
}

// Predict returns the model's one output for x, in evaluation mode and in new host memory.
// x may have any batch size.
func (m *Model) Predict(x Value) (_ *tensor.Dense, err error) {
	defer fail.Recover(&err)
	return onlyTensor(m.core().Predictor().Run(nil, []Value{x}, array.Host))
}

func onlyTensor(out []array.Array) (*tensor.Dense, error) {
	if len(out) != 1 || !dtype.IsPlain(out[0].Dtype) {
		return nil, fmt.Errorf("the model has %d outputs, the first %v, which one tensor cannot hold; use Run", len(out), out[0].Spec)
	}
	return out[0].Dense(), nil
}

// Run returns the model's outputs, in evaluation mode, as [Program.Run] does.
func (m *Model) Run(dst []Value, inputs ...Value) (_ []Value, err error) {
	defer fail.Recover(&err)
	return (*Program)(m.core().Predictor()).Run(dst, inputs...)
}

// Trim releases the model's plans and working memory, which it makes again when needed.
func (m *Model) Trim() { (*engine.Model)(m).Trim() }
