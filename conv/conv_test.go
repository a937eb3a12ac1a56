package conv_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

// line returns [1, 1, len(values)].
func line(values ...float64) *tensor.Dense { return optest.Of(values, 1, 1, len(values)) }

// checkConv checks the gradients of a convolution without a bias, and that nodes and values both give want.
func checkConv(t *testing.T, x, w, want nn.Value, options ...conv.Option) {
	t.Helper()
	got := optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(conv.Apply(in[0], in[1], nil, options...))
	}, x, w)
	optest.Close(t, "Apply", got.Outputs[0], want, 1e-12)
	optest.Close(t, "Eval", optest.Must(conv.Eval(nil, x, w, nil, options...)), want, 1e-12)
}

func TestPaddingHoldsItsFill(t *testing.T) {
	for fill, want := range map[conv.Fill]nn.Value{
		conv.Zeros:     line(0, 0, 1, 2, 3, 0, 0, 0, 0, 0),
		conv.Reflect:   line(3, 2, 1, 2, 3, 2, 1, 2, 3, 2),
		conv.Replicate: line(1, 1, 1, 2, 3, 3, 3, 3, 3, 3),
		conv.Circular:  line(2, 3, 1, 2, 3, 1, 2, 3, 1, 2),
	} {
		checkConv(t, line(1, 2, 3), line(1), want, conv.PaddingSides([]int{2}, []int{5}), conv.PadWith(fill))
	}
	checkConv(t, optest.Of([]float64{1, 2}, 1, 1, 1, 2), optest.Of([]float64{1}, 1, 1, 1, 1),
		optest.Of([]float64{2, 1, 2, 2, 1, 2}, 1, 1, 2, 3), conv.PaddingSides([]int{0, 1}, []int{1, 0}), conv.PadWith(conv.Reflect))
}

func TestSameCausalAndFlip(t *testing.T) {
	x, w := line(1, 2, 3, 4, 5), line(1, 10)
	checkConv(t, x, w, line(21, 32, 43, 54, 5), conv.Same())
	checkConv(t, x, w, line(21, 43, 5), conv.Same(), conv.Stride(2))
	checkConv(t, x, w, line(20, 31, 42, 53, 4), conv.Same(), conv.Dilation(2))
	checkConv(t, x, w, line(10, 20, 31, 42, 53), conv.Causal(), conv.Dilation(2))
	checkConv(t, x, w, line(12, 23, 34, 45), conv.Flip())
	square := optest.Of([]float64{1, 2, 3, 4}, 1, 1, 2, 2)
	checkConv(t, square, optest.Of([]float64{1, 10, 100, 1000}, 1, 1, 2, 2), optest.Of([]float64{1234}, 1, 1, 1, 1), conv.Flip())
}

func TestSameAndCausalLengths(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		small := rapid.IntRange(1, 6)
		n, kernel, stride, dilation := small.Draw(t, "n"), small.Draw(t, "kernel"), small.Draw(t, "stride"), small.Draw(t, "dilation")
		x, w := optest.Random(1, 1, 1, n), optest.Random(2, 1, 1, kernel)
		for _, rule := range []conv.WindowOption{conv.Same(), conv.Causal()} {
			s, d := conv.Stride(stride), conv.Dilation(dilation)
			got := []int{
				optest.Must(conv.Eval(nil, x, w, nil, rule, s, d)).Shape()[2],
				optest.Must(conv.MaxPool1D(kernel, rule, s, d, conv.Ceil()).Eval(nil, x)).Shape()[2],
				optest.Must(conv.EvalTranspose(nil, x, w, nil, rule, s, d)).Shape()[2],
			}
			if down := (n + stride - 1) / stride; !slices.Equal(got, []int{down, down, n * stride}) {
				t.Fatalf("convolution, pooling and transposed convolution have lengths %v", got)
			}
		}
	})
}

func TestTransposedSameAndCausal(t *testing.T) {
	x, w := line(1, 2, 3), line(1, 10, 100) // in full, 1 12 123 230 300
	optest.Close(t, "Same", optest.Must(conv.EvalTranspose(nil, x, w, nil, conv.Same())), line(12, 123, 230), 0)
	optest.Close(t, "Causal", optest.Must(conv.EvalTranspose(nil, x, w, nil, conv.Causal())), line(1, 12, 123), 0)
}

// Other frameworks have swapped the paddings of height and width here.
func TestTransposedPaddingGoesByAxis(t *testing.T) {
	x, w := optest.Of([]float64{1, 2}, 1, 1, 2, 1), optest.Of([]float64{1, 2, 3, 4, 5, 6, 7, 8, 9}, 1, 1, 3, 3)
	y := optest.Must(conv.EvalTranspose(nil, x, w, nil, conv.Padding(1, 0)))
	optest.Close(t, "y", y, optest.Of([]float64{6, 9, 12, 15, 18, 21}, 1, 1, 2, 3), 0)
}

