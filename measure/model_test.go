package measure_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/measure"
	"github.com/nn/nn/op"
)

func pixels(shape ...int) *tensor.Dense {
	r, values := rand.New(rand.NewPCG(3, 4)), make([]float64, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = r.Float64()
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func cnn(side, first, second, hidden int) nn.Layer {
	return nn.Chain(
		conv.New2D(1, first, 3, conv.Same()), layers.ReLU(), conv.MaxPool2D(2),
		conv.New2D(first, second, 3, conv.Same()), layers.ReLU(), conv.AvgPool2D(2),
		layers.Flatten(), layers.NewDense(second*side*side/16, hidden), layers.Tanh(), layers.NewDense(hidden, 10))
}

// uncertainTwin returns a model of new layers whose weights are those of plain, ± std.
func uncertainTwin(plain *nn.Model, l nn.Layer, std float64) *nn.Model {
	twin := optest.Must(nn.NewModel(l, nn.Elements(measure.Dtype())))
	for i, p := range plain.Params() {
		if err := twin.Params()[i].Param.Set(optest.Must(measure.Independent(optest.Must(p.Param.Value()), std))); err != nil {
			panic(err)
		}
	}
	return twin
}

// The variance of a score is the sum of its squared slopes, each times the variance of its source.
// The float kernels' backward pass gives those slopes.
func TestErrorBarsMatchGradients(t *testing.T) {
	const pixelStd, weightStd = 0.02, 0.003
	build := func() nn.Layer { return cnn(8, 3, 4, 6) }
	plain, x := optest.Must(nn.NewModel(build(), nn.Seed(1), nn.Float64())), pixels(1, 1, 8, 8)
	slopes := optest.Must(plain.Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		wrt := slices.Clone(in)
		for _, p := range plain.Params() {
			wrt = append(wrt, s.Param(p.Param))
		}
		return s.Grad(nn.Must(op.Select(optest.Must(s.Forward(in...))[0], 1, 7)), wrt...)
	}).Run(nil, x))
	var squares [2]float64 // of the pixels and of the weights
	for i, v := range slopes {
		for _, slope := range v.(*tensor.Dense).Float64s() {
			squares[min(i, 1)] += slope * slope
		}
	}
	score := optest.Must(plain.Predict(x)).Float64s()[7]
	fromPixels, fromWeights := pixelStd*math.Sqrt(squares[0]), weightStd*math.Sqrt(squares[1])
	twin, noisy := uncertainTwin(plain, build(), weightStd), optest.Must(measure.Independent(x, pixelStd))
	for name, c := range map[string]struct {
		model *nn.Model
		x     nn.Value
		std   float64
	}{
		"pixels":  {plain, noisy, fromPixels},
		"weights": {twin, x, fromWeights},
		"both":    {twin, noisy, math.Hypot(fromPixels, fromWeights)},
	} {
		got := optest.Must(measure.Numbers(optest.Must(c.model.Run(nil, c.x))[0]))[7]
		if !near(got.Value(), score) || !near(got.Std()/c.std, 1) {
			t.Errorf("uncertain %s: the score is %g, want %g±%g", name, got, score, c.std)
		}
	}
}

func TestFloat32ConvolutionOfUncertainNumbers(t *testing.T) {
	const std = 0.01
	l := conv.New2D(3, 1, 3)
	plain, x := optest.Must(nn.NewModel(l, nn.Seed(2))), pixels(1, 3, 5, 5)
	w, bias := optest.Must(l.Weight.Value()).Float32s(), optest.Must(l.Bias.Value()).Float32s()
	twin, noisy := uncertainTwin(plain, conv.New2D(3, 1, 3), std), optest.Must(measure.Independent(x, std))
	for name, c := range map[string]struct {
		model      *nn.Model
		x          nn.Value
		xStd, wStd float64
	}{"input": {plain, noisy, std, 0}, "weights": {twin, x, 0, std}, "both": {twin, noisy, std, std}} {
		y := optest.Must(c.model.Run(nil, c.x))[0]
		if !slices.Equal(y.Shape(), []int{1, 1, 3, 3}) {
			t.Fatalf("uncertain %s: the output has shape %v", name, y.Shape())
		}
		for o, got := range optest.Must(measure.Numbers(y)) {
			value, variance := float64(bias[0]), c.wStd*c.wStd
			for i, weight := range w {
				pixel := x.Float64s()[i/9*25+(o/3+i/3%3)*5+o%3+i%3]
				value += pixel * float64(weight)
				spread := math.Hypot(float64(weight)*c.xStd, pixel*c.wStd)
				variance += spread * spread
			}
			if !near(got.Value(), value) || !near(got.Variance()/variance, 1) {
				t.Errorf("uncertain %s: output %d is %g, want %g±%g", name, o, got, value, math.Sqrt(variance))
			}
		}
	}
}

func BenchmarkCNN(b *testing.B) {
	x := optest.Must(measure.Independent(pixels(1, 1, 28, 28), 0.01))
	for _, size := range [][3]int{{8, 16, 32}, {32, 64, 128}} {
		build := func() nn.Layer { return cnn(28, size[0], size[1], size[2]) }
		plain := optest.Must(nn.NewModel(build(), nn.Seed(1)))
		for i, model := range []*nn.Model{plain, uncertainTwin(plain, build(), 0.001)} {
			b.Run(fmt.Sprintf("%d-%d-%d/%s", size[0], size[1], size[2], []string{"pixels", "pixels+weights"}[i]), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					optest.Must(model.Run(nil, x))
				}
			})
		}
	}
}

func BenchmarkSum(b *testing.B) {
	for _, n := range []int{100, 10_000, 1_000_000} {
		xs := optest.Must(measure.Numbers(optest.Must(measure.Independent(pixels(n), 1))))
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				measure.Sum(xs)
			}
		})
	}
}
