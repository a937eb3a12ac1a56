package train_test

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// fitText is a fit with everything that a checkpoint must hold: dropout, carried state,
// a shuffled loader, solver state, a schedule, accumulation and metrics. It has 5 steps an epoch.
func fitText(ctx context.Context, on *device.Device, seed int64, options ...train.FitOption) ([]float64, train.History, error) {
	net := nn.Chain(rnn.NewStateful(rnn.NewGRU(5, 4)), layers.Dropout(0.2), layers.NewDense(4, 5))
	model := optest.Must(nn.NewModel(net, nn.Seed(seed), nn.On(on)))
	windows := optest.Must(data.Windows(optest.RandomOneHot(1, 5, 31), 3, 3, data.StepsFirst))
	loader := optest.Must(data.FromDataset(windows, data.BatchSize(2), data.Shuffle(1)))
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0), train.Rates(train.Cosine(0.1, 0, 9)), train.Accumulate(2), train.Metrics(train.Accuracy()))
	history, err := trainer.Fit(ctx, loader, append([]train.FitOption{train.Epochs(3), train.Validate(optest.Must(data.FromDataset(windows)))}, options...)...)
	for i := range history {
		history[i].Time = 0
	}
	return weightsOf(model), history, err
}

func TestResumingGivesTheSameBits(t *testing.T) {
	for _, d := range optest.Devices() {
		want, wantHistory, err := fitText(t.Context(), d, 1)
		optest.NoError(t, err)
		for _, stopAt := range []int{1, 2, 4, 5, 6, 9, 15} {
			checkpoint := train.Checkpoint(filepath.Join(t.TempDir(), "checkpoint"), 0)
			ctx, cancel := context.WithCancel(t.Context())
			_, _, err := fitText(ctx, d, 1, checkpoint, train.AfterStep(func(step int, _ float64) error {
				if step == stopAt {
					cancel()
				}
				return nil
			}))
			if cancel(); !errors.Is(err, context.Canceled) {
				t.Fatalf("cancelling at step %d gave %v", stopAt, err)
			}
			for range 2 { // the second finds the work done
				got, history, err := fitText(t.Context(), d, 2, checkpoint)
				if err != nil || !slices.Equal(got, want) || !reflect.DeepEqual(history, wantHistory) {
					t.Fatalf("%v: after step %d: error %v, history\n%v\nwant\n%v", d, stopAt, err, history, wantHistory)
				}
			}
		}
	}
}

const victimPath = "NN_TEST_CHECKPOINT"

// The victim saves after every update and does little else, so most kills land in a save.
func TestKilledRunResumes(t *testing.T) {
	fit := func(options ...train.FitOption) []float64 {
		weights, _, err := fitText(t.Context(), device.CPU(), 1, append(options, train.Epochs(60))...)
		optest.NoError(t, err)
		return weights
	}
	if path := os.Getenv(victimPath); path != "" {
		fit(train.Checkpoint(path, 1), train.AfterStep(func(int, float64) error { _, err := os.Stdout.WriteString("."); return err }))
		return
	}
	path := filepath.Join(t.TempDir(), "checkpoint")
	for round := range 6 {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledRunResumes$")
		victim.Env = append(os.Environ(), victimPath+"="+path)
		progress := optest.Must(victim.StdoutPipe())
		optest.NoError(t, victim.Start())
		for range 3 + round {
			optest.Must(progress.Read(make([]byte, 1)))
		}
		time.Sleep(time.Duration(round) * 150 * time.Microsecond)
		_ = victim.Process.Kill()
		_ = victim.Wait()
	}
	if !slices.Equal(fit(train.Checkpoint(path, 0)), fit()) {
		t.Fatal("the killed run ended with other weights")
	}
}