func TestLayerGradients(t *testing.T) {
	for _, c := range []struct {
		build func() nn.Layer
		x, y  []int
	}{
		{func() nn.Layer { return conv.New1D(2, 3, 2, conv.Padding(4), conv.Stride(3)) }, []int{2, 2, 3}, []int{2, 3, 4}},
		{func() nn.Layer { return nn.Chain(conv.New2D(3, 4, 3, conv.Same()), layers.ReLU()) }, []int{2, 3, 4, 5}, []int{2, 4, 4, 5}},
		{func() nn.Layer { return conv.New2D(3, 6, 2, conv.Depthwise(), conv.NoBias(), conv.Flip()) }, []int{1, 3, 3, 4}, []int{1, 6, 2, 3}},
		{func() nn.Layer {
			return conv.New3D(4, 2, 2, conv.Groups(2), conv.Dilation(1, 2, 1), conv.Stride(1, 1, 3))
		}, []int{2, 4, 3, 3, 7}, []int{2, 2, 2, 1, 2}},
		{func() nn.Layer { return conv.New(1, 2, []int{1, 3}, conv.Same(), conv.PadWith(conv.Circular)) }, []int{1, 1, 2, 3}, []int{1, 2, 2, 3}},
		{func() nn.Layer { return conv.NewTranspose1D(1, 1, 1, conv.Stride(3), conv.OutputPadding(2)) }, []int{1, 1, 2}, []int{1, 1, 6}},
		{func() nn.Layer {
			return nn.Chain(conv.NewTranspose2D(4, 6, 3, conv.Groups(2), conv.Stride(2), conv.Same()), layers.Tanh())
		}, []int{2, 4, 2, 3}, []int{2, 6, 4, 6}},
		{func() nn.Layer { return conv.NewTranspose3D(2, 1, 2, conv.Flip(), conv.Padding(0, 2, 1)) }, []int{1, 2, 1, 5, 3}, []int{1, 1, 2, 2, 2}},
	} {
		if got := optest.CheckLayer(t, c.build, optest.Random(1, c.x...)).Outputs[0].Shape(); !slices.Equal(got, c.y) {
			t.Errorf("%v gives shape %v, want %v", c.build(), got, c.y)
		}
	}
}

func TestFrozenWeightLeavesTheBiasItsGradient(t *testing.T) {
	got := optest.CheckLayer(t, func() nn.Layer {
		l := conv.New2D(2, 3, 2)
		l.Weight.Frozen = true
		return l
	}, optest.Random(1, 2, 2, 3, 3))
	if len(got.ParamGrads) != 1 || got.ParamGrads["bias"] == nil {
		t.Errorf("got gradients %v, want only that of the bias", got.ParamGrads)
	}
}

// A gradient penalty differentiates each of the three passes in turn.
func TestSecondDerivatives(t *testing.T) {
	optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		y := nn.Must(conv.Apply(in[0], in[1], in[2], conv.Stride(2), conv.Padding(1), conv.PadWith(conv.Reflect)))
		y = nn.Must(conv.AvgPool2D(2, conv.Stride(1)).Apply(y))
		return ops.Gradients([]*nn.Node{y}, []*nn.Node{y}, in), nil // of Σ y²/2
	}, optest.Random(1, 2, 2, 5, 4), optest.Random(2, 3, 2, 3, 2), optest.Random(3, 3))
}

func TestFirstValuesAreBoundedByFanIn(t *testing.T) {
	for layer, fanIn := range map[*conv.Layer]float64{
		conv.New2D(8, 60, 3, conv.Groups(2)):          4 * 9,
		conv.NewTranspose2D(8, 60, 3, conv.Groups(2)): 30 * 9,
	} {
		for _, p := range optest.Must(nn.NewModel(layer, nn.Seed(1))).Params() {
			if top := slices.Max(optest.Floats(optest.Must(p.Param.Value()))) * math.Sqrt(fanIn); top > 1 || top < 0.8 {
				t.Errorf("%v: the largest %s is %v/√fan-in", layer, p.Name, top)
			}
		}
	}
}

func TestEvalWritesItsDestination(t *testing.T) {
	x, nan := line(1, 2, 3), math.NaN()
	for _, dst := range []*tensor.Dense{line(nan, nan, nan), x} {
		got := optest.Must(conv.Eval(dst, x, line(1, 10), optest.Of([]float64{100}, 1), conv.Causal()))
		if optest.Close(t, "dst", dst, line(110, 121, 132), 0); got != nn.Value(dst) {
			t.Errorf("got another value than the destination")
		}
	}
}

