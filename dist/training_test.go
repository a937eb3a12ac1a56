package dist

import (
	"maps"
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/cuda"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/testkit/composed"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// deviceOf is the rank's GPU in a build that has them.
func deviceOf(t *testing.T, g *Group) *device.Device {
	if cuda.Count() == 0 {
		return device.CPU()
	}
	gpu := optest.Must(g.GPU())
	t.Cleanup(func() { optest.NoError(t, gpu.Close()) })
	return gpu
}

// modelOn gives each rank other weights, of which rank 0's must win.
func modelOn(t *testing.T, g *Group, l nn.Layer) *nn.Model {
	return optest.Must(nn.NewModel(l, optionsOn(t, g)...))
}

func optionsOn(t *testing.T, g *Group) []nn.Option {
	if g == nil {
		return []nn.Option{nn.Float64(), nn.Seed(1)}
	}
	return []nn.Option{nn.Float64(), nn.Seed(1 + int64(g.Rank())), nn.On(deviceOf(t, g))}
}

func weightsOf(m *nn.Model) (all []float64) {
	for _, p := range m.Params() {
		all = append(all, optest.Floats(optest.Must(p.Param.Value()))...)
	}
	return all
}

// figuresOf lists all that a history says, but for its times.
func figuresOf(h train.History) (all []float64) {
	for _, e := range h {
		for _, s := range []*train.Scores{&e.Train, e.Validation} {
			if s != nil {
				all = slices.Concat(all, []float64{s.Loss}, s.Totals["accuracy"], s.Totals["confusion"], s.Totals["worst"])
				for _, name := range slices.Sorted(maps.Keys(s.Metrics)) {
					all = append(all, s.Metrics[name])
				}
			}
		}
	}
	return all
}

func wantNear(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= 1e-9) {
			t.Fatalf("%s: value %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

// alike reports whether every rank has the same bits.
func alike(g *Group, values []float64) bool {
	mine := ranks.Bytes(values)
	return !slices.ContainsFunc(g.all().Gather("testing", nil, mine), func(m ranks.Message) bool { return !slices.Equal(m[0], mine) })
}

func mlp() nn.Layer { return nn.Chain(layers.NewDense(3, 8), layers.Tanh(), layers.NewDense(8, 4)) }

func points(n int) data.Dataset {
	return optest.Must(data.Arrays(optest.Random(1, n, 3), optest.RandomOneHot(2, 4, n)))
}

func labelled(n int) data.Dataset {
	labels := optest.Must(nn.Float64s(optest.RandomOneHot(2, 4, n)))
	return optest.Must(data.Arrays(optest.Random(1, n, 3), optest.Of(labels, n, 4)))
}

func loaderOf(d data.Dataset, size int, options ...data.Option) *data.Loader {
	return optest.Must(data.FromDataset(d, append(options, data.BatchSize(size), data.Shuffle(3))...))
}

func adam() gorgonia.Solver { return solver.NewAdam(0.02) }

// Unlike Adam, it shows a gradient that is wrong by a factor.
func sgd() gorgonia.Solver {
	return solver.NewSGD(0.05, solver.Momentum(0.5), solver.WeightDecay(0.01))
}

// worst is a metric whose totals cannot be added up: the largest output.
var worst = train.Metric{Name: "worst", Observe: func(o train.Observation) (*nn.Node, error) { return o.Output, nil },
	Add: func(total, batch []float64) []float64 { return []float64{slices.Max(append(total, batch...))} }}

// twoHeads has an output for each of two losses.
type twoHeads struct{ Body, Classes, Values *layers.Dense }

func (n *twoHeads) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *twoHeads) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	h := nn.Must(n.Body.Forward(s, in[0]))
	return []*nn.Node{nn.Must(n.Classes.Forward(s, h)), nn.Must(n.Values.Forward(s, h))}, nil
}

// A job is a trainer and its data, for a group or for one process.
type job func(*testing.T, *Group) (*nn.Model, *train.Trainer, *data.Loader)

func plain(build func() nn.Layer, cost loss.Loss, newSolver func() gorgonia.Solver, d data.Dataset, size int, options ...train.Option) job {
	return func(t *testing.T, g *Group) (*nn.Model, *train.Trainer, *data.Loader) {
		model := modelOn(t, g, build())
		return model, train.New(model, cost, newSolver(), append(slices.Clip(options), Across(g))...), loaderOf(d, size, data.Prefetch(size%2))
	}
}

func withTwoLosses(second loss.Loss) job {
	return func(t *testing.T, g *Group) (*nn.Model, *train.Trainer, *data.Loader) {
		model := optest.Must(nn.NewNetworkModel(&twoHeads{layers.NewDense(3, 5), layers.NewDense(5, 4), layers.NewDense(5, 2)}, optionsOn(t, g)...))
		d := optest.Must(data.Zip(points(19), optest.Must(data.Arrays(optest.Random(4, 19, 2)))))
		return model, train.New(model, loss.CrossEntropy(loss.Ignore(1)), sgd(), train.Also(second, 0.3),
			train.LogLosses("classes", "values"), Across(g)), loaderOf(d, 7)
	}
}

// withAMask has a mean that is 0/0 on some ranks.
func withAMask(t *testing.T, g *Group) (*nn.Model, *train.Trainer, *data.Loader) {
	model := modelOn(t, g, layers.NewDense(3, 1))
	d := optest.Must(data.Arrays(optest.Random(1, 9, 3), optest.Of([]float64{0, 0, 0, 1, 2, 1, 1, 0, 0}, 9, 1)))
	return model, train.NewCustom(model, func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
		y, weight := optest.Must(s.Forward(batch[0]))[0], nn.Must(op.Sum(batch[1]))
		total := nn.Must(op.Sum(nn.Must(op.Mul(nn.Must(op.Mul(y, y)), batch[1]))))
		return train.Observation{Loss: nn.Must(op.Div(total, weight)), Weight: weight}, nil
	}, sgd(), Across(g)), optest.Must(data.FromDataset(d, data.BatchSize(6)))
}

