//go:build gpu

package cuda_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/cuda"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func open(t *testing.T) *device.Device {
	gpu := optest.Must(cuda.Open(0))
	t.Cleanup(func() { optest.NoError(t, gpu.Close()) })
	return gpu
}

// during returns what a device does in f, and by how much its memory grows.
func during(d *device.Device, f func()) device.Counts {
	a := d.Counts()
	f()
	b := d.Counts()
	return device.Counts{
		Launches: b.Launches - a.Launches, Uploads: b.Uploads - a.Uploads, Downloads: b.Downloads - a.Downloads,
		DownloadedBytes: b.DownloadedBytes - a.DownloadedBytes, BytesReserved: b.BytesReserved - a.BytesReserved,
	}
}

// twins is the same model on the CPU and on a GPU, each with its trainer.
type twins struct {
	models   [2]*nn.Model
	trainers [2]*train.Trainer
}

func newTwins(gpu *device.Device, build func() nn.Layer, newSolver func() gorgonia.Solver) (w twins) {
	for i, d := range []*device.Device{device.CPU(), gpu} {
		w.models[i] = optest.Must(nn.NewModel(build(), nn.Seed(1), nn.On(d)))
		w.trainers[i] = train.New(w.models[i], loss.CrossEntropy(), newSolver())
	}
	return w
}

func (w twins) step(t *testing.T, batch ...nn.Value) {
	t.Helper()
	want, got := optest.Must(w.trainers[0].Step(batch...)), optest.Must(w.trainers[1].Step(batch...))
	if !(math.Abs(got-want) < 1e-4) {
		t.Fatalf("step %d: the loss is %v, want %v", w.trainers[0].Steps(), got, want)
	}
}

func (w twins) agree(t *testing.T, tolerance float64) {
	t.Helper()
	for i, want := range w.models[0].Params() {
		optest.Close(t, want.Name, optest.Must(w.models[1].Params()[i].Param.Value()), optest.Must(want.Param.Value()), tolerance)
	}
}

func classifier() nn.Layer {
	return nn.Chain(layers.NewDense(6, 20), layers.Tanh(), layers.Dropout(0.2), layers.NewDense(20, 3))
}

func labels(n, classes int) *onehot.Array {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i * i % classes
	}
	return optest.Must(onehot.FromIndices(indices, classes))
}

func adam() gorgonia.Solver { return solver.NewAdam(0.01) }

// Replays must see each step's batch, dropout mask, rate and step count, through changes of shape and a Trim.
func TestReplayedTrainingFollowsTheCPU(t *testing.T) {
	for name, newSolver := range map[string]func() gorgonia.Solver{
		"ours": adam, "stock": func() gorgonia.Solver { return gorgonia.NewAdamSolver(gorgonia.WithLearnRate(0.01)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newTwins(open(t), classifier, newSolver)
			for step := range uint64(60) {
				size := 8
				if step%4 == 3 {
					size = int(step)/2 + 1
				}
				if step == 30 {
					w.models[1].Trim()
				}
				w.step(t, optest.Random32(step, size, 6), optest.RandomOneHot(step, 3, size))
			}
			w.agree(t, 1e-3)
		})
	}
}

func TestAStepCopiesBackOnlyItsLoss(t *testing.T) {
	gpu := open(t)
	model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(6, 20), layers.ReLU(), layers.NewDense(20, 3)), nn.On(gpu)))
	trainer := train.New(model, loss.CrossEntropy(), adam())
	var batches [][]nn.Value
	for i := range uint64(5) {
		batches = append(batches, []nn.Value{
			optest.Must(gpu.Upload(optest.Random32(i, 8, 6))), optest.Must(labels(8, 3).To(gpu)),
		})
	}
	epoch := func() {
		for _, batch := range batches {
			optest.Must(trainer.Step(batch...))
		}
	}
	epoch()
	const steps = 40
	got := during(gpu, func() {
		for range steps / len(batches) {
			epoch()
		}
	})
	// A step is a copy of each input, the graph and the solver. The loss comes with
	// the sum of squares of each of the four gradients.
	if want := (device.Counts{Launches: 4 * steps, Downloads: steps, DownloadedBytes: 20 * steps}); got != want {
		t.Fatalf("%d steps count %+v, want %+v", steps, got, want)
	}
}

// The statistics take more than one launch to commit, and one layer updates its own twice.
func TestStatisticsAreCommittedTogether(t *testing.T) {
	gpu := open(t)
	w := newTwins(gpu, func() nn.Layer {
		twice := layers.NewBatchNorm(3)
		parts := []nn.Layer{twice, layers.Tanh(), twice}
		for range 43 {
			parts = append(parts, layers.NewBatchNorm(3))
		}
		return nn.Chain(parts...)
	}, func() gorgonia.Solver { return solver.NewSGD(0.001) })
	for step := range uint64(3) {
		c := during(gpu, func() { w.step(t, optest.Random32(step, 8, 3), labels(8, 3)) })
		if step == 2 && c.Launches != 5 { // the graph, two for 132 statistics, and two for 88 parameters
			t.Fatalf("a step takes %d launches, want 5", c.Launches)
		}
	}
	w.agree(t, 1e-4)
}

