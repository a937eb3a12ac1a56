//go:build gpu

package cuda_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/cuda"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// saved returns the weights and statistics of a model, and the state of its solver.
func saved(t *testing.T, model *nn.Model, s gorgonia.Solver) []byte {
	path, state := filepath.Join(t.TempDir(), "weights"), learn.SolverOf(s).Export()
	optest.NoError(t, model.Save(path))
	all := fmt.Append(optest.Must(os.ReadFile(path)), state.Steps, state.Rate)
	for _, name := range slices.Sorted(maps.Keys(state.Arrays)) {
		all = append(all, state.Arrays[name].Buffer.Bytes()...)
	}
	return all
}

func TestTheDeviceSkipsAnUpdateThatIsNotFinite(t *testing.T) {
	gpu := open(t)
	var last gorgonia.Solver
	// The root has an infinite slope at 0, and the norm's variance overflows before its output does.
	w := newTwins(gpu, func() nn.Layer {
		return nn.Chain(layers.NewDense(2, 2, layers.NoBias()), layers.Func("abs", op.Abs), layers.Func("root", op.Sqrt),
			layers.Func("square", op.Square), layers.NewBatchNorm(2), layers.NewDense(2, 3))
	}, func() gorgonia.Solver { last = adam(); return last })
	good, target := optest.Of([]float32{1, 2, -3, 1}, 2, 2), optest.Of([]int{2, 0}, 2)
	w.step(t, good, target)
	for range 3 { // the failures meet a recording and replays
		for name, batch := range map[string][]nn.Value{
			"loss":      {optest.Of([]float32{1, 2, float32(math.NaN()), 1}, 2, 2), target},
			"gradient":  {optest.Of([]float32{1, 2, 0, 0}, 2, 2), target},
			"statistic": {optest.Of([]float32{1, 2, 1e25, 1}, 2, 2), target},
			"index":     {good, optest.Of([]int{1, 3}, 2)},
		} {
			before := saved(t, w.models[1], last)
			_, want := w.trainers[0].Step(batch...)
			_, err := w.trainers[1].Step(batch...)
			if want == nil || err == nil || name != "index" && err.Error() != want.Error() {
				t.Fatalf("a bad %s gives error %v, and on the CPU %v", name, err, want)
			}
			if !bytes.Equal(saved(t, w.models[1], last), before) {
				t.Fatalf("a bad %s has changed the trainer", name)
			}
			w.step(t, good, target)
		}
	}
	w.agree(t, 1e-3)
}

func TestClippingFollowsTheCPU(t *testing.T) {
	gpu := open(t)
	for _, limit := range []float64{1e-7, 0.05, 0.7, 100} { // always, at some steps, and never
		var w twins
		for i, d := range []*device.Device{device.CPU(), gpu} {
			w.models[i] = optest.Must(nn.NewModel(classifier(), nn.Seed(1), nn.On(d)))
			w.trainers[i] = train.New(w.models[i], loss.CrossEntropy(), solver.NewSGD(0.5), train.Clip(limit))
		}
		for step := range uint64(12) {
			w.step(t, optest.Random32(step, 8, 6), optest.RandomOneHot(step, 3, 8))
		}
		w.agree(t, 1e-4)
	}
}

// The second run stops half way and resumes, on a device that the stand-in driver runs backwards.
func TestASeededRunRepeatsExactly(t *testing.T) {
	fit := func(ordinal, epochs int, checkpoint string) []byte {
		gpu := optest.Must(cuda.Open(ordinal))
		defer func() { optest.NoError(t, gpu.Close()) }()
		net := nn.Chain(conv.New2D(1, 4, 3), layers.NewBatchNorm(4), conv.MaxPool2D(3, conv.Stride(1)), layers.Dropout(0.1),
			conv.AvgPool2D(3, conv.Stride(1)), layers.Flatten(), layers.NewDense(4*4*4, 3))
		model, s := optest.Must(nn.NewModel(net, nn.Seed(1), nn.On(gpu))), adam()
		loader := optest.Must(data.NewLoader(optest.Random32(1, 16, 1, 10, 10), labels(16, 3), data.BatchSize(4), data.Shuffle(1)))
		optest.Must(train.New(model, loss.CrossEntropy(), s).Fit(t.Context(), loader, train.Epochs(epochs), train.Checkpoint(checkpoint, 4)))
		return saved(t, model, s)
	}
	last, path := min(1, cuda.Count()-1), filepath.Join(t.TempDir(), "half")
	if fit(last, 1, path); !bytes.Equal(fit(last, 2, path), fit(0, 2, path+"-whole")) {
		t.Fatal("the two runs differ")
	}
}

// A step that fails has queued its commit and its solver all the same, so the host did not wait to decide.
func TestTheSolverIsQueuedBeforeTheHostChecks(t *testing.T) {
	gpu := open(t)
	w := newTwins(gpu, func() nn.Layer { return nn.Chain(layers.NewDense(1, 3), layers.NewBatchNorm(3)) }, adam)
	for step := range uint64(3) {
		w.step(t, optest.Random32(step, 2, 1), labels(2, 3))
	}
	c := during(gpu, func() {
		_, err := w.trainers[1].Step(optest.Of([]float32{1, float32(math.NaN())}, 2, 1), labels(2, 3))
		optest.WantError(t, err, "not finite")
	})
	if c.Launches < 3 {
		t.Fatalf("it took %d launches, want the graph, the commit and the solver", c.Launches)
	}
}
