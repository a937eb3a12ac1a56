package train_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func vector(values ...float64) *tensor.Dense { return optest.Of(values, len(values)) }

// slope is a model whose loss is w·x, so that its gradient is the batch.
type slope struct{ A, B *nn.Param }

func (l *slope) Params() []nn.NamedParam { return nn.ParamsOf(l) }

func (l *slope) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Sum(nn.Must(op.Mul(nn.Must(op.Concat(0, s.Param(l.A), s.Param(l.B))), x)))
}

func newSlope(options ...nn.Option) (*slope, *nn.Model) {
	l := &slope{nn.NewParam(nn.Constant(1), 1), nn.NewParam(nn.Constant(1), 1)}
	return l, optest.Must(nn.NewModel(l, append(options, nn.Float64())...))
}

func itsOutput(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
	return train.Observation{Loss: optest.Must(s.Forward(batch...))[0]}, nil
}

func TestSchedules(t *testing.T) {
	for name, c := range map[string]struct {
		schedule train.Schedule
		want     []float64
	}{
		"step":    {train.StepDecay(8, 2, 0.5), []float64{8, 8, 4, 4, 2}},
		"cosine":  {train.Cosine(5, 1, 3), []float64{5, 4, 2, 1, 1}},
		"warm-up": {train.WarmUp(2, train.StepDecay(8, 1, 0.5)), []float64{4, 8, 8, 4, 2}},
	} {
		for _, s := range []gorgonia.Solver{solver.NewSGD(99), gorgonia.NewVanillaSolver()} {
			_, model := newSlope()
			trainer := train.NewCustom(model, itsOutput, s, train.Rates(c.schedule))
			var rates []float64
			for range c.want {
				before := weightsOf(model)[0]
				optest.Must(trainer.Step(vector(1, 0)))
				rates = append(rates, before-weightsOf(model)[0])
			}
			optest.Close(t, name, vector(rates...), vector(c.want...), 1e-14)
		}
	}
	_, model := newSlope()
	_, err := train.NewCustom(model, itsOutput, gorgonia.NewAdaGradSolver(), train.Rates(train.Constant(1))).Step(vector(1, 0))
	optest.WantError(t, err, "AdaGradSolver")
	_, err = train.NewCustom(model, itsOutput, solver.NewSGD(1), train.Rates(train.Cosine(1, 0, 0))).Step(vector(1, 0))
	optest.WantError(t, err, "schedule", "0 updates")
}

func TestClipping(t *testing.T) {
	for _, d := range optest.Devices() {
		_, model := newSlope(nn.On(d))
		trainer := train.NewCustom(model, itsOutput, solver.NewSGD(1), train.Clip(5))
		optest.Must(trainer.Step(vector(30, 40)))
		optest.Close(t, "a long gradient", vector(weightsOf(model)...), vector(-2, -3), 1e-7)
		optest.Must(trainer.Step(vector(1, 2)))
		optest.Close(t, "a short gradient", vector(weightsOf(model)...), vector(-3, -5), 1e-7)
		_, err := trainer.Step(vector(1e200, 0))
		optest.WantError(t, err, "step 3", "norm", "+Inf")
	}
}

func TestGroupsAndOnly(t *testing.T) {
	l, model := newSlope()
	sgd := solver.NewSGD(1, solver.WeightDecay(0.5))
	optest.NoError(t, sgd.AddGroup(l.Params()[1:], solver.RateFactor(0.25), solver.WeightDecay(0)))
	optest.WantError(t, sgd.AddGroup(l.Params()), "b is already in a group")
	optest.Must(train.NewCustom(model, itsOutput, sgd).Step(vector(2, 2)))
	optest.Close(t, "with a group", vector(weightsOf(model)...), vector(-1.5, 0.5), 0)
	optest.Must(train.NewCustom(model, itsOutput, solver.NewSGD(1), train.Only(l.Params()[:1])).Step(vector(2, 2)))
	optest.Close(t, "with only the first", vector(weightsOf(model)...), vector(-3.5, 0.5), 0)
}

func TestAccumulationEqualsOneLargeBatch(t *testing.T) {
	x, y := quadrants(23, tensor.Float64)
	for _, d := range optest.Devices() {
		fit := func(size int, options ...train.Option) *tensor.Dense {
			model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(2, 5), layers.Tanh(), layers.NewDense(5, 4)), nn.Seed(1), nn.Float64(), nn.On(d)))
			trainer := train.New(model, loss.CrossEntropy(loss.Ignore(0)), solver.NewSGD(0.5), append(options, train.Clip(0.3))...)
			optest.Must(trainer.Fit(t.Context(), optest.Must(data.NewLoader(x, y, data.BatchSize(size))), train.Epochs(2)))
			return vector(weightsOf(model)...)
		}
		optest.Close(t, "weights", fit(3, train.Accumulate(3)), fit(9), 1e-13)
	}
}