func withALossOf(observe train.Observer, accumulate int) job {
	return func(t *testing.T, g *Group) (*nn.Model, *train.Trainer, *data.Loader) {
		model := modelOn(t, g, composed.Net())
		return model, train.NewCustom(model, observe, solver.NewSGD(0.005), train.Accumulate(accumulate), Across(g)), loaderOf(composed.Dataset(), 5)
	}
}

const vocabulary = 1500

func lookUp() nn.Layer { return nn.Chain(layers.NewEmbedding(vocabulary, 3), layers.NewDense(3, 4)) }

func words(n int) data.Dataset {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i % 7 * 211
	}
	return optest.Must(data.Arrays(optest.Of(indices, n), optest.RandomOneHot(2, 4, n)))
}

func sentences(n int) data.Dataset {
	var inputs, targets []data.Value
	for i := range n {
		inputs, targets = append(inputs, optest.RandomOneHot(uint64(i), 5, 1+i*i%6)), append(targets, optest.RandomOneHot(uint64(n+i), 5, 1+i*i%6))
	}
	return optest.Must(data.Zip(optest.Must(data.Sequences(inputs, data.Padding{})), optest.Must(data.Sequences(targets, data.Padding{With: 4}))))
}

func withStreams(t *testing.T, g *Group) (*nn.Model, *train.Trainer, *data.Loader) {
	model := modelOn(t, g, nn.Chain(rnn.NewStateful(rnn.NewGRU(5, 4)), layers.NewDense(4, 5)))
	return model, train.New(model, loss.CrossEntropy(), sgd(), Across(g)), optest.Must(data.Streams(optest.RandomOneHot(1, 5, 46), 5, 3, data.StepsFirst))
}

