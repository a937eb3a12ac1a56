package dist

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func isLast(g *Group) bool { return g.Rank() == g.Size()-1 }

func simple(t *testing.T, g *Group, options ...train.Option) (*nn.Model, *train.Trainer) {
	model := modelOn(t, g, mlp())
	return model, train.New(model, loss.CrossEntropy(), sgd(), append(options, Across(g))...)
}

// atStep calls f on the last rank alone.
func atStep(g *Group, at int, f func() error) train.FitOption {
	return train.AfterStep(func(step int, _ float64) error {
		if step == at && isLast(g) {
			return f()
		}
		return nil
	})
}

// fitAll has all that a checkpoint must hold for each rank: dropout, carried state and running statistics.
func fitAll(ctx context.Context, t *testing.T, g *Group, options ...train.FitOption) (results []float64, _ error) {
	gru := rnn.NewStateful(rnn.NewGRU(5, 4, rnn.BatchFirst()))
	model := modelOn(t, g, nn.Chain(gru, layers.Dropout(0.2), layers.NewBatchNorm(3), layers.NewDense(4, 5)))
	trainer := train.New(model, loss.CrossEntropy(), adam(), train.Accumulate(2), train.Metrics(train.Accuracy()), Across(g))
	loader := optest.Must(data.Streams(optest.RandomOneHot(1, 5, 76), 5, 3, data.BatchFirst))
	history, err := trainer.Fit(ctx, loader, append([]train.FitOption{train.Epochs(3)}, options...)...)
	return append(weightsOf(model), figuresOf(history)...), err
}

// Each rank has a folder of its own, as on machines that share no files.
func TestResumingGivesTheSameBits(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		want := optest.Must(fitAll(t.Context(), t, g))
		for _, at := range []int{2, 5, 8} {
			path := filepath.Join(t.TempDir(), "checkpoint")
			ctx, cancel := context.WithCancel(t.Context())
			_, err := fitAll(ctx, t, g, train.Checkpoint(path, 0), atStep(g, at, func() error { cancel(); return nil }))
			if cancel(); !errors.Is(err, context.Canceled) {
				t.Fatalf("cancelling one rank at step %d gave %v", at, err)
			}
			if _, err := os.Stat(path); (err == nil) != (g.Rank() == 0) {
				t.Fatalf("looking for a checkpoint gave %v", err)
			}
			if got := optest.Must(fitAll(t.Context(), t, g, train.Checkpoint(path, 0))); !slices.Equal(got, want) {
				t.Fatalf("resuming after step %d gave %v, want %v", at, got, want)
			}
			if g.Rank() == 0 {
				_, err = fitAll(t.Context(), t, nil, train.Checkpoint(path, 0))
				optest.WantError(t, err, "carried on", "cannot go on with 1")
			}
		}
	})
}

func TestResumingOnAnotherNumberOfRanks(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		fit := func(g *Group, options ...train.FitOption) []float64 {
			model, trainer := simple(t, g)
			optest.Must(trainer.Fit(t.Context(), loaderOf(points(21), 8), append(options, train.Epochs(3))...))
			return weightsOf(model)
		}
		checkpoint, stop := train.Checkpoint(filepath.Join(t.TempDir(), "checkpoint"), 0), func() error { return train.ErrStop }
		want := fit(nil)
		fit(nil, checkpoint, atStep(nil, 2, stop))
		fit(g, checkpoint, atStep(g, 7, stop))
		if g.Rank() == 0 {
			wantNear(t, "weights", fit(nil, checkpoint), want)
		}
	})
}

