package train_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func normedModel(d *device.Device, seed int64) *nn.Model {
	return optest.Must(nn.NewModel(nn.Chain(layers.NewDense(3, 2), layers.NewBatchNorm(2)), nn.Seed(seed), nn.On(d)))
}

func floatWeights(models ...*nn.Model) (all []float64) {
	for _, m := range models {
		for _, p := range m.Params()[:6] {
			all = append(all, optest.Floats(optest.Must(p.Param.Value()))...)
		}
	}
	return all
}

func twentySamples() *data.Loader {
	return optest.Must(data.NewLoader(optest.Random32(1, 20, 3), optest.Random32(2, 20, 2), data.BatchSize(4), data.Shuffle(1)))
}

func TestEMAFollowsEachUpdateAndIsValidated(t *testing.T) {
	for _, d := range optest.Devices() {
		model, average := normedModel(d, 1), normedModel(d, 2)
		trainer := train.New(model, loss.MSE(), solver.NewSGD(0.1), train.EMA(average, 0.75), train.Accumulate(2))
		var want []float64
		history := optest.Must(trainer.Fit(t.Context(), twentySamples(), train.Validate(twentySamples()), train.ValidateAverage(),
			train.AfterStep(func(step int, _ float64) error {
				if step == 2 {
					want = floatWeights(model)
				}
				for i, w := range floatWeights(model) {
					if step >= 4 { // the fifth and last step is an update too
						want[i] = 0.75*want[i] + 0.25*w
					}
				}
				return nil
			})))
		optest.Close(t, "the average", optest.Of(floatWeights(average), len(want)), optest.Of(want, len(want)), 1e-6)
		scores := optest.Must(train.New(average, loss.MSE(), solver.NewSGD(0)).Evaluate(t.Context(), twentySamples()))
		if got := history[0].Validation.Loss; got != scores.Loss {
			t.Errorf("%v: the validation loss is %v, and the average's %v", d, got, scores.Loss)
		}
	}
	model := normedModel(device.CPU(), 1)
	_, err := train.New(model, loss.MSE(), solver.NewSGD(0), train.EMA(model, 0.9)).Step()
	optest.WantError(t, err, "train.EMA", "build new layers")
	_, err = train.New(model, loss.MSE(), solver.NewSGD(0), train.EMA(normedModel(device.CPU(), 2), 9)).Step()
	optest.WantError(t, err, "decay", "9")
}

func TestNumbersAndTheAverageResumeToTheSameBits(t *testing.T) {
	for _, d := range optest.Devices() {
		run := func(path string, stopAt int) []float64 {
			model, average := normedModel(d, 1), normedModel(d, 2)
			annealed, byHand := nn.NewNumber("weight", 0), nn.NewNumber("weight", 1)
			cost := func(y, target *nn.Node) (*nn.Node, error) {
				weight := nn.Must(op.Mul(nn.Must(annealed.Like(y)), nn.Must(byHand.Like(y))))
				return op.Mul(nn.Must(loss.MSE()(y, target)), weight)
			}
			trainer := train.New(model, cost, solver.NewSGD(0.1), train.EMA(average, 0.9), train.Anneal(annealed, train.Ramp(1, 2, 20)))
			optest.Must(trainer.Fit(t.Context(), twentySamples(), train.Epochs(3), train.Checkpoint(path, 0),
				train.AfterEpoch(func(train.Epoch) error { byHand.Set(byHand.Value() / 2); return nil }),
				train.AfterStep(func(step int, _ float64) error {
					if step == stopAt {
						return train.ErrStop
					}
					return nil
				})))
			return append(floatWeights(model, average), annealed.Value(), byHand.Value())
		}
		want := run(filepath.Join(t.TempDir(), "whole"), 0)
		if numbers := want[len(want)-2:]; !slices.Equal(numbers, []float64{1.7, 0.125}) {
			t.Fatalf("%v: the numbers end as %v", d, numbers)
		}
		path := filepath.Join(t.TempDir(), "stopped")
		for _, step := range []int{3, 7, 10} {
			run(path, step)
		}
		for range 2 { // the second has nothing left to do
			if got := run(path, 0); !slices.Equal(got, want) {
				t.Fatalf("%v: the resumed run ends on %v, want %v", d, got, want)
			}
		}
		_, err := train.New(normedModel(d, 1), loss.MSE(), solver.NewSGD(0.1)).Fit(t.Context(), twentySamples(), train.Checkpoint(path, 0))
		optest.WantError(t, err, "train.EMA")
	}
}

func TestAnAnnealedTermAccumulatesAsAConstantOne(t *testing.T) {
	weight := nn.NewNumber("weight", 0)
	run := func(scale func(*nn.Node) (*nn.Node, error)) []float64 {
		model := normedModel(device.CPU(), 1)
		trainer := train.New(model, func(y, target *nn.Node) (*nn.Node, error) {
			term, err := scale(nn.Must(op.Sum(nn.Must(op.Abs(y)))))
			sum, also := op.Add(nn.Must(loss.MSE()(y, target)), term)
			return sum, errors.Join(err, also)
		}, solver.NewSGD(0.1), train.Accumulate(2), train.Anneal(weight, train.Constant(0.25)))
		optest.Must(trainer.Fit(t.Context(), twentySamples()))
		return floatWeights(model)
	}
	got := run(func(x *nn.Node) (*nn.Node, error) { return op.Mul(x, nn.Must(weight.Like(x))) })
	want := run(func(x *nn.Node) (*nn.Node, error) { return op.Scale(x, 0.25) })
	optest.Close(t, "the weights", optest.Of(got, len(got)), optest.Of(want, len(want)), 1e-6)
}