func jobs() map[string]job {
	ce, metrics := loss.CrossEntropy(), train.Metrics(train.Accuracy(), train.Perplexity(), train.Confusion(), worst,
		train.F1(), train.IoU(), train.ROCAUC())
	stock := func() gorgonia.Solver {
		return gorgonia.NewMomentum(gorgonia.WithLearnRate(0.05), gorgonia.WithL2Reg(0.01))
	}
	lazy := func() gorgonia.Solver { return solver.NewLazyAdam(0.02) }
	wide := func() nn.Layer {
		return nn.Chain(layers.NewDense(3, 400), layers.Tanh(), layers.NewDense(400, 400), layers.Tanh(), layers.NewDense(400, 30), layers.NewDense(30, 4))
	}
	frozen := func() nn.Layer {
		l := mlp()
		l.Params()[2].Param.Frozen = true
		return l
	}
	lstm := func() nn.Layer { return nn.Chain(rnn.NewLSTM(5, 4), rnn.NewLSTM(4, 4), layers.NewDense(4, 5)) }
	all := map[string]job{
		"uneven last batch": plain(mlp, ce, sgd, points(21), 8, metrics),
		"empty shares":      plain(mlp, ce, adam, points(15), 7, metrics),
		"labels": plain(mlp, loss.BinaryFocal(2), sgd, labelled(15), 7,
			train.LogLosses("focal"), train.Metrics(train.Precision(), train.Recall(train.Micro()), train.ROCAUC(), train.R2())),
		"tiny batches":            plain(mlp, ce, sgd, points(5), 2),
		"several buckets":         plain(wide, ce, sgd, points(13), 6),
		"ignored class":           plain(mlp, loss.CrossEntropy(loss.Ignore(1)), sgd, points(19), 3, metrics),
		"class weights":           plain(mlp, loss.CrossEntropy(loss.ClassWeights(1, 0, 3, 0.5)), sgd, points(19), 5),
		"summed loss":             plain(mlp, loss.CrossEntropy(loss.Sum), sgd, points(19), 6),
		"summed and accumulated":  plain(mlp, loss.CrossEntropy(loss.Sum), sgd, points(19), 6, train.Accumulate(3)),
		"accumulated and clipped": plain(mlp, loss.CrossEntropy(loss.Ignore(1)), sgd, points(21), 5, train.Accumulate(2), train.Clip(0.3)),
		"clipped on a schedule":   plain(mlp, ce, sgd, points(21), 8, train.Clip(0.3), train.Rates(train.Cosine(0.2, 0, 9))),
		"stock solver":            plain(mlp, ce, stock, points(17), 8),
		"frozen parameter":        plain(frozen, ce, sgd, points(17), 8),
		"two means":               withTwoLosses(loss.MSE()),
		"a mean and a sum":        withTwoLosses(loss.MSE(loss.Sum)),
		"masked mean":             withAMask,
		"table":                   plain(lookUp, loss.CrossEntropy(loss.Ignore(1)), sgd, words(13), 4, train.Clip(0.5)),
		"table, stock solver":     plain(lookUp, ce, stock, words(13), 4),
		"table, lazy":             plain(lookUp, loss.CrossEntropy(loss.Ignore(1)), lazy, words(13), 3),
		"table, accumulated":      plain(lookUp, ce, lazy, words(13), 2, train.Accumulate(2), train.Clip(0.5)),
		"padded sequences":        plain(lstm, loss.CrossEntropy(loss.Ignore(4)), sgd, sentences(14), 5),
		"streams":                 withStreams,
	}
	for name, observe := range composed.Losses() {
		all[name] = withALossOf(observe, 1+len(name)%2)
	}
	return all
}

func TestRanksReachTheWeightsOfOneProcess(t *testing.T) {
	all := jobs()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		t.Run(name, func(t *testing.T) {
			fit := func(t *testing.T, g *Group) (weights, figures []float64) {
				model, trainer, loader := all[name](t, g)
				history := optest.Must(trainer.Fit(t.Context(), loader, train.Epochs(2), train.Validate(loader), train.AfterStep(func(step int, cost float64) error {
					if figures = append(figures, cost); !alike(g, weightsOf(model)) {
						t.Errorf("after step %d the ranks have different weights", step)
					}
					return nil
				})))
				return weightsOf(model), append(figures, figuresOf(history)...)
			}
			wantWeights, wantFigures := fit(t, nil)
			onRanks(t, func(t *testing.T, g *Group) {
				weights, figures := fit(t, g)
				wantNear(t, "weights", weights, wantWeights)
				wantNear(t, "losses and metrics", figures, wantFigures)
			})
		})
	}
}

func TestStepTakesAnyShares(t *testing.T) {
	step := func(t *testing.T, g *Group, shares ...[]int) []float64 {
		model := optest.Must(nn.NewModel(mlp(), nn.Seed(1), nn.On(deviceOf(t, g))))
		trainer := train.New(model, loss.CrossEntropy(), sgd(), Across(g))
		for turn := range 3 {
			var batch []nn.Value
			if g.Rank() < len(shares) && shares[g.Rank()] != nil {
				batch = optest.Must(optest.Must(data.Arrays(optest.Random32(uint64(turn), 6, 3), optest.RandomOneHot(2, 4, 6))).Batch(shares[g.Rank()]))
			}
			optest.Must(trainer.Step(batch...))
		}
		_, err := trainer.Step()
		optest.WantError(t, err, "step 4")
		return weightsOf(model)
	}
	want := step(t, nil, []int{0, 1, 2, 3, 4, 5})
	onRanks(t, func(t *testing.T, g *Group) {
		for _, shares := range [][][]int{{{0}, {1, 2, 3, 4, 5}}, {nil, {0, 1, 2, 3, 4, 5}}} {
			optest.Close(t, "float32 weights", optest.Of(step(t, g, shares...), len(want)), optest.Of(want, len(want)), 1e-6)
		}
	})
}