type twoHeads struct{ A, B *layers.Dense }

func (n *twoHeads) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *twoHeads) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	return []*nn.Node{nn.Must(s.Apply("a", n.A, in[0])), nn.Must(s.Apply("b", n.B, in[1]))}, nil
}

func TestSeveralInputsOutputsAndLosses(t *testing.T) {
	model := optest.Must(nn.NewNetworkModel(&twoHeads{layers.NewDense(1, 1, layers.NoBias()), layers.NewDense(1, 1, layers.NoBias())}, nn.Float64()))
	for _, p := range model.Params() {
		optest.NoError(t, p.Param.Set(optest.Of([]float64{1}, 1, 1)))
	}
	trainer := train.New(model, loss.MSE(), solver.NewSGD(0.125), train.Also(loss.MSE(), 0.5))
	if got := optest.Must(trainer.Step(vector(1), vector(2), vector(0), vector(6))); got != 1+0.5*16 {
		t.Fatalf("the loss is %v", got)
	}
	optest.Close(t, "weights", vector(weightsOf(model)...), vector(0.75, 2), 0)
}

func TestLazyAdamTouchesOnlyUsedRows(t *testing.T) {
	for _, d := range optest.Devices() {
		for _, accumulate := range []int{1, 2} {
			table := layers.NewEmbedding(6, 2)
			model := optest.Must(nn.NewModel(table, nn.Seed(1), nn.Float64(), nn.On(d)))
			twice := func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
				rows := nn.Must(op.Concat(0, nn.Must(table.Forward(s, batch[0])), nn.Must(table.Forward(s, batch[1]))))
				return train.Observation{Loss: nn.Must(op.Sum(nn.Must(op.Mul(rows, rows))))}, nil
			}
			trainer := train.NewCustom(model, twice, solver.NewLazyAdam(0.1), train.Accumulate(accumulate))
			w, m, v := weightsOf(model), make([]float64, 12), make([]float64, 12)
			for update, batches := range [][][]int{{{0, 1, 1}, {1, 2, 2}}, {{4, 4, 0}, {4, 4, 4}}, {{3, 1, 3}, {3, 3, 3}}} {
				for _, rows := range batches[:accumulate] {
					optest.Must(trainer.Step(optest.Must(onehot.FromIndices(rows[:2], 6)), optest.Of(rows[2:], 1)))
				}
				uses, step := make([]float64, 6), float64(update+1)
				for _, row := range slices.Concat(batches[:accumulate]...) {
					uses[row]++ // the loss is a sum
				}
				for i := range w {
					if g := 2 * w[i] * uses[i/2]; uses[i/2] > 0 {
						m[i], v[i] = 0.9*m[i]+0.1*g, 0.999*v[i]+0.001*g*g
						w[i] -= 0.1 * m[i] / (1 - math.Pow(0.9, step)) / (math.Sqrt(v[i]/(1-math.Pow(0.999, step))) + 1e-8)
					}
				}
				optest.Close(t, "the table", vector(weightsOf(model)...), vector(w...), 1e-12)
			}
		}
	}
}

func TestEarlyStoppingKeepsTheBest(t *testing.T) {
	model, badness := classifier(), []float64{5, 3, 4, 3, math.NaN(), 1}
	var afterSecond []float64
	history := optest.Must(train.New(model, loss.CrossEntropy(), solver.NewAdam(0.1)).Fit(t.Context(), loaderOf(20), train.Epochs(6),
		train.JudgeBy(func(e train.Epoch) float64 { return badness[e.Number-1] }), train.StopEarly(3), train.KeepBest(filepath.Join(t.TempDir(), "best")),
		train.AfterEpoch(func(e train.Epoch) error {
			if e.Number == 2 {
				afterSecond = weightsOf(model)
			}
			return nil
		})))
	if len(history) != 5 || !slices.Equal(weightsOf(model), afterSecond) {
		t.Fatalf("ran %d epochs, or did not end with the weights of the second", len(history))
	}
}

