package optest

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
)

// Check is CheckNetwork for ops.
func Check(t T, f Func, inputs ...nn.Value) Result {
	t.Helper()
	return CheckNetwork(t, func() nn.Network { return f }, inputs...)
}

// CheckLayer is CheckNetwork for a layer.
func CheckLayer(t T, build func() nn.Layer, x nn.Value) Result {
	t.Helper()
	return CheckNetwork(t, func() nn.Network { return Layer{build()} }, x)
}

// CheckNetwork compares the gradient of every float input and parameter with finite differences,
// in float64 and training mode. It then checks that every Way gives the same outputs and
// gradients, and returns them for the caller to compare with a reference.
// The network must be smooth around its inputs; its random numbers are held fixed.
func CheckNetwork(t T, build func() nn.Network, inputs ...nn.Value) Result {
	t.Helper()
	return CheckWays(t, Ways(), build, inputs...)
}

// CheckOnHost is Check for ops that run only on the CPU.
func CheckOnHost(t T, f Func, inputs ...nn.Value) Result {
	t.Helper()
	return CheckWays(t, HostWays(), func() nn.Network { return f }, inputs...)
}

// exact is the way that the others are compared with.
var exact = HostWays()[0]

// CheckWays is CheckNetwork in the given ways.
func CheckWays(t T, ways []Way, build func() nn.Network, inputs ...nn.Value) Result {
	t.Helper()
	run := func(w Way, inputs, seeds []nn.Value, nudge func(*nn.Model)) Result {
		t.Helper()
		net := build()
		model, err := nn.NewNetworkModel(net, w.Options()...)
		NoError(t, err)
		if nudge != nil {
			nudge(model)
		}
		result, err := w.Run(model, net, nn.Training, inputs, seeds)
		if err != nil {
			t.Fatalf("%v: %v", w, err)
		}
		return result
	}
	seeds := seedsFor(t, build(), inputs)
	want := run(exact, inputs, seeds, nil)

	for i, grad := range want.InputGrads {
		if grad != nil {
			checkSlopes(t, fmt.Sprintf("input %d", i), grad, seeds, func(by *tensor.Dense) Result {
				moved := slices.Clone(inputs)
				moved[i] = plus(inputs[i], by)
				return run(exact, moved, nil, nil)
			})
		}
	}
	for name, grad := range want.ParamGrads {
		checkSlopes(t, name, grad, seeds, func(by *tensor.Dense) Result {
			return run(exact, inputs, nil, func(m *nn.Model) {
				params := m.Params()
				p := params[slices.IndexFunc(params, func(p nn.NamedParam) bool { return p.Name == name })].Param
				NoError(t, p.Set(plus(Must(p.Value()), by)))
			})
		})
	}
	for _, w := range ways {
		if w != exact {
			sameResult(t, w, run(w, inputs, seeds, nil), want)
		}
	}
	return want
}

// seedsFor returns a random gradient for each float output.
func seedsFor(t T, net nn.Network, inputs []nn.Value) []nn.Value {
	t.Helper()
	var seeds []nn.Value
	spy := &spy{net, func(outputs []*nn.Node) {
		seeds = make([]nn.Value, len(outputs))
		for i, n := range outputs {
			if n != nil && dtype.IsFloat(n.Dtype()) {
				seeds[i] = Random(uint64(100+i), n.Shape()...)
			}
		}
	}}
	model, err := nn.NewNetworkModel(spy, exact.Options()...)
	NoError(t, err)
	_, err = exact.Run(model, spy, nn.Training, inputs, nil)
	NoError(t, err)
	return seeds
}

type spy struct {
	nn.Network
	see func(outputs []*nn.Node)
}

func (s *spy) ForwardAll(scope *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	outputs, err := s.Network.ForwardAll(scope, in)
	s.see(outputs)
	return outputs, err
}

// checkSlopes compares grad with central differences along random directions, in which
// an error in any one element shows.
func checkSlopes(t T, what string, grad *tensor.Dense, seeds []nn.Value, runMoved func(by *tensor.Dense) Result) {
	t.Helper()
	const directions, step, tolerance = 2, 1e-6, 1e-6
	cost := func(direction []float64, by float64) (total float64) {
		shift := make([]float64, len(direction))
		for i, d := range direction {
			shift[i] = d * by
		}
		for i, out := range runMoved(Of(shift, grad.Shape()...)).Outputs {
			if seeds[i] != nil {
				sum, _ := dot(Floats(out), Floats(seeds[i]))
				total += sum
			}
		}
		return total
	}
	for d := range uint64(directions) {
		direction := Floats(Random(200+d, grad.Shape()...))
		slope := (cost(direction, step) - cost(direction, -step)) / (2 * step)
		got, size := dot(Floats(grad), direction)
		if near := math.Abs(got-slope) <= tolerance*max(1, size); !near {
			t.Fatalf("gradient of %s gives slope %v, but finite differences give %v", what, got, slope)
		}
	}
}

// dot also returns the sum of the terms' magnitudes.
func dot(a, b []float64) (sum, size float64) {
	for i := range a {
		sum, size = sum+a[i]*b[i], size+math.Abs(a[i]*b[i])
	}
	return sum, size
}

func plus(v nn.Value, by *tensor.Dense) *tensor.Dense {
	values := Floats(v)
	for i, d := range Floats(by) {
		values[i] += d
	}
	return Of(values, v.Shape()...)
}

func sameResult(t T, w Way, got, want Result) {
	t.Helper()
	for i := range want.Outputs {
		Close(t, fmt.Sprintf("%v: output %d", w, i), got.Outputs[i], want.Outputs[i], w.Tolerance())
	}
	for i, grad := range want.InputGrads {
		if grad != nil {
			Close(t, fmt.Sprintf("%v: gradient of input %d", w, i), got.InputGrads[i], grad, w.Tolerance())
		}
	}
	for name, grad := range want.ParamGrads {
		Close(t, fmt.Sprintf("%v: gradient of %s", w, name), got.ParamGrads[name], grad, w.Tolerance())
	}
}