func TestRunningStatisticsAgreeAfterEveryStep(t *testing.T) {
	fit := func(t *testing.T, g *Group) (mean, count []float64) {
		norm := layers.NewBatchNorm(3)
		model := modelOn(t, g, nn.Chain(norm, layers.NewDense(3, 4)))
		trainer := train.New(model, loss.CrossEntropy(), sgd(), Across(g))
		optest.Must(trainer.Fit(t.Context(), loaderOf(points(17), 7), train.Epochs(2), train.AfterStep(func(step int, _ float64) error {
			if !alike(g, weightsOf(model)) {
				t.Errorf("after step %d the ranks differ", step)
			}
			return nil
		})))
		return optest.Floats(optest.Must(norm.RunningMean.Value())), optest.Floats(optest.Must(norm.NumBatchesTracked.Value()))
	}
	wantMean, _ := fit(t, nil)
	onRanks(t, func(t *testing.T, g *Group) {
		mean, count := fit(t, g)
		wantNear(t, "running mean", mean, wantMean)
		wantNear(t, "batches", count, []float64{6})
	})
}

func TestEachRankDropsItsOwnElements(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		model := modelOn(t, g, nn.Chain(layers.NewDense(3, 64), layers.Dropout(0.5)))
		var outputs [][]float64
		seen := train.Metric{Name: "seen", Observe: worst.Observe, Add: func(_, batch []float64) []float64 {
			outputs = append(outputs, slices.Clone(batch))
			return nil
		}}
		twins := optest.Must(data.Subset(optest.Must(data.Arrays(optest.Random(1, 1, 3), optest.Random(2, 1, 64))), make([]int, g.Size())))
		optest.Must(train.New(model, loss.MSE(), sgd(), train.Metrics(seen), Across(g)).Fit(t.Context(), loaderOf(twins, g.Size())))
		for rank := 1; rank < g.Size(); rank++ {
			if slices.Equal(outputs[rank], outputs[rank-1]) {
				t.Errorf("ranks %d and %d have the same mask", rank-1, rank)
			}
		}
	})
}

func TestBucketsLeaveDuringTheBackwardPass(t *testing.T) {
	inProcess(t, 2, func(t *testing.T, g *Group, w *wire) {
		first := layers.NewDense(3, 400)
		model := optest.Must(nn.NewModel(nn.Chain(first, layers.NewDense(400, 400), layers.NewDense(400, 400), layers.NewDense(400, 4)), nn.Float64()))
		var early []bool
		w.onSum = func(kernel.Buffer) { early = append(early, optest.Floats(optest.Must(first.Weight.Grad()))[0] == 0) }
		optest.Must(train.New(model, loss.CrossEntropy(), sgd(), Across(g)).Step(optest.Must(points(2).Batch([]int{g.Rank()}))...))
		if want := []bool{true, true, false}; !slices.Equal(early, want) {
			t.Errorf("whether each bucket left before the first layer had its gradient: %v, want %v", early, want)
		}
	})
}

func TestOnlyUsedRowsTravelAndOnlyOnceAnUpdate(t *testing.T) {
	for _, steps := range []int{1, 2} {
		inProcess(t, 2, func(t *testing.T, g *Group, w *wire) {
			floats := 0
			w.onSum = func(b kernel.Buffer) { floats += b.Len }
			trainer := train.New(modelOn(t, g, lookUp()), loss.CrossEntropy(), adam(), train.Accumulate(steps), Across(g))
			for range steps {
				optest.Must(trainer.Step(optest.Must(words(9).Batch([]int{0, 1 + g.Rank(), 7}))...))
			}
			if want := 3*3 + 3*4 + 4; floats != want {
				t.Errorf("%d floats were summed, want %d: three rows and the dense layer", floats, want)
			}
		})
	}
}
