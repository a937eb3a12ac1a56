package train_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// quadrants returns points and the quadrant of each.
func quadrants(n int, dt tensor.Dtype) (*tensor.Dense, *onehot.Array) {
	x, classes := optest.Random(1, n, 2), make([]int, n)
	for i, v := range x.Float64s() {
		if v > 0 {
			classes[i/2] += 1 + i%2
		}
	}
	if dt == tensor.Float32 {
		x = optest.Random32(1, n, 2)
	}
	return x, optest.Must(onehot.FromIndices(classes, 4))
}

func classifier(options ...nn.Option) *nn.Model {
	net := nn.Chain(layers.NewDense(2, 16), layers.Tanh(), layers.Dropout(0.05), layers.NewDense(16, 4))
	return optest.Must(nn.NewModel(net, append([]nn.Option{nn.Seed(1)}, options...)...))
}

func loaderOf(n int, options ...data.Option) *data.Loader {
	x, y := quadrants(n, tensor.Float32)
	return optest.Must(data.NewLoader(x, y, options...))
}

func weightsOf(m *nn.Model) (all []float64) {
	for _, p := range m.Params() {
		all = append(all, optest.Floats(optest.Must(p.Param.Value()))...)
	}
	return all
}

func TestEverySolverLowersTheLoss(t *testing.T) {
	rate := gorgonia.WithLearnRate
	for name, build := range map[string]func() gorgonia.Solver{
		"stock vanilla":  func() gorgonia.Solver { return gorgonia.NewVanillaSolver(rate(0.5)) },
		"stock momentum": func() gorgonia.Solver { return gorgonia.NewMomentum(rate(0.1)) },
		"stock Adam":     func() gorgonia.Solver { return gorgonia.NewAdamSolver(rate(0.03)) },
		"stock RMSProp":  func() gorgonia.Solver { return gorgonia.NewRMSPropSolver(rate(0.003)) },
		"stock AdaGrad":  func() gorgonia.Solver { return gorgonia.NewAdaGradSolver() },
		"stock Borwein":  func() gorgonia.Solver { return gorgonia.NewBarzilaiBorweinSolver(rate(0.1)) },
		"SGD":            func() gorgonia.Solver { return solver.NewSGD(0.1, solver.Momentum(0.9)) },
		"Adam":           func() gorgonia.Solver { return solver.NewAdam(0.03) },
		"AdamW":          func() gorgonia.Solver { return solver.NewAdamW(0.03) },
		"RMSProp":        func() gorgonia.Solver { return solver.NewRMSProp(0.01) },
	} {
		for _, way := range optest.Ways() {
			if way.Tape || way.Frozen || name == "stock Borwein" && way.Dtype == tensor.Float32 {
				continue // the trainer uses plans; Barzilai-Borwein's float32 error is tested below
			}
			x, y := quadrants(32, way.Dtype)
			net := nn.Chain(layers.NewDense(2, 8), layers.Tanh(), layers.NewDense(8, 4))
			trainer := train.New(optest.Must(nn.NewModel(net, way.Options()...)), loss.CrossEntropy(), build())
			first, last := optest.Must(trainer.Step(x, y)), 0.0
			for range 30 {
				last = optest.Must(trainer.Step(x, y))
			}
			want := first / 2
			if name == "stock AdaGrad" { // its rate is fixed at 0.001
				want = first - 0.01
			}
			if last > want {
				t.Errorf("%s, %v: the loss went from %v to %v", name, way, first, last)
			}
		}
	}
}

func TestSolversThatCannotWorkAreRefused(t *testing.T) {
	x, y := quadrants(8, tensor.Float32)
	_, err := train.New(classifier(), loss.CrossEntropy(), gorgonia.NewAdamW()).Step(x, y)
	optest.WantError(t, err, "never updates", "solver.NewAdamW")
	_, err = train.New(classifier(), loss.CrossEntropy(), nil).Step(x, y)
	optest.WantError(t, err, "solver is nil")

	trainer := train.New(classifier(), loss.CrossEntropy(), gorgonia.NewBarzilaiBorweinSolver())
	_, first := trainer.Step(x, y)
	if _, second := trainer.Step(x, y); errors.Join(first, second) == nil {
		t.Fatal("Barzilai-Borwein took float32")
	}
}

