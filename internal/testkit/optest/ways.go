// Package optest runs ops and layers in each way that users can, and checks their
// gradients against finite differences.
package optest

import (
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/op"
)

// Func applies ops to its inputs.
type Func func(in []*nn.Node) ([]*nn.Node, error)

// Params implements nn.Network.
func (Func) Params() []nn.NamedParam { return nil }

// ForwardAll implements nn.Network.
func (f Func) ForwardAll(_ *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return f(in) }

// One wraps the result of an op for a Func.
func One(n *nn.Node, err error) ([]*nn.Node, error) { return []*nn.Node{n}, err }

// Layer makes a network of a layer.
type Layer struct{ nn.Layer }

// ForwardAll implements nn.Network.
func (l Layer) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	return One(l.Forward(s, in[0]))
}

// Way is one way to run a network.
type Way struct {
	Device *device.Device
	Dtype  tensor.Dtype
	// Tape uses gorgonia.Grad and a plain TapeMachine in place of a plan. A Func puts its
	// own ops there, and any other network is placed as a model.
	Tape bool
	// Frozen also runs a snapshot from Freeze, which must agree with the model in evaluation mode.
	Frozen bool
}

// Ways lists plans and frozen plans on every device built in, and the tape on the CPU, in both float types.
func Ways() []Way { return waysOn(Devices()...) }

// HostWays is Ways on the CPU alone.
func HostWays() []Way { return waysOn(device.CPU()) }

func waysOn(devices ...*device.Device) []Way {
	var ways []Way
	for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32} {
		for _, d := range devices {
			ways = append(ways, Way{Device: d, Dtype: dt}, Way{Device: d, Dtype: dt, Frozen: true})
		}
		ways = append(ways, Way{Device: device.CPU(), Dtype: dt, Tape: true})
	}
	return ways
}

func (w Way) String() string {
	if w.Tape {
		return fmt.Sprintf("%v-tape-%v", w.Device, w.Dtype)
	}
	if w.Frozen {
		return fmt.Sprintf("%v-frozen-%v", w.Device, w.Dtype)
	}
	return fmt.Sprintf("%v-plan-%v", w.Device, w.Dtype)
}

// Options returns the settings of a model that runs this way.
func (w Way) Options() []nn.Option {
	options := []nn.Option{nn.Seed(1), nn.On(w.Device)}
	if w.Dtype == tensor.Float64 {
		options = append(options, nn.Float64())
	}
	return options
}

// Tolerance is the largest error allowed, relative to the largest expected magnitude or 1.
func (w Way) Tolerance() float64 {
	if w.Dtype == tensor.Float64 {
		return 1e-9
	}
	return 2e-4
}

// Result is a run, in float64 and PyTorch's layouts.
type Result struct {
	Outputs    []*tensor.Dense
	InputGrads []*tensor.Dense // nil for integer and one-hot inputs
	ParamGrads map[string]*tensor.Dense
}

// Run runs net, which model was made from with w.Options. Float inputs are converted to the
// way's type. seeds has the gradient of each output, or nil; with none, Run is forward only.
// A Func runs twice, and the second result shows any stale memory.
func (w Way) Run(model *nn.Model, net nn.Network, mode nn.Mode, inputs, seeds []nn.Value) (_ Result, err error) {
	defer fail.Recover(&err)
	r := &run{Way: w, model: model, mode: mode}
	for i, v := range slices.Concat(inputs, seeds) {
		if i >= len(inputs) && array.IsNil(v) {
			continue
		}
		a := fail.Must(array.Of(v))
		if dtype.IsFloat(a.Dtype) && a.Dtype != w.Dtype {
			a = fail.Must(a.Convert(w.Dtype))
		}
		if i < len(inputs) {
			r.inputs = append(r.inputs, a)
		} else {
			r.seeds, r.seeded = append(r.seeds, a), append(r.seeded, i-len(inputs))
		}
	}
	for _, p := range model.Params() {
		if p.Param.Trainable() && !slices.ContainsFunc(r.params, func(q nn.NamedParam) bool { return q.Param == p.Param }) {
			r.params = append(r.params, p)
		}
	}
	f, isFunc := net.(Func)
	r.repeat = isFunc
	if w.Tape {
		return r.collect(r.onTape(f)), nil
	}
	result := r.collect(r.onPlan())
	if w.Frozen {
		r.checkFrozen()
	}
	return result, nil
}

type run struct {
	Way
	model         *nn.Model
	mode          nn.Mode
	inputs, seeds []array.Array
	seeded        []int // the output of each seed
	params        []nn.NamedParam
	repeat        bool
}

