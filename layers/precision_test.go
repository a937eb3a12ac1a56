package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

// cycling returns an array that repeats some values. Equal terms round alike, so errors add up.
func cycling[T float32 | float64](values []T, shape []int) *tensor.Dense {
	n := tensor.Shape(shape).TotalSize()
	return optest.Of(slices.Repeat(values, n/len(values)+1)[:n], shape...)
}

func converted[To, From float32 | float64](values []From, factor float64) []To {
	all := make([]To, len(values))
	for i, v := range values {
		all[i] = To(float64(v) * factor)
	}
	return all
}

// trained returns a layer's output in training, the gradients of its input and weights, and then its running
// statistics. The input and the gradient of the output repeat xs and dys.
func trained[T float32 | float64](d *device.Device, layer nn.Layer, shape []int, xs, dys []T) (results [][]float64) {
	x := cycling(xs, shape)
	model := optest.Must(nn.NewModel(layer, nn.On(d), nn.Elements(x.Dtype())))
	dy := cycling(dys, optest.Must(model.Run(nil, optest.Must(d.Upload(x))))[0].Shape())
	passes := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		y, inputs := optest.Must(s.Forward(in[0])), []*nn.Node{in[0]}
		for _, p := range model.Params() {
			if p.Param.Trainable() {
				inputs = append(inputs, s.Param(p.Param))
			}
		}
		grads, err := s.Backpropagate(y, in[1:], inputs)
		return append(y, grads...), err
	})
	for _, v := range optest.Must(passes.Run(nil, optest.Must(d.Upload(x)), optest.Must(d.Upload(dy)))) {
		results = append(results, optest.Floats(v))
	}
	for _, p := range model.Params() {
		if !p.Param.Trainable() {
			results = append(results, optest.Floats(optest.Must(p.Param.Value())))
		}
	}
	return results
}

// agree compares to within a share of the largest expected magnitude, or of least.
func agree(t *testing.T, what string, got, want []float64, share, least float64) {
	t.Helper()
	tolerance := share * max(slices.Max(want), -slices.Min(want), least)
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance) {
			t.Errorf("%s: element %d is %v, want %v ± %.2g", what, i, got[i], want[i], tolerance)
			return
		}
	}
}

// everywhere yields each device, and the CPU on each of its paths.
func everywhere(yield func(name string, d *device.Device) bool) {
	for path := range isa.Paths {
		if !yield(path, device.CPU()) {
			return
		}
	}
	for _, d := range optest.Devices()[1:] {
		if !yield(fmt.Sprint(d), d) {
			return
		}
	}
}

func applying(f func(x *nn.Node) (*nn.Node, error)) func() nn.Layer {
	return func() nn.Layer { return layers.Func("test", f) }
}

func TestErrorDoesNotGrowWithLength(t *testing.T) {
	const long = 7 * 7 * 3 << 13 // a whole number of cycles
	xs := []float32{0.1, 0.9, 0.3, 0.7, 0.7, 0.6, 0.8}
	dys := []float32{-0.1, 0.7, 0.3, 0.9, 0.1, 0.6, 1.1} // which follow xs, so that no sum cancels
	for name, c := range map[string]struct {
		build func() nn.Layer
		shape []int
	}{
		"instance norm of 4K": {func() nn.Layer { return layers.NewInstanceNorm(1) }, []int{1, 1, 2160, 3840}},
		"batch norm":          {func() nn.Layer { return layers.NewBatchNorm(1) }, []int{1, 1, long}},
		"batch norm of rows":  {func() nn.Layer { return layers.NewBatchNorm(7) }, []int{long / 21, 7, 3}},
		"group norm":          {func() nn.Layer { return layers.NewGroupNorm(1, 2) }, []int{1, 2, long / 2}},
		"layer norm":          {func() nn.Layer { return layers.NewLayerNorm(long) }, []int{1, long}},
		"RMS norm":            {func() nn.Layer { return layers.NewRMSNorm(long) }, []int{1, long}},
		"softmax":             {func() nn.Layer { return layers.Softmax(1) }, []int{1, long}},
		"softmax of columns":  {func() nn.Layer { return layers.Softmax(0) }, []int{long / 24, 3}},
		"its logarithm":       {func() nn.Layer { return layers.LogSoftmax(0) }, []int{long / 24, 3}},
		"global pool":         {func() nn.Layer { return conv.GlobalAvgPool() }, []int{1, 1, long}},
		"adaptive pool":       {func() nn.Layer { return conv.AdaptiveAvgPool(2) }, []int{1, 2, long / 2}},
		"mean":                {applying(func(x *nn.Node) (*nn.Node, error) { return op.Mean(x, 1) }), []int{1, long}},
		"mean of columns":     {applying(func(x *nn.Node) (*nn.Node, error) { return op.Mean(x, 0) }), []int{long / 49, 49}},
		"loss": {applying(func(x *nn.Node) (*nn.Node, error) {
			return loss.MSE()(x, optest.Must(op.Mul(x, x)))
		}), []int{long / 7, 7}},
	} {
		want := trained(device.CPU(), c.build(), c.shape, converted[float64](xs, 1), converted[float64](dys, 1))
		for where, d := range everywhere {
			for i, got := range trained(d, c.build(), c.shape, xs, dys) {
				agree(t, fmt.Sprintf("%s on %s, result %d", name, where, i), got, want[i], 1e-5, 0)
			}
		}
	}
}