func TestConfusionRefusesTooManyClasses(t *testing.T) {
	model := optest.Must(nn.NewModel(layers.NewDense(1, 5000)))
	_, err := train.New(model, loss.CrossEntropy(), solver.NewSGD(1), train.Metrics(train.Confusion())).Step(optest.Random32(1, 2, 1), optest.RandomOneHot(1, 5000, 2))
	optest.WantError(t, err, "confusion", "5000", "4096")
}

func TestObjectivesDoNotTakeEachOthersGradients(t *testing.T) {
	_, model := newSlope()
	cost := func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }
	first, second := optest.Must(model.Objective(cost)), optest.Must(model.Objective(cost))
	optest.Must(first.Backward(vector(100, 100)))
	optest.Must(second.Backward(vector(1, 2)))
	optest.WantError(t, first.Update(solver.NewSGD(1)), "another objective", "gradient of a")
	optest.WantError(t, first.Accumulate(1), "another objective")
	if optest.NoError(t, second.Update(solver.NewSGD(1))); !slices.Equal(weightsOf(model), []float64{0, -1}) {
		t.Fatalf("the weights are %v, want [0 -1]", weightsOf(model))
	}
}

func TestSolverDoesNotCarryItsMomentsToAnotherModel(t *testing.T) {
	adam := solver.NewAdam(0.1)
	_, model := newSlope()
	for range 2 { // a new trainer of the same model may go on with it
		optest.Must(train.NewCustom(model, itsOutput, adam).Step(vector(1, 2)))
	}
	_, other := newSlope()
	_, err := train.NewCustom(other, itsOutput, adam).Step(vector(1, 2))
	optest.WantError(t, err, "a solver for each model")
}

func TestSummedLossesAddUpOverBatches(t *testing.T) {
	for name, cost := range map[string]loss.Loss{"mse": loss.MSE(loss.Sum), "cross-entropy": loss.CrossEntropy(loss.Sum)} {
		fit := func(batch, steps int) *tensor.Dense {
			model := optest.Must(nn.NewModel(layers.NewDense(2, 4), nn.Seed(1)))
			trainer := train.New(model, cost, solver.NewSGD(0.1), train.Accumulate(steps), train.Metrics(train.Average("again", cost)))
			scores := optest.Must(trainer.Fit(t.Context(), loaderOf(7, data.BatchSize(batch))))[0].Train
			return vector(append(weightsOf(model), scores.Loss, scores.Metrics["again"])...)
		}
		optest.Close(t, name, fit(3, 3), fit(7, 1), 1e-5)
	}
}

func TestValuesThatNoConstructorMade(t *testing.T) {
	x, y := quadrants(2, tensor.Float32)
	for _, model := range []*nn.Model{nil, {}} {
		_, err := model.Predict(x)
		optest.WantError(t, err, "nn.NewModel")
		optest.WantError(t, model.Save(filepath.Join(t.TempDir(), "weights")), "nn.NewModel")
	}
	trainer := train.New(classifier(), loss.CrossEntropy(), new(solver.Solver))
	_, err := trainer.Step(x, y)
	optest.WantError(t, err, "solver.NewAdam")
	_, err = trainer.Fit(t.Context(), new(data.Loader))
	optest.WantError(t, err, "data.NewLoader")
}

func TestKeepBestChecksItsFolderFirst(t *testing.T) {
	trainer := train.New(classifier(), loss.CrossEntropy(), solver.NewSGD(0.1))
	_, err := trainer.Fit(t.Context(), loaderOf(8), train.KeepBest(filepath.Join(t.TempDir(), "missing", "best")))
	if optest.WantError(t, err, "missing"); trainer.Steps() != 0 {
		t.Fatalf("it failed only after %d steps", trainer.Steps())
	}
}

func TestSoftTargetsScoreAsOneHotOnesDo(t *testing.T) {
	x, hot := quadrants(23, tensor.Float32)
	for _, reduction := range []loss.Reduction{loss.Mean, loss.Sum} {
		trainer := train.New(classifier(), loss.CrossEntropy(loss.Ignore(3), reduction), solver.NewSGD(0), train.Metrics(train.Accuracy(), train.Perplexity()))
		scores := func(y nn.Value, size int) *tensor.Dense {
			s := optest.Must(trainer.Evaluate(t.Context(), optest.Must(data.NewLoader(x, y, data.BatchSize(size)))))
			return vector(s.Loss, s.Metrics["accuracy"], s.Metrics["perplexity"])
		}
		optest.Close(t, "scores", scores(optest.Must(hot.Dense(tensor.Float32)), 5), scores(hot, 23), 1e-6)
	}
}