func TestOneRankStopsThemAll(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		broken := errors.New("out of patience")
		afterEpoch := train.AfterEpoch(func(train.Epoch) error {
			if g.Rank() == 0 {
				return train.ErrStop
			}
			return broken
		})
		judge := train.JudgeBy(func(e train.Epoch) float64 { return float64(e.Number * (g.Rank()%2*2 - 1)) }) // only rank 1 sees no progress
		for _, c := range []struct {
			options []train.FitOption
			steps   int
			want    error
		}{
			{[]train.FitOption{atStep(g, 4, func() error { return train.ErrStop })}, 4, nil},
			{[]train.FitOption{atStep(g, 2, func() error { return broken })}, 2, broken},
			{[]train.FitOption{afterEpoch}, 3, broken},
			{[]train.FitOption{judge, train.StopEarly(2)}, 9, nil},
		} {
			_, trainer := simple(t, g)
			_, err := trainer.Fit(t.Context(), loaderOf(points(21), 8), append(c.options, train.Epochs(5))...)
			if !errors.Is(err, c.want) || trainer.Steps() != c.steps {
				t.Fatalf("got %v after %d steps, want %v after %d", err, trainer.Steps(), c.want, c.steps)
			}
		}
	})
}

func TestOnlyTheFirstRankPrintsAndKeepsTheBest(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		var printed strings.Builder
		var best []float64
		path := filepath.Join(t.TempDir(), strings.Repeat("missing", min(1, g.Rank())), "best")
		model, trainer := simple(t, g)
		optest.Must(trainer.Fit(t.Context(), loaderOf(points(21), 8), train.Epochs(3), train.Progress(&printed), train.KeepBest(path),
			train.JudgeBy(func(e train.Epoch) float64 { return math.Abs(float64(e.Number - 2)) }),
			train.AfterEpoch(func(e train.Epoch) error {
				if e.Number == 2 {
					best = weightsOf(model)
				}
				return nil
			})))
		if lines := strings.Count(printed.String(), "\n"); lines != 3-3*min(1, g.Rank()) || !slices.Equal(weightsOf(model), best) {
			t.Fatalf("%d lines were printed, or the best weights are not back", lines)
		}
	})
}

// faulty fails to gather one sample.
type faulty struct{ data.Dataset }

func (f faulty) Batch(samples []int) ([]data.Value, error) {
	if slices.Contains(samples, 5) {
		return nil, errors.New("sample 5 is unreadable")
	}
	return f.Dataset.Batch(samples)
}

func TestAFailureOnOneRankIsAnErrorOnAllAndChangesNothing(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		x, y := optest.Random(uint64(g.Rank()), 2, 3), optest.Of([]int{0, 3}, 2)
		huge := optest.Of([]float64{1e200, 0, 0, 1e200, 0, 0}, 2, 3)
		for _, steps := range []int{1, 2} {
			run := func(failing bool) []float64 {
				model := modelOn(t, g, nn.Chain(layers.NewDense(3, 4), layers.Dropout(0.1)))
				trainer := train.New(model, loss.CrossEntropy(), sgd(), train.Accumulate(steps), Across(g))
				refused := func(want string, cause error, bad ...nn.Value) {
					if !isLast(g) {
						bad = []nn.Value{x, y}
					}
					_, err := trainer.Step(bad...)
					if optest.WantError(t, err, want); cause != nil && !errors.Is(err, cause) {
						t.Fatalf("%v is not %v", err, cause)
					}
				}
				for range 4 {
					if failing {
						refused("index 4", nil, x, optest.Of([]int{0, 4}, 2))
						refused("[2 5]", nil, optest.Random(1, 2, 5), y)
						refused("the loss is NaN", nn.ErrNotFinite, optest.Of(slices.Repeat([]float64{math.NaN()}, 6), 2, 3), y)
						refused("gradient of 0.weight", nn.ErrNotFinite, huge, y)
					}
					optest.Must(trainer.Step(x, y))
				}
				return weightsOf(model)
			}
			if !slices.Equal(run(true), run(false)) {
				t.Fatal("refused steps changed the result")
			}
		}
		_, trainer := simple(t, g)
		loader := optest.Must(data.FromDataset(faulty{points(6)}))
		_, err := trainer.Fit(t.Context(), loader)
		optest.WantError(t, err, "rank ", "sample 5 is unreadable")
		_, err = trainer.Evaluate(t.Context(), loader)
		optest.WantError(t, err, "rank ", "sample 5 is unreadable")
	})
}

