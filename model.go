package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/attachment"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// Model is a network whose parameters have values, on one device.
//
// Any number of goroutines may predict at once, while none trains, loads or sets parameters.
type Model struct {
	root    any // the layer or network
	forward Func
	dtype   tensor.Dtype
	backend *kernel.Backend

	named  []NamedParam      // a tied parameter is here once for each name
	params []*Param          // and here once
	names  map[*Param]string // its first name

	snapshot map[*Param]array.Array // the values that a Frozen has in place of the parameters'

	predict     *Program
	plans       planCache
	workspaces  workspaces
	attachments attachment.Set

	// exclusive is held by runs that change the model.
	exclusive sync.Mutex
	random    random
	states    []*State            // in the order that graphs first used them; guarded by building
	restored  map[int]array.Array // a checkpoint's values for states that no graph has used yet
}

// Option is a setting of [NewModel].
type Option func(*settings)

type settings struct {
	seed   int64
	dtype  tensor.Dtype
	device *device.Device
}

// Seed fixes the first weights and all dropout. Without it each model gets a random seed.
func Seed(seed int64) Option { return func(s *settings) { s.seed = seed } }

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
	return newModel(l, l.Params(), options, func(s *Scope, inputs []*Node) ([]*Node, error) {
		if len(inputs) != 1 {
			return nil, fmt.Errorf("got %d inputs, but a model of one layer takes 1; nn.NewNetworkModel takes more", len(inputs))
		}
		var y *Node
		var err error
		if chain, ok := l.(*Sequential); ok {
			y, err = chain.Forward(s, inputs[0])
		} else {
			y, err = s.apply("", fmt.Sprintf("layer (%s)", describe(l)), l, inputs[0])
		}
		return []*Node{y}, err
	}), nil
}

// NewNetworkModel is [NewModel] for a network with any number of inputs and outputs.
func NewNetworkModel(n Network, options ...Option) (_ *Model, err error) {
	defer fail.Guard("new model", &err)
	if array.IsNil(n) {
		return nil, errors.New("the network is nil")
	}
	return newModel(n, n.Params(), options, func(s *Scope, inputs []*Node) (_ []*Node, err error) {
		defer fail.Guard(describe(n), &err)
		return n.ForwardAll(s, inputs)
	}), nil
}

func newModel(root any, named []NamedParam, options []Option, forward Func) *Model {
	s := settings{seed: rand.Int64(), dtype: tensor.Float32, device: device.CPU()}
	for set := range option.Given(options) {
		set(&s)
	}
	if s.device == nil || kernel.Of(s.device) == nil {
		fail.With("the device is nil or was never opened")
	}
	if s.dtype.Type == nil {
		fail.With("the element type is the zero Dtype")
	}
	fail.Check(kernel.Of(s.device).Holds(s.dtype))
	m := &Model{root: root, forward: forward, dtype: s.dtype, backend: kernel.Of(s.device), named: slices.Clone(named)}
	m.list()
	m.random = random{seed: s.seed, key: fail.Must(array.New(m.backend, ops.KeySpec))}
	values := make([]array.Array, len(m.params))
	for i, p := range m.params {
		values[i] = fail.Must(m.firstValues(p, rand.New(rand.NewPCG(uint64(s.seed), uint64(i)))))
	}
	for i, p := range m.params {
		if p.value.Backend == nil { // or another model may be reading it
			p.value = values[i]
		}
	}
	m.predict = m.Program(Evaluation, forward)
	return m
}

// list checks the names and finds the distinct parameters.
func (m *Model) list() {
	m.names = map[*Param]string{}
	taken := map[string]bool{}
	for _, p := range m.named {
		if p.Param == nil || p.Name == "" || taken[p.Name] {
			fail.With("parameter %q is nil, unnamed or listed twice", p.Name)
		}
		if taken[p.Name] = true; m.names[p.Param] == "" {
			m.names[p.Param] = p.Name
			m.params = append(m.params, p.Param)
		}
	}
}

func (m *Model) firstValues(p *Param, r *rand.Rand) (_ array.Array, err error) {
	defer fail.Guard("parameter "+m.names[p], &err)
	dt := cmp.Or(p.dtype, m.dtype)
	if p.value.Backend == nil {
		return p.initial(dt, r).On(m.backend)
	}
	if p.value.Dtype != dt || p.value.Backend != m.backend {
		return array.Array{}, fmt.Errorf("another model holds it as %v on %s, so it cannot be %v on %s; build new layers and load the weights",
			p.value.Dtype.Type, p.value.Backend.Name, dt.Type, m.backend.Name)
	}
	return p.value, nil
}

func (m *Model) requireMade() {
	if m == nil || m.backend == nil {
		fail.With("the model is nil, or not from nn.NewModel")
	}
}

// Params lists the parameters under the names that they are saved with.
func (m *Model) Params() []NamedParam { return slices.Clone(m.named) }

// Dtype returns the element type of the parameters.
func (m *Model) Dtype() tensor.Dtype { return m.dtype }

// Device returns where the model is.
func (m *Model) Device() *device.Device {
	if m.backend == nil {
		return nil
	}
	return m.backend.Device.(*device.Device)
}

// Predict returns the model's one output for x, in evaluation mode and in new host memory.
// x may have any batch size.
func (m *Model) Predict(x Value) (_ *tensor.Dense, err error) {
	defer fail.Recover(&err)
	m.requireMade()
	out := m.predict.run(nil, []Value{x}, array.Host)
	if len(out) != 1 || !dtype.IsPlain(out[0].Dtype) {
		return nil, fmt.Errorf("the model has %d outputs, the first %v, which one tensor cannot hold; use Run", len(out), out[0].Spec)
	}
	return out[0].Dense(), nil
}

// Run returns the model's outputs, in evaluation mode, as [Program.Run] does.
func (m *Model) Run(dst []Value, inputs ...Value) (_ []Value, err error) {
	defer fail.Recover(&err)
	m.requireMade()
	return m.predict.Run(dst, inputs...)
}

// Trim releases the model's plans and working memory, which it makes again when needed.
func (m *Model) Trim() {
	m.plans.clear()
	m.workspaces.clear(m.backend)
}
