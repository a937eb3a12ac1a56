package train_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"gorgonia.org/gorgonia"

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