func TestBiasGradientsOfManyRows(t *testing.T) {
	const rows, dy = 1 << 20, 0.1
	for name, build := range map[string]func() nn.Layer{
		"dense":      func() nn.Layer { return layers.NewDense(2, 2) },
		"layer norm": func() nn.Layer { return layers.NewLayerNorm(2) },
	} {
		for path := range isa.Paths {
			got := trained(device.CPU(), build(), []int{rows, 2}, []float32{1, 2}, []float32{dy})[3]
			agree(t, name+" on "+path, got, []float64{rows * dy, rows * dy}, 4e-6, 0)
		}
	}
}

// norms lists one of each way of summing, with a shape whose sets all hold each of four repeating values.
var norms = map[string]struct {
	build func(epsilon layers.NormOption) nn.Layer
	shape []int
}{
	"layer":         {func(e layers.NormOption) nn.Layer { return layers.NewLayerNorm(4, e) }, []int{2, 4}},
	"long layer":    {func(e layers.NormOption) nn.Layer { return layers.NewLayerNorm(5000, e) }, []int{1, 5000}},
	"RMS":           {func(e layers.NormOption) nn.Layer { return layers.NewRMSNorm(4, e) }, []int{1, 4}},
	"instance":      {func(e layers.NormOption) nn.Layer { return layers.NewInstanceNorm(2, e) }, []int{2, 2, 4}},
	"group":         {func(e layers.NormOption) nn.Layer { return layers.NewGroupNorm(1, 4, e) }, []int{2, 4, 1}},
	"batch":         {func(e layers.NormOption) nn.Layer { return layers.NewBatchNorm(2, e, layers.NoStatistics()) }, []int{2, 2, 200}},
	"batch of rows": {func(e layers.NormOption) nn.Layer { return layers.NewBatchNorm(3, e, layers.NoStatistics()) }, []int{4, 3}},
}

// Without an epsilon, the size of the input only divides its gradient.
func normsIgnoreScale[T float32 | float64](t *testing.T, share float64, factors ...float64) {
	t.Helper()
	dys := []float64{30, -70, 20, 50, 90, 10, -40, 60}
	for _, xs := range [][]float64{{1, 1e-20, 2e-20, 3e-20}, {1, -1, -0.9, -0.8}} {
		for name, c := range norms {
			want := trained(device.CPU(), c.build(layers.Epsilon(0)), c.shape, xs, dys)
			for _, factor := range factors {
				for where, d := range everywhere {
					got := trained(d, c.build(layers.Epsilon(0)), c.shape, converted[T](xs, factor), converted[T](dys, 1))
					got[1] = converted[float64](got[1], factor)
					for i := range want {
						what := fmt.Sprintf("%s norm of %v times %v on %s, result %d", name, xs, factor, where, i)
						agree(t, what, got[i], want[i], share, 1)
					}
				}
			}
		}
	}
}

func TestNormsOfHugeAndTinyValues(t *testing.T) {
	normsIgnoreScale[float32](t, 2e-5, 1e20, 1e15, 3e38, 1e-25)
	normsIgnoreScale[float64](t, 1e-12, 1e160, 1.7e308, 1e-170)
}

func TestAHugeValueSparesTheOtherSets(t *testing.T) {
	plain := []float32{4, 1, 2, 3, 0.5, 0.1, 0.7, 0.2}
	huge := append([]float32{1e20}, plain[1:]...)
	for _, build := range []func() nn.Layer{
		func() nn.Layer { return layers.NewLayerNorm(4) },
		func() nn.Layer { return layers.NewInstanceNorm(2) },
		func() nn.Layer { return layers.NewBatchNorm(2, layers.Momentum(0.01)) },
	} {
		want := trained(device.CPU(), build(), []int{1, 2, 4}, converted[float64](huge, 1), converted[float64](plain, 1))
		for where, d := range everywhere {
			got, without := trained(d, build(), []int{1, 2, 4}, huge, plain), trained(d, build(), []int{1, 2, 4}, plain, plain)
			for i := range want {
				agree(t, fmt.Sprintf("%v on %s, result %d", build(), where, i), got[i], want[i], 1e-5, 1)
			}
			agree(t, "the other set's result", got[0][4:], without[0][4:], 0, 0)
			agree(t, "the other set's gradient", got[1][4:], without[1][4:], 0, 0)
		}
	}
}