func TestGoNumbersWorkUnaided(t *testing.T) {
	checkNumbers[int8](t)
	checkNumbers[int32](t)
	checkNumbers[int64](t)
	checkNumbers[uint16](t)
	checkNumbers[complex64](t)
	checkNumbers[complex128](t)
}

func checkNumbers[T int8 | int32 | int64 | uint16 | complex64 | complex128](t *testing.T) {
	t.Helper()
	x, w, bias := optest.Of([]T{1, 2, 3}, 1, 1, 3), optest.Of([]T{1, 10}, 1, 1, 2), optest.Of([]T{5}, 1)
	y := optest.Must(conv.Eval(nil, x, w, bias, conv.Padding(1))).(*tensor.Dense).Data().([]T)
	back := optest.Must(conv.EvalTranspose(nil, x, w, bias)).(*tensor.Dense).Data().([]T)
	if !slices.Equal(y, []T{15, 26, 37, 8}) || !slices.Equal(back, []T{6, 17, 28, 35}) {
		t.Errorf("%T: got %v and, transposed, %v", y, y, back)
	}
}

func TestBadOperandsAreNamed(t *testing.T) {
	x, w := optest.Random(1, 1, 2, 4, 5), optest.Random(2, 3, 2, 3, 3)
	forward := func(x, w, bias nn.Value, options ...conv.Option) error {
		_, err := conv.Eval(nil, x, w, bias, options...)
		return err
	}
	transposed := func(options ...conv.TransposeOption) error {
		_, err := conv.EvalTranspose(nil, x, optest.Random(2, 2, 1, 3, 3), nil, options...)
		return err
	}
	_, nilNode := conv.Apply(nil, nil, nil)
	for want, err := range map[string]error{
		"operand 0 is nil":                          nilNode,
		"weight: the array is nil":                  forward(x, nil, nil),
		"one-hot":                                   forward(optest.RandomOneHot(1, 5, 1, 2, 4), w, nil),
		"x has shape [4 5]":                         forward(optest.Random(1, 4, 5), w, nil),
		"ranks must match":                          forward(x, line(1), nil),
		"so 3 channels":                             forward(optest.Random(1, 1, 3, 4, 5), w, nil),
		"bias has shape [2], want [3]":              forward(x, w, optest.Random(1, 2)),
		"groups is 0":                               forward(x, w, nil, conv.Groups(0)),
		"groups is 2":                               forward(x, w, nil, conv.Groups(2)),
		"stride is [1 0]":                           forward(x, w, nil, conv.Stride(1, 0), conv.Same()),
		"stride [] has 0 numbers":                   forward(x, w, nil, conv.Stride()),
		"dilation [1 1 1] has 3 numbers":            forward(x, w, nil, conv.Dilation(1, 1, 1)),
		"padding is [-1 -1]":                        forward(x, w, nil, conv.Padding(-1)),
		"which is the limit":                        forward(x, w, nil, conv.Padding(1<<29)),
		"fill 9":                                    forward(x, w, nil, conv.PadWith(9)),
		"dilation [2 2] spans 5, but input [4 5]":   forward(x, w, nil, conv.Dilation(2)),
		"output padding [1 1] must be below stride": transposed(conv.OutputPadding(1)),
		"cannot go with Same":                       transposed(conv.OutputPadding(0), conv.Same()),
		"spreads over 6":                            transposed(conv.Padding(3)),
	} {
		optest.WantError(t, err, want)
	}
}

func TestBadLayersAreNamed(t *testing.T) {
	for want, layer := range map[string]nn.Layer{
		"layer 0 (Conv 3x3 3→4): input has shape [1 2 4 5], want a batch axis, 3 channels": conv.New2D(3, 4, 3),
		"divide both 2 and 3 channels": conv.New2D(2, 3, 3, conv.Depthwise()),
		"groups is 0":                  conv.NewTranspose2D(2, 2, 3, conv.Groups(0)),
		"axis of length 0":             conv.New2D(2, 2, 0),
		"axis of length -1":            conv.New2D(-1, 2, 3),
		"0 spatial axes":               conv.New(2, 2, nil),
		"layer 0 (MaxPool 2): input":   conv.MaxPool1D(2),
		"kernel is [0 0]":              conv.AvgPool2D(0),
		"no output":                    conv.MaxPool2D(5),
		"size is [1 2 3]":              conv.AdaptiveAvgPool(1, 2, 3),
		"factor is [0]":                conv.Upsample(conv.Nearest, 0),
		"elements in a channel":        conv.Upsample(conv.Nearest, 1<<14),
		"interpolation 7":              conv.Resize(7, 2),
	} {
		model, err := nn.NewModel(nn.Chain(layer))
		if err == nil {
			_, err = model.Predict(optest.Random32(1, 1, 2, 4, 5))
		}
		optest.WantError(t, err, want)
	}
}
