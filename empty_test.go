package nn_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func wantZeros(t *testing.T, what string, got nn.Value, shape ...int) {
	t.Helper()
	optest.Close(t, what, got, optest.Of(make([]float64, array.Product(shape)), shape...), 0)
}

func TestAnEmptyBatchPassesThroughLayers(t *testing.T) {
	type layer = nn.Layer
	rows, images, steps := optest.Random32(1, 0, 4), optest.Random32(1, 0, 4, 6, 6), optest.Random32(1, 5, 0, 4)
	sequences, tokens := optest.Random32(1, 0, 5, 4), optest.Of([]int{}, 0, 5)
	for name, c := range map[string]struct {
		build func() layer
		x     nn.Value
		want  []int
	}{
		"dense": {func() layer { return nn.Chain(layers.NewDense(4, 3), layers.ReLU(), layers.Dropout(0.5)) },
			rows, []int{0, 3}},
		"one-hot": {func() layer { return layers.NewDense(4, 3) }, optest.RandomOneHot(1, 4, 0), []int{0, 3}},
		"cnn": {func() layer {
			return nn.Chain(conv.New2D(4, 2, 3), layers.ReLU(), conv.MaxPool2D(2), layers.Flatten(), layers.NewDense(8, 3))
		}, images, []int{0, 3}},
		"conv and norm": {func() layer {
			return layers.NewResidual(nn.Chain(conv.New2D(4, 4, 3, conv.Same(), conv.PadWith(conv.Reflect)),
				layers.NewBatchNorm(4)))
		}, images, []int{0, 4, 6, 6}},
		"resampling": {func() layer {
			return nn.Chain(conv.NewTranspose2D(4, 2, 3), conv.Upsample(conv.Linear, 2),
				conv.AvgPool2D(2), conv.AdaptiveMaxPool(3))
		}, images, []int{0, 2, 3, 3}},
		"global pool":   {func() layer { return conv.GlobalAvgPool() }, images, []int{0, 4, 1, 1}},
		"group norm":    {func() layer { return layers.NewGroupNorm(2, 4) }, images, []int{0, 4, 6, 6}},
		"instance norm": {func() layer { return layers.NewInstanceNorm(4) }, images, []int{0, 4, 6, 6}},
		"row norms":     {func() layer { return nn.Chain(layers.NewLayerNorm(4), layers.NewRMSNorm(4)) }, rows, []int{0, 4}},
		"reshape":       {func() layer { return layers.Reshape(-1, 2) }, rows, []int{0, 2, 2}},
		"lstm":          {func() layer { return rnn.NewLSTM(4, 3, rnn.Layers(2), rnn.Bidirectional()) }, steps, []int{5, 0, 6}},
		"gru": {func() layer { return rnn.NewGRU(4, 3, rnn.BatchFirst(), rnn.LastStep(), rnn.LearnedState()) },
			sequences, []int{0, 3}},
		"scan":     {func() layer { return rnn.NewScan(rnn.NewLSTMCell(4, 3)) }, steps, []int{5, 0, 3}},
		"stateful": {func() layer { return rnn.NewStateful(rnn.NewGRU(4, 3)) }, steps, []int{5, 0, 3}},
		"transformer": {func() layer {
			return nn.Chain(layers.NewEmbedding(7, 4), attention.NewPositions(9, 4),
				attention.NewBlock(4, 2, 8, attention.Causal()))
		}, tokens, []int{0, 5, 4}},
		"no steps":   {func() layer { return attention.NewBlock(4, 2, 8) }, optest.Random32(1, 2, 0, 4), []int{2, 0, 4}},
		"bag":        {func() layer { return layers.NewEmbeddingBag(7, 4) }, tokens, []int{0, 4}},
		"empty bags": {func() layer { return layers.NewEmbeddingBag(7, 4) }, optest.Of([]int{}, 2, 0), []int{2, 4}},
		"empty max": {func() layer { return layers.NewEmbeddingBag(7, 4, layers.BagMax()) },
			optest.Of([]int{}, 2, 0), []int{2, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, d := range optest.Devices() {
				model := optest.Must(nn.NewModel(c.build(), nn.On(d)))
				for range 3 { // a GPU records the second run, and replays it
					wantZeros(t, "the prediction", optest.Must(model.Predict(c.x)), c.want...)
				}
				if name != "stateful" {
					wantZeros(t, "frozen", optest.Must(optest.Must(model.Freeze()).Predict(c.x)), c.want...)
				}
				optest.Must(model.Summary(c.x))
			}
			if name != "stateful" {
				for name, grad := range optest.CheckLayer(t, c.build, c.x).ParamGrads {
					wantZeros(t, name, grad, grad.Shape()...)
				}
			}
		})
	}
}

func TestAttentionToNoKeysIsZero(t *testing.T) {
	got := optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(attention.Attend(in[0], in[1], in[1], 2, attention.Mask{}))
	}, optest.Random(1, 2, 3, 4), optest.Random(2, 2, 0, 4))
	wantZeros(t, "the output", got.Outputs[0], 2, 3, 4)
}