func (r *run) wrt(inputs, params []*nn.Node) []*nn.Node {
	var wrt []*nn.Node
	for i, a := range r.inputs {
		if dtype.IsFloat(a.Dtype) {
			wrt = append(wrt, inputs[i])
		}
	}
	return append(wrt, params...)
}

// cost is the sum of each output times its seed.
func (r *run) cost(outputs, seeds []*nn.Node) *nn.Node {
	cost := nn.Must(op.Scalar(seeds[0], 0))
	for i, at := range r.seeded {
		if got, want := graph.SpecOf(outputs[at]), graph.SpecOf(seeds[i]); !got.Equal(want) {
			fail.With("output %d is %v, but its gradient is %v", at, got, want)
		}
		cost = nn.Must(op.Add(cost, nn.Must(op.Sum(nn.Must(op.Mul(outputs[at], seeds[i]))))))
	}
	return cost
}

// onPlan returns the outputs and then the gradients.
func (r *run) onPlan() []nn.Value {
	program := r.model.Program(r.mode, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		outputs := fail.Must(s.Forward(in[:len(r.inputs)]...))
		if len(r.seeds) == 0 {
			return outputs, nil
		}
		var params []*nn.Node
		for _, p := range r.params {
			params = append(params, s.Param(p.Param))
		}
		grads, err := s.Grad(r.cost(outputs, in[len(r.inputs):]), r.wrt(in, params)...)
		return slices.Concat(outputs, grads), err
	})
	values := heldAll(slices.Concat(r.inputs, r.seeds))
	if r.repeat {
		fail.Must(program.Run(nil, values...))
	}
	return fail.Must(program.Run(nil, values...))
}

// checkFrozen runs a snapshot twice, since the first run packs and folds the weights that the second reads.
func (r *run) checkFrozen() {
	frozen, inputs := fail.Must(r.model.Freeze()), heldAll(r.inputs)
	for range 2 {
		got, err := frozen.Run(nil, inputs...)
		if err != nil && strings.Contains(err.Error(), "a frozen model cannot") { // it has state or randomness
			return
		}
		fail.Check(err)
		for i, want := range fail.Must(r.model.Run(nil, inputs...)) {
			if err := Compare(got[i], want, r.Tolerance()); err != nil {
				fail.With("frozen output %d: %w", i, err)
			}
		}
	}
}

func heldAll(arrays []array.Array) []nn.Value {
	values := make([]nn.Value, len(arrays))
	for i, a := range arrays {
		values[i] = held(a)
	}
	return values
}

func (r *run) onTape(f Func) []nn.Value {
	g := gorgonia.NewGraph()
	var in, params []*nn.Node
	for _, a := range slices.Concat(r.inputs, r.seeds) {
		n, leaf := graph.Input(g, "input", a.Spec, r.Dtype)
		a.Classes = 0
		fail.Check(gorgonia.Let(leaf, graph.TapeValue(a)))
		in = append(in, n)
	}
	if f == nil {
		placed := fail.Must(r.model.In(g, r.mode))
		f, params = func(in []*nn.Node) ([]*nn.Node, error) { return placed.ForwardAll(in...) }, placed.Learnables()
	}
	nodes := fail.Must(f(in[:len(r.inputs)]))
	for i, n := range nodes {
		nodes[i] = nn.Must(op.Identity(n)) // a one-hot node has a value only if something reads it
	}
	if len(r.seeds) > 0 {
		nodes = append(nodes, fail.Must(gorgonia.Grad(r.cost(nodes, in[len(r.inputs):]), r.wrt(in, params)...))...)
	}
	machine := gorgonia.NewTapeMachine(g)
	if r.repeat {
		fail.Check(machine.RunAll())
		machine.Reset()
	}
	fail.Check(machine.RunAll())
	values := make([]nn.Value, len(nodes))
	for i, n := range nodes {
		values[i] = n.Value()
	}
	return values
}

func (r *run) collect(values []nn.Value) Result {
	take := func(transposed bool) *tensor.Dense {
		a := fail.Must(fail.Must(array.Of(values[len(values)-1])).On(array.Host))
		if values = values[:len(values)-1]; transposed {
			a = fail.Must(a.Transpose())
		}
		return fail.Must(a.Convert(tensor.Float64)).Dense()
	}
	result := Result{InputGrads: make([]*tensor.Dense, len(r.inputs)), ParamGrads: map[string]*tensor.Dense{}}
	if len(r.seeds) > 0 {
		for _, p := range slices.Backward(r.params) {
			result.ParamGrads[p.Name] = take(p.Param.Transposed())
		}
		for i, a := range slices.Backward(r.inputs) {
			if dtype.IsFloat(a.Dtype) {
				result.InputGrads[i] = take(false)
			}
		}
	}
	for len(values) > 0 {
		result.Outputs = slices.Insert(result.Outputs, 0, take(false))
	}
	return result
}