func TestRanksThatDifferAreRefusedAtTheStart(t *testing.T) {
	type setting struct {
		hidden, size, epochs int
		activation           nn.Layer
		rate                 float64
		seed                 int64
		frozen               bool
	}
	onRanks(t, func(t *testing.T, g *Group) {
		for _, c := range []struct {
			change func(*setting)
			want   string
		}{
			{func(s *setting) { s.hidden = 9 }, "has 0.weight [9 3] of float64, but rank 0 has 0.weight [8 3]"},
			{func(s *setting) { s.activation = layers.ReLU() }, "the layer ReLU, but rank 0 has the layer Tanh"},
			{func(s *setting) { s.frozen = true }, "untrained"},
			{func(s *setting) { s.rate = 0.2 }, "at rate 0.2"},
			{func(s *setting) { s.epochs = 2 }, "2 epochs"},
			{func(s *setting) { s.size = 4 }, "with 4 each"},
			{func(s *setting) { s.seed = 2 }, "differ in their loaders"},
		} {
			s := setting{hidden: 8, size: 5, epochs: 1, activation: layers.Tanh(), rate: 0.1}
			if isLast(g) {
				c.change(&s)
			}
			model := modelOn(t, g, nn.Chain(layers.NewDense(3, s.hidden), s.activation, layers.NewDense(s.hidden, 4)))
			model.Params()[0].Param.Frozen = s.frozen
			trainer := train.New(model, loss.CrossEntropy(), solver.NewSGD(s.rate), Across(g))
			_, err := trainer.Fit(t.Context(), optest.Must(data.FromDataset(points(20), data.BatchSize(s.size), data.Shuffle(s.seed))), train.Epochs(s.epochs))
			if optest.WantError(t, err, c.want); trainer.Steps() != 0 {
				t.Fatalf("%d steps came before %v", trainer.Steps(), err)
			}
		}
	})
}

func TestARankThatLeavesIsAnErrorAndNoHang(t *testing.T) {
	inProcess(t, 3, func(t *testing.T, g *Group, _ *wire) {
		_, trainer := simple(t, g)
		batch := optest.Must(points(2).Batch([]int{0, 1}))
		if optest.Must(trainer.Step(batch...)); isLast(g) {
			optest.WantError(t, g.Close(), "rank 2 is closing the group")
		}
		for range 2 {
			_, err := trainer.Step(batch...)
			optest.WantError(t, err, map[bool]string{true: "the group is closed", false: "rank 2 is closing the group, but rank 0 is in a training step"}[isLast(g)])
		}
	})
}

// The others are by then waiting for its gradients, and can hear of it only from the launcher.
func TestAFailureInTheBackwardPassBreaksTheGroup(t *testing.T) {
	inProcess(t, 2, func(t *testing.T, g *Group, _ *wire) {
		fragile := op.Custom{Dtype: tensor.Float64, Forward: func(*tensor.Dense, []*tensor.Dense) error { return nil },
			Backward: func(_, _ []*tensor.Dense, _, _ *tensor.Dense) error {
				return map[int]error{1: errors.New("out of memory")}[g.Rank()]
			}}
		model := optest.Must(nn.NewModel(mlp(), nn.Float64()))
		trainer := train.New(model, func(y, target *nn.Node) (*nn.Node, error) {
			return loss.CrossEntropy()(nn.Must(fragile.Apply(y)), target)
		}, sgd(), Across(g))
		want := [][]string{{"ended the job"}, {"rank 1", "out of memory"}}[g.Rank()]
		_, err := trainer.Step(optest.Must(points(2).Batch([]int{0, 1}))...)
		optest.WantError(t, err, want...)
		optest.WantError(t, g.Close(), want...)
	})
}
