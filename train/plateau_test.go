package train_test

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestAPlateauAndItsMetricsResume(t *testing.T) {
	for _, schedule := range []train.Option{nil, train.Rates(train.WarmUp(2, train.Constant(0.5)))} {
		fit := func(options ...train.FitOption) (rate float64, weights []float64, history train.History) {
			model, sgd := classifier(), solver.NewSGD(0.5)
			trainer := train.New(model, loss.CrossEntropy(), sgd, schedule, train.LogLosses("ce"),
				train.Metrics(train.ROCAUC(), train.F1()))
			history = optest.Must(trainer.Fit(t.Context(), loaderOf(24, data.BatchSize(12), data.Shuffle(1)), append(options,
				train.Epochs(8), train.ReduceOnPlateau(0.5, 1, train.Cooldown(1)),
				train.JudgeBy(func(train.Epoch) float64 { return 1 }))...))
			for i := range history {
				history[i].Time = 0
			}
			return sgd.Rate(), weightsOf(model), history
		}
		rate, want, wantHistory := fit()
		if rate != 0.125 { // halved after epochs 3 and 6
			t.Fatalf("the rate is %v, want 0.125", rate)
		}
		for _, stopAt := range []int{3, 5, 6, 7, 9, 12} {
			checkpoint := train.Checkpoint(filepath.Join(t.TempDir(), "checkpoint"), 0)
			fit(checkpoint, train.AfterStep(func(step int, _ float64) error {
				if step == stopAt {
					return train.ErrStop
				}
				return nil
			}))
			if _, got, history := fit(checkpoint); !slices.Equal(got, want) || !reflect.DeepEqual(history, wantHistory) {
				t.Fatalf("after step %d: history\n%v\nwant\n%v", stopAt, history, wantHistory)
			}
		}
	}
}

func TestBadPlateausAndCycles(t *testing.T) {
	fit := func(s gorgonia.Solver, schedule train.Option, option train.FitOption) error {
		_, err := train.New(classifier(nn.Seed(1)), loss.CrossEntropy(), s, schedule).Fit(t.Context(), loaderOf(4), option)
		return err
	}
	sgd := solver.NewSGD(0.1)
	optest.WantError(t, fit(sgd, nil, train.ReduceOnPlateau(1, 2)), "factor", "is 1")
	optest.WantError(t, fit(sgd, nil, train.ReduceOnPlateau(0.5, -2)), "patience -2")
	optest.WantError(t, fit(gorgonia.NewVanillaSolver(), nil, train.ReduceOnPlateau(0.5, 2)), "train.Rates")
	optest.NoError(t, fit(gorgonia.NewVanillaSolver(), train.Rates(train.Constant(0.1)), train.ReduceOnPlateau(0.5, 2)))
	optest.WantError(t, fit(sgd, train.Rates(train.OneCycle(1, 0)), nil), "length of 0")
	optest.WantError(t, fit(sgd, train.Rates(train.OneCycle(1, 9, train.Rising(1))), nil), "share of 1")
}
