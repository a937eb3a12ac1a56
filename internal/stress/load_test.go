package stress

import (
	"flag"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// everyFamily maps [batch, 1, height, width] to [batch, 3].
func everyFamily() *nn.Model {
	return optest.Must(nn.NewModel(nn.Chain(
		conv.New2D(1, 4, 3, conv.Same()), layers.NewBatchNorm(4), layers.ReLU(), conv.MaxPool2D(2, conv.Ceil()),
		layers.Reshape(-1, 4), attention.NewMultiHead(4, 2), layers.NewLayerNorm(4), layers.Dropout(0.1),
		rnn.NewLSTM(4, 4, rnn.BatchFirst(), rnn.LastStep()), layers.NewDense(4, 3),
	), nn.Seed(1)))
}

var long = flag.Bool("long", false, "run 100,000 steps and 10,000 shapes")

type usage struct{ bytes, goroutines int }

func inUse() usage {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties each sync.Pool
	runtime.ReadMemStats(&stats)
	return usage{int(stats.HeapAlloc), runtime.NumGoroutine()}
}

// requireFlat allows the goroutines that may be ending, and a worker for each core, which starts when first needed.
func requireFlat(t *testing.T, before, after usage, bytes int) {
	t.Helper()
	t.Logf("from %+v to %+v", before, after)
	if after.bytes > before.bytes+bytes || after.goroutines > before.goroutines+runtime.GOMAXPROCS(0)+2 {
		t.Fatalf("grew from %+v to %+v", before, after)
	}
}

func TestManyStepsLeaveMemoryFlat(t *testing.T) {
	const warm, batches = 1_000, 1_000
	steps := 5_000
	if *long {
		steps = 100_000
	}
	loader := optest.Must(data.NewLoader(optest.Random32(1, 2*batches, 1, 2, 2), optest.RandomOneHot(2, 3, 2*batches),
		data.BatchSize(2), data.Shuffle(1), data.Prefetch(2)))
	trainer := train.New(everyFamily(), loss.CrossEntropy(), solver.NewAdam(1e-3), train.Metrics(train.Accuracy()))
	seen := map[int]usage{}
	optest.Must(trainer.Fit(t.Context(), loader, train.Epochs(steps/batches), train.AfterStep(func(step int, _ float64) error {
		if step == warm || step == steps {
			seen[step] = inUse()
		}
		return nil
	})))
	if len(seen) != 2 {
		t.Fatalf("the fit took %d steps", trainer.Steps())
	}
	requireFlat(t, seen[warm], seen[steps], 256<<10) // the history takes a little for each epoch
}

func TestManyShapesLeaveMemoryFlat(t *testing.T) {
	const warm = 6_000 // by then the caches of plans are full
	shapes := 300
	if *long {
		shapes = 10_000
	}
	model := everyFamily()
	trainer, frozen := train.New(model, loss.CrossEntropy(), solver.NewSGD(1e-3)), optest.Must(model.Freeze())
	start, full := inUse(), usage{}
	for i := range shapes {
		n := i * 7919 % 10_000 // each once, with large and small ones mixed
		batch, height, width := 2+n%25, 1+n/25%20, 1+n/500
		switch x := optest.Random32(1, batch, 1, height, width); i % 3 {
		case 0:
			optest.Must(trainer.Step(x, optest.RandomOneHot(2, 3, batch)))
		case 1:
			optest.Must(model.Predict(x))
		default:
			optest.Must(frozen.Predict(x))
		}
		if i == warm {
			full = inUse()
		}
	}
	if shapes > warm {
		requireFlat(t, full, inUse(), 3<<20) // plans differ in size
	}
	runtime.KeepAlive(frozen)
	model.Trim()
	requireFlat(t, start, inUse(), 6<<20) // kernels keep some scratch memory and schedules
	runtime.KeepAlive(trainer)
}

func TestDroppedModelsLeaveNothing(t *testing.T) {
	useOne := func() {
		loader := optest.Must(data.NewLoader(optest.Random32(1, 8, 1, 2, 2), optest.RandomOneHot(2, 3, 8), data.BatchSize(2), data.Prefetch(2)))
		optest.Must(train.New(everyFamily(), loss.CrossEntropy(), solver.NewAdam(1e-3)).Fit(t.Context(), loader))
		loader.Epoch().Next() // and never closed
	}
	useOne()
	before := inUse()
	for range 200 {
		useOne()
	}
	requireFlat(t, before, inUse(), 200<<10)
}

// Under the race detector this also shows that they share nothing unguarded.
func TestConcurrentModelsTrainAsTheyDoAlone(t *testing.T) {
	x, y := optest.Random32(1, 44, 1, 12, 12), optest.RandomOneHot(2, 3, 44)
	fit := func(i int) (nn.Value, error) {
		model, path := everyFamily(), tempPath(t)
		loader := optest.Must(data.NewLoader(x, y, data.BatchSize(6+i), data.Shuffle(int64(i)), data.Prefetch(i%2)))
		steps := []gorgonia.Solver{solver.NewAdam(1e-2), solver.NewSGD(0.1), gorgonia.NewVanillaSolver()}[i%3]
		trainer := train.New(model, loss.CrossEntropy(), steps, train.Metrics(train.Accuracy()), train.Clip(1))
		if _, err := trainer.Fit(t.Context(), loader, train.Epochs(2), train.Validate(loader), train.KeepBest(path)); err != nil {
			return nil, err
		}
		return optest.Must(model.Freeze()).Predict(x)
	}
	together, failures := make([]nn.Value, 6), make([]error, 6)
	var group sync.WaitGroup
	for i := range together {
		group.Go(func() { together[i], failures[i] = fit(i) })
	}
	group.Wait()
	for i, got := range together {
		optest.NoError(t, failures[i])
		optest.Close(t, fmt.Sprint("model ", i), got, optest.Must(fit(i)), 0)
	}
}