func TestAnEmptyBatchLeavesRunningStatistics(t *testing.T) {
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewModel(layers.NewBatchNorm(2), nn.On(d)))
		training := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) })
		optest.Must(training.Run(nil, optest.Random32(1, 5, 2)))
		x := optest.Random32(2, 3, 2)
		want := optest.Must(model.Predict(x))
		optest.Must(training.Run(nil, optest.Random32(1, 0, 2)))
		optest.Close(t, "the prediction", optest.Must(model.Predict(x)), want, 0)
	}
}

func TestLossesOfNothing(t *testing.T) {
	scores, classes := optest.Random32(1, 0, 3), optest.Of([]int{}, 0)
	for reduction, want := range map[loss.Reduction]float64{loss.Sum: 0, loss.Mean: math.NaN()} {
		f := optest.Func(func(in []*nn.Node) (out []*nn.Node, _ error) {
			for _, l := range []loss.Loss{
				loss.CrossEntropy(reduction), loss.CrossEntropy(reduction, loss.ClassWeights(1, 2, 3)), loss.KL(reduction),
				loss.BCEWithLogits(reduction), loss.MSE(reduction), loss.MAE(reduction), loss.Huber(1, reduction),
			} {
				out = append(out, nn.Must(l(in[0], in[0])))
			}
			return append(out, nn.Must(loss.CrossEntropy(reduction)(in[0], in[1]))), nil
		})
		for _, d := range optest.Devices() {
			for i, got := range optest.Must(optest.Must(nn.NewNetworkModel(f, nn.On(d))).Run(nil, scores, classes)) {
				optest.Close(t, fmt.Sprint("loss ", i), got, optest.Of([]float64{want}), 0)
			}
		}
	}
}

func TestSizesThatCannotBeZeroAreNamed(t *testing.T) {
	tokens := optest.Of([]int{0}, 1, 1)
	for _, c := range []struct {
		layer nn.Layer
		x     nn.Value
		want  string
	}{
		{layers.NewEmbedding(0, 2), tokens, "0 classes"},
		{layers.NewEmbeddingBag(0, 2), tokens, "every index is out of range"},
		{attention.NewPositions(0, 2), optest.Random32(1, 1, 1, 2), "positions for only 0"},
		{conv.New1D(0, 2, 1), optest.Random32(1, 1, 0, 2), "axis of length 0"},
		{conv.MaxPool1D(1), optest.Random32(1, 1, 2, 0), "axis of length 0"},
		{rnn.NewScan(rnn.NewGRUCell(2, 2)), optest.Random32(1, 0, 1, 2), "0 steps"},
	} {
		_, err := optest.Must(nn.NewModel(c.layer)).Predict(c.x)
		optest.WantError(t, err, c.want)
	}
}

// narrow has no features in the middle, so that only its last bias can learn.
func narrow() nn.Layer { return nn.Chain(layers.NewDense(2, 0), layers.Tanh(), layers.NewDense(0, 2)) }

func TestEmptyParametersTrainSaveAndLoad(t *testing.T) {
	x, target := optest.Random32(1, 3, 2), optest.Of(slices.Repeat([]float32{1, -2}, 3), 3, 2)
	for _, d := range optest.Devices() {
		for _, s := range []gorgonia.Solver{solver.NewSGD(1), gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(1))} {
			model, path := optest.Must(nn.NewModel(narrow(), nn.On(d))), filepath.Join(t.TempDir(), "weights")
			wantZeros(t, "the first prediction", optest.Must(model.Predict(x)), 3, 2)
			optest.Must(train.New(model, loss.MSE(), s).Step(x, target))
			optest.NoError(t, model.Save(path))
			loaded := optest.Must(nn.NewModel(narrow(), nn.On(d)))
			optest.NoError(t, loaded.Load(path))
			optest.Close(t, "the prediction", optest.Must(loaded.Predict(x)), target, 1e-6)
			wantZeros(t, "a weight", optest.Must(loaded.Params()[0].Param.Value()), 0, 2)
		}
	}
}

func TestAStepMayHaveAnEmptyArray(t *testing.T) {
	for _, d := range optest.Devices() {
		for _, s := range []*solver.Solver{solver.NewAdam(0.1), solver.NewLazyAdam(0.1)} {
			model := optest.Must(nn.NewModel(nn.Chain(layers.NewEmbeddingBag(5, 2), layers.NewDense(2, 1)), nn.On(d)))
			trainer, bags, target := train.New(model, loss.MSE(), s), optest.Of([]int{}, 1, 0), optest.Of([]float32{3}, 1, 1)
			first := optest.Must(trainer.Step(bags, target))
			if second := optest.Must(trainer.Step(bags, target)); second >= first {
				t.Errorf("the loss went from %v to %v", first, second)
			}
		}
	}
}

func TestShapesWithZerosHavePlansOfTheirOwn(t *testing.T) {
	model := optest.Must(nn.NewNetworkModel(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return in, nil })))
	for _, shapes := range [][2][]int{{{0}, {}}, {{}, {0}}, {{0, 0}, {1}}, {{0}, {0, 1}}, {{0, 1}, {0}}} {
		empty := func(shape []int) nn.Value { return tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...)) }
		for i, got := range optest.Must(model.Run(nil, empty(shapes[0]), empty(shapes[1]))) {
			wantZeros(t, "an output", got, shapes[i]...)
		}
	}
}