func TestFitLearnsAndRepeats(t *testing.T) {
	fit := func() (*nn.Model, train.History, string) {
		var log bytes.Buffer
		model := classifier()
		trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.03), train.Metrics(train.Accuracy()))
		history := optest.Must(trainer.Fit(t.Context(), loaderOf(200, data.Shuffle(1)), train.Epochs(8), train.Validate(loaderOf(300)), train.Progress(&log)))
		return model, history, log.String()
	}
	model, history, log := fit()
	if len(history) != 8 || history[7].Validation.Metrics["accuracy"] < 0.93 {
		t.Fatalf("history:\n%v", history)
	}
	if strings.Count(log, "\n") != 8 || strings.Contains(log, "\r") || !strings.Contains(log, "epoch 8: loss") {
		t.Fatalf("a writer that is no terminal got %q", log)
	}
	if again, _, _ := fit(); !slices.Equal(weightsOf(model), weightsOf(again)) {
		t.Fatal("the same seeds gave other weights")
	}
}

func TestScoresDoNotDependOnBatchSize(t *testing.T) {
	for _, d := range optest.Devices() {
		model := classifier(nn.On(d))
		x, y := quadrants(23, tensor.Float32)
		logits := optest.Must(model.Predict(x)).Float32s()
		var nats, hits, nearHits, rows float64
		confusion := [][]int{make([]int, 4), make([]int, 4), make([]int, 4), make([]int, 4)}
		for i, class := range optest.Floats(y) {
			row, total := logits[4*i:][:4], 0.0
			for _, v := range row {
				total += math.Exp(float64(v))
			}
			if best := slices.Index(row, slices.Max(row)); class != 3 {
				nats, rows = nats+math.Log(total)-float64(row[int(class)]), rows+1
				if confusion[int(class)][best]++; best == int(class) {
					hits++
				}
				if row[int(class)] >= slices.Sorted(slices.Values(row))[2] {
					nearHits++
				}
			}
		}
		trainer := train.New(model, loss.CrossEntropy(loss.Ignore(3)), solver.NewSGD(0), train.Metrics(train.Accuracy(), train.TopK(2), train.Perplexity(), train.Confusion()))
		for _, size := range []int{1, 5, 23} {
			s := optest.Must(trainer.Evaluate(t.Context(), loaderOf(23, data.BatchSize(size))))
			got := optest.Of([]float64{s.Loss, s.Metrics["perplexity"], s.Metrics["accuracy"], s.Metrics["top-2"]}, 4)
			optest.Close(t, fmt.Sprint("scores at batch size ", size), got, optest.Of([]float64{nats / rows, math.Exp(nats / rows), hits / rows, nearHits / rows}, 4), 1e-6)
			if !slices.EqualFunc(s.Confusion(), confusion, slices.Equal) {
				t.Fatalf("confusion is %v, want %v", s.Confusion(), confusion)
			}
		}
	}
}

func TestFailedStepChangesNothing(t *testing.T) {
	for _, d := range optest.Devices() {
		x, y := quadrants(8, tensor.Float32)
		poisoned, _ := quadrants(8, tensor.Float32)
		poisoned.Set(3, float32(math.NaN()))
		model, reference := classifier(nn.On(d)), classifier(nn.On(d))
		trainer, clean := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.1)), train.New(reference, loss.CrossEntropy(), solver.NewAdam(0.1))
		for step := 1; step <= 4; step++ {
			_, err := trainer.Step(poisoned, y)
			if optest.WantError(t, err, fmt.Sprint("step ", step), "NaN"); !errors.Is(err, nn.ErrNotFinite) {
				t.Fatalf("%v is not ErrNotFinite", err)
			}
			_, err = trainer.Step(x, optest.Of([]int{0, 1, 2, 3, 4, 0, 0, 0}, 8))
			optest.WantError(t, err, "index 4")
			_, err = trainer.Step(x)
			optest.WantError(t, err, "1 arrays", "target")
			optest.Must(trainer.Step(x, y))
			optest.Must(clean.Step(x, y))
		}
		if !slices.Equal(weightsOf(model), weightsOf(reference)) {
			t.Fatalf("%v: failed steps changed the result", d)
		}
	}
}

func TestFitStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	batches := 0
	counter := train.Accuracy()
	add := counter.Add
	counter.Add = func(total, batch []float64) []float64 {
		if batches++; batches == 6 {
			cancel()
		}
		return add(total, batch)
	}
	trainer := train.New(classifier(), loss.CrossEntropy(), solver.NewAdam(0.01), train.Metrics(counter))
	history, err := trainer.Fit(ctx, loaderOf(40, data.BatchSize(10)), train.Epochs(5))
	if !errors.Is(err, context.Canceled) || len(history) != 1 || trainer.Steps() != 6 {
		t.Fatalf("got %v after %d epochs and %d steps", err, len(history), trainer.Steps())
	}
}

func TestFrozenParametersSitOut(t *testing.T) {
	x, y := quadrants(8, tensor.Float32)
	for _, s := range []gorgonia.Solver{solver.NewAdamW(0.1), gorgonia.NewAdamSolver(gorgonia.WithL2Reg(0.1))} {
		model := classifier()
		trainer, first := train.New(model, loss.CrossEntropy(), s), model.Params()[0].Param
		for _, frozen := range []bool{false, true, false} {
			first.Frozen = frozen
			before := weightsOf(model)
			optest.Must(trainer.Step(x, y))
			if after := weightsOf(model); slices.Equal(before[:32], after[:32]) != frozen || slices.Equal(before[32:], after[32:]) {
				t.Fatalf("%T, frozen %v: the wrong weights changed", s, frozen)
			}
		}
	}
}

func TestSteadyStepAllocatesNothingTensorSized(t *testing.T) {
	net := nn.Chain(layers.NewDense(300, 200), layers.ReLU(), layers.Dropout(0.1), layers.NewDense(200, 100))
	trainer := train.New(optest.Must(nn.NewModel(net)), loss.CrossEntropy(), solver.NewAdam(1e-3))
	x, y := optest.Random32(1, 64, 300), optest.RandomOneHot(1, 100, 64)
	var perStep []uint64
	for range 21 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		optest.Must(trainer.Step(x, y))
		runtime.ReadMemStats(&after)
		perStep = append(perStep, after.TotalAlloc-before.TotalAlloc)
	}
	// The smallest activation has 25,600 bytes.
	if median := slices.Sorted(slices.Values(perStep))[10]; median > 8<<10 {
		t.Fatalf("steps allocated %v bytes", perStep)
	}
}

func TestBadArguments(t *testing.T) {
	trainer := train.New(classifier(), loss.CrossEntropy(), solver.NewSGD(0.1))
	refused := func(_ any, err error) func(...string) {
		return func(parts ...string) { t.Helper(); optest.WantError(t, err, parts...) }
	}
	refused(trainer.Fit(t.Context(), nil))("loader is nil")
	refused(trainer.Fit(t.Context(), loaderOf(4), train.Epochs(0)))("0 epochs")
	refused(trainer.Fit(t.Context(), loaderOf(4), train.Validate(nil)))("validation loader is nil")
	refused(train.New(nil, loss.MSE(), solver.NewSGD(1)).Evaluate(t.Context(), loaderOf(4)))("nil")
	refused(train.New(classifier(), loss.MSE(loss.None), solver.NewSGD(1)).Fit(t.Context(), loaderOf(4)))("epoch 1: step 1", "[4 4]", "one element")
	refused(train.New(classifier(), loss.MSE(), solver.NewSGD(1), train.Metrics(train.Accuracy(), train.Accuracy())).Step())(`"accuracy"`)
}

func Example() {
	points := tensor.New(tensor.WithShape(4, 2), tensor.WithBacking([]float32{0, 0, 0, 1, 1, 0, 1, 1}))
	xor, _ := onehot.FromIndices([]int{0, 1, 1, 0}, 2)
	loader, _ := data.NewLoader(points, xor)

	model, _ := nn.NewModel(nn.Chain(layers.NewDense(2, 8), layers.Tanh(), layers.NewDense(8, 2)), nn.Seed(1))
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.05), train.Metrics(train.Accuracy()))
	history, _ := trainer.Fit(context.Background(), loader, train.Epochs(100))
	fmt.Println(history[99].Train.Metrics["accuracy"])
	// Output: 1
}