func TestCheckpointRefusals(t *testing.T) {
	folder := t.TempDir()
	path, weightsOnly := filepath.Join(folder, "checkpoint"), filepath.Join(folder, "weights")
	fit := func(model *nn.Model, s gorgonia.Solver, samples int, path string) error {
		_, err := train.New(model, loss.CrossEntropy(), s).Fit(t.Context(), loaderOf(samples), train.Checkpoint(path, 0))
		return err
	}
	trained := classifier()
	optest.NoError(t, fit(trained, solver.NewSGD(0.1, solver.Momentum(0.9)), 64, path))
	optest.NoError(t, trained.Save(weightsOnly))

	model := classifier(nn.Seed(2))
	before := weightsOf(model)
	optest.WantError(t, fit(model, gorgonia.NewAdamSolver(), 64, path), "AdamSolver", "hides its state")
	optest.WantError(t, fit(model, solver.NewAdam(0.1), 64, path), "SGD", "Adam")
	optest.WantError(t, fit(model, solver.NewSGD(0.1, solver.Momentum(0.9)), 100, path), "of 2", "4 batches")
	optest.WantError(t, fit(model, solver.NewSGD(0.1), 64, weightsOnly), "only weights")
	optest.WantError(t, fit(model, solver.NewSGD(0.1), 64, filepath.Join(folder, "missing", "checkpoint")), "save checkpoint", "missing")
	if !slices.Equal(weightsOf(model), before) {
		t.Fatal("a refused checkpoint changed the model")
	}
	if optest.NoError(t, model.Load(path)); !slices.Equal(weightsOf(model), weightsOf(trained)) {
		t.Fatal("Load did not read the checkpoint's weights")
	}
}

func TestResumingWhileOthersReadTheLoaders(t *testing.T) {
	fit := func(options ...train.FitOption) []float64 {
		model, loader := classifier(), loaderOf(64, data.Shuffle(1), data.BatchSize(8))
		trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.01))
		history := optest.Must(trainer.Fit(t.Context(), loader, append(options,
			train.Validate(loaderOf(50, data.Shuffle(2), data.DropLast())),
			train.AfterEpoch(func(train.Epoch) error { _, err := trainer.Evaluate(t.Context(), loader); return err }))...))
		return append(weightsOf(model), history[len(history)-1].Validation.Loss)
	}
	checkpoint := train.Checkpoint(filepath.Join(t.TempDir(), "checkpoint"), 0)
	if fit(checkpoint); !slices.Equal(fit(checkpoint, train.Epochs(3)), fit(train.Epochs(3))) {
		t.Fatal("the resumed run ended with other weights or another validation loss")
	}
}

func TestRuinedWeightsDoNotReplaceTheCheckpoint(t *testing.T) {
	// The loss is finite, but the slope of the root at 0 is not.
	root := layers.Func("Root", func(x *nn.Node) (*nn.Node, error) { return op.Sqrt(nn.Must(op.Scale(x, 0))) })
	model, path := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(2, 4), root))), filepath.Join(t.TempDir(), "checkpoint")
	before := weightsOf(model)
	_, err := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.1)).Fit(t.Context(), loaderOf(64), train.Checkpoint(path, 1))
	optest.WantError(t, err, "0.weight", "not finite")
	if optest.NoError(t, model.Load(path)); !slices.Equal(weightsOf(model), before) {
		t.Fatal("the checkpoint does not hold the last finite weights")
	}
}

func TestACheckpointResumesOnlyOnItsOwnData(t *testing.T) {
	path := filepath.Join(t.TempDir(), "checkpoint")
	fit := func(loader *data.Loader, options ...train.FitOption) error {
		trainer := train.New(classifier(), loss.CrossEntropy(), solver.NewSGD(0.1))
		_, err := trainer.Fit(t.Context(), loader, append(options, train.Checkpoint(path, 0))...)
		return err
	}
	optest.NoError(t, fit(loaderOf(100), train.Validate(loaderOf(10))))
	x, y := quadrants(100, tensor.Float32)
	all := optest.Must(data.Arrays(x, y))
	reversed := make([]int, 100)
	for i := range reversed {
		reversed[i] = 99 - i
	}
	optest.WantError(t, fit(loaderOf(120)), "100 samples", "120 samples", "a checkpoint of its own")
	optest.WantError(t, fit(loaderOf(100, data.BatchSize(30))), "batches of 32", "batches of 30")
	optest.WantError(t, fit(loaderOf(100, data.Shuffle(5))), "seed 5")
	optest.WantError(t, fit(optest.Must(data.FromDataset(optest.Must(data.Subset(all, reversed))))), "checksum")
	optest.WantError(t, fit(loaderOf(100), train.StopEarly(2), train.Validate(loaderOf(20))), "10 samples", "20 samples")
	optest.WantError(t, fit(loaderOf(100), train.StopEarly(2)), "10 samples", "no data")
	optest.NoError(t, fit(loaderOf(100), train.StopEarly(2), train.Validate(loaderOf(10, data.BatchSize(3)))))
	optest.NoError(t, fit(optest.Must(data.FromDataset(all)), train.Epochs(2)))
	x.Float32s()[77]++
	optest.WantError(t, fit(optest.Must(data.FromDataset(all))), "checksum")
}