func TestAFailedStepChangesNothing(t *testing.T) {
	w := newTwins(open(t), classifier, adam)
	x, target := optest.Random32(1, 2, 6), optest.Of([]int{2, 0}, 2)
	broken := optest.Random32(1, 2, 6)
	broken.Float32s()[7] = float32(math.NaN())
	for range 4 { // the failures meet a first run, a recording and replays
		var bad *kernel.IndexError
		if _, err := w.trainers[1].Step(x, optest.Of([]int{1, 3}, 2)); !errors.As(err, &bad) || *bad != (kernel.IndexError{Index: 3, Position: 1, Limit: 3}) {
			t.Fatalf("a bad target gives %v", err)
		}
		if _, err := w.trainers[1].Step(broken, target); !errors.Is(err, nn.ErrNotFinite) {
			t.Fatalf("NaN gives %v", err)
		}
		w.step(t, x, target)
	}
	w.agree(t, 1e-4)
}

func TestEachGoroutineGetsItsOwnResultOrError(t *testing.T) {
	w := newTwins(open(t), func() nn.Layer { return nn.Chain(layers.NewEmbedding(5, 4), layers.NewDense(4, 3000)) }, adam)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			x := optest.Of([]int{i, 0}[:1+i%2], 1+i%2) // results of two sizes, which come back in two ways
			want, wantErr := w.models[0].Predict(x)
			for range 10 {
				got, err := w.models[1].Predict(x)
				if err == nil && wantErr == nil {
					err = optest.Compare(got, want, 1e-5)
				}
				if bad := new(kernel.IndexError); (err == nil) != (wantErr == nil) || err != nil && (!errors.As(err, &bad) || bad.Index != int64(i)) {
					t.Errorf("index %d gives error %v, want %v", i, err, wantErr)
				}
			}
		})
	}
	group.Wait()
}

func TestMemoryOfDroppedModelsComesBack(t *testing.T) {
	gpu := open(t)
	use := func() {
		trainer := newTwins(gpu, func() nn.Layer { return layers.NewDense(100, 100) }, adam).trainers[1]
		for range 3 {
			optest.Must(trainer.Step(optest.Random32(1, 2, 100), optest.RandomOneHot(1, 100, 2)))
		}
		runtime.GC()
	}
	const oneModel = 4 * 4 * 100 * 100 // with gradients and Adam's state
	if got := during(gpu, func() {
		for range 10 {
			use()
		}
	}); got.BytesReserved > 4*oneModel {
		t.Fatalf("ten models of %d bytes, one after another, took %d", oneModel, got.BytesReserved)
	}
}

func TestStatefulRecurrencesMatchTheCPU(t *testing.T) {
	gpu := open(t)
	for _, build := range []func(in, hidden int, options ...rnn.Option) *rnn.Layer{rnn.NewRNN, rnn.NewLSTM, rnn.NewGRU} {
		for _, batch := range []int{1, 5} {
			w := newTwins(gpu, func() nn.Layer { return rnn.NewStateful(build(10, 5)) }, func() gorgonia.Solver { return solver.NewSGD(1) })
			for call := range uint64(3) {
				x := optest.RandomOneHot(call, 10, 2, batch)
				optest.Close(t, "output", optest.Must(w.models[1].Predict(x)), optest.Must(w.models[0].Predict(x)), 1e-4)
				w.step(t, x, optest.RandomOneHot(call, 5, 2, batch))
				w.agree(t, 1e-4) // at a rate of 1, the weights show the gradients
			}
		}
	}
}

// Without a backward pass, the fused op has no buffer for its choices.
func TestFusedPoolingPredicts(t *testing.T) {
	w := newTwins(open(t), func() nn.Layer { return nn.Chain(conv.New2D(1, 32, 3, conv.Same()), layers.ReLU(), conv.MaxPool2D(2)) }, adam)
	x := optest.Random32(1, 2, 1, 28, 28)
	optest.Close(t, "output", optest.Must(w.models[1].Predict(x)), optest.Must(w.models[0].Predict(x)), 1e-4)
}

func TestLoaderStaysOnTheDevice(t *testing.T) {
	gpu := open(t)
	const samples = 120
	images, classes := optest.Random32(1, samples, 1, 4, 5), labels(samples, 10)
	resident := []nn.Value{optest.Must(gpu.Upload(images)), optest.Must(classes.To(gpu))}
	for _, size := range []int{4, 60} {
		epoch := func(x, y nn.Value) (all []nn.Value) {
			e := optest.Must(data.NewLoader(x, y, data.BatchSize(size), data.Shuffle(1))).Epoch()
			for e.Next() {
				all = append(all, e.Batch()...)
			}
			return optest.Must(all, e.Err())
		}
		var got []nn.Value
		c := during(gpu, func() { got = epoch(resident[0], resident[1]) })
		if c.Launches != int64(2*samples/size) || c.Uploads != 1 || c.Downloads != 0 {
			t.Fatalf("an epoch in batches of %d counts %+v", size, c)
		}
		for i, want := range epoch(images, classes) {
			optest.Close(t, "batch", got[i], want, 0)
		}
	}
	reused := func(x, y nn.Value) (all []float64) {
		for e := optest.Must(data.NewLoader(x, y, data.BatchSize(7), data.Shuffle(1))).Epoch().Reuse(); e.Next(); {
			all = slices.Concat(all, optest.Floats(e.Batch()[0]), optest.Floats(e.Batch()[1]))
		}
		return all
	}
	var got []float64
	if c := during(gpu, func() { got = reused(resident[0], resident[1]) }); c.Launches != 4 || len(got) != samples*21 || !slices.Equal(got, reused(images, classes)) {
		t.Fatalf("a reused epoch counts %+v, or has other batches than the CPU's", c)
	}
	_, err := resident[0].(*device.Array).At(0, 0, 0, 0)
	optest.WantError(t, err, "Download")
}