func TestAFitWithNoBestEpochIsAnError(t *testing.T) {
	x, y := quadrants(10, tensor.Float32)
	x.Float32s()[3] = float32(math.NaN())
	spoilt, best := train.Validate(optest.Must(data.NewLoader(x, y))), train.KeepBest(filepath.Join(t.TempDir(), "best"))
	fit := func(options ...train.FitOption) (train.History, error) {
		return train.New(classifier(), loss.CrossEntropy(), solver.NewSGD(0.1)).Fit(t.Context(), loaderOf(40), append(options, train.Epochs(3))...)
	}
	never := train.JudgeBy(func(train.Epoch) float64 { return math.NaN() })
	stop := train.AfterEpoch(func(train.Epoch) error { return train.ErrStop })
	for _, options := range [][]train.FitOption{{spoilt, best}, {spoilt, train.StopEarly(2)}, {never, best}, {never, best, stop}} {
		history, err := fit(options...)
		if optest.WantError(t, err, "no epoch", "NaN"); !errors.Is(err, nn.ErrNotFinite) || len(history) == 0 {
			t.Fatalf("got %v after %d epochs, want nn.ErrNotFinite with the history", err, len(history))
		}
	}
	late := train.JudgeBy(func(e train.Epoch) float64 { return math.Sqrt(float64(e.Number - 2)) })
	if history := optest.Must(fit(late, best)); len(history) != 3 {
		t.Fatalf("a score that is NaN only at first ended the fit after %d epochs", len(history))
	}
}

func TestRunningStatisticsStayFinite(t *testing.T) {
	for _, d := range optest.Devices() {
		norm := layers.NewBatchNorm(1)
		model, adam := optest.Must(nn.NewModel(norm, nn.On(d))), solver.NewAdam(0.1)
		trainer, target, before := train.New(model, loss.MSE(), adam), optest.Of([]float32{0, 1}, 2, 1), weightsOf(model)
		_, err := trainer.Step(optest.Of([]float32{-1e25, 1e25}, 2, 1), target)
		if !errors.Is(err, nn.ErrNotFinite) || !slices.Equal(weightsOf(model), before) {
			t.Fatalf("%v: got error %v and parameters %v, want nn.ErrNotFinite and %v", d, err, weightsOf(model), before)
		}
		optest.Must(trainer.Step(optest.Of([]float32{-1e15, 1e15}, 2, 1), target)) // only the variance's square overflows

		optest.NoError(t, norm.RunningVar.Set(vector(math.Inf(1))))
		objective := optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }))
		optest.WantError(t, objective.SaveCheckpoint(filepath.Join(t.TempDir(), "checkpoint"), adam, nil), "running_var", "not finite")
	}
}

func TestKeepBestAddedAfterTheBestEpoch(t *testing.T) {
	folder, loader := t.TempDir(), optest.Must(data.NewLoader(optest.Random(1, 4, 2), optest.Random(2, 4, 1)))
	trainer := train.New(optest.Must(nn.NewModel(layers.NewDense(2, 1), nn.Float64())), loss.MSE(), solver.NewSGD(0.1))
	checkpoint := train.Checkpoint(filepath.Join(folder, "run"), 0)
	optest.Must(trainer.Fit(t.Context(), loader, checkpoint))
	_, err := trainer.Fit(t.Context(), loader, checkpoint, train.KeepBest(filepath.Join(folder, "best")))
	optest.WantError(t, err, "the best epoch is 1", "added after it")
}
