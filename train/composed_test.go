package train_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/composed"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func inBatches(d data.Dataset, size int) *data.Loader {
	return optest.Must(data.FromDataset(d, data.BatchSize(size)))
}

// wantAsOneBatch compares scores and an accumulated update, at several batch sizes, with those of one batch.
func wantAsOneBatch(t *testing.T, d data.Dataset, build func(...train.Option) (*nn.Model, *train.Trainer)) {
	t.Helper()
	all := inBatches(d, d.Len()).Epoch()
	all.Next()
	whole, trainer := build()
	want := optest.Must(trainer.Step(all.Batch()...))
	for _, size := range []int{1, 2, 5, d.Len()} {
		loader := inBatches(d, size)
		model, trainer := build(train.Accumulate(loader.Len()))
		scores := optest.Must(trainer.Evaluate(context.Background(), loader))
		history := optest.Must(trainer.Fit(context.Background(), loader))
		optest.Close(t, fmt.Sprint("the losses in batches of ", size), vector(scores.Loss, history[0].Train.Loss), vector(want, want), 1e-9)
		optest.Close(t, fmt.Sprint("the weights after batches of ", size), vector(weightsOf(model)...), vector(weightsOf(whole)...), 1e-9)
	}
}

func TestComposedLossesActAsOneBatch(t *testing.T) {
	for _, d := range optest.Devices() {
		for name, observe := range composed.Losses() {
			t.Run(name, func(t *testing.T) {
				wantAsOneBatch(t, composed.Dataset(), func(options ...train.Option) (*nn.Model, *train.Trainer) {
					model := optest.Must(nn.NewModel(composed.Net(), nn.Seed(1), nn.Float64(), nn.On(d)))
					return model, train.NewCustom(model, observe, solver.NewSGD(0.1), options...)
				})
			})
		}
	}
}

func TestLossesOfStockOpsActAsOneBatch(t *testing.T) {
	d := optest.Must(data.Arrays(optest.Random(1, 7, 3), optest.Random(2, 7, 4)))
	for name, reduce := range map[string]func(*nn.Node) *nn.Node{
		"sum":  func(x *nn.Node) *nn.Node { return nn.Must(gorgonia.Sum(x)) },
		"mean": func(x *nn.Node) *nn.Node { return nn.Must(gorgonia.Mean(x)) },
		"a sum of row means": func(x *nn.Node) *nn.Node {
			return nn.Must(op.Sum(nn.Must(gorgonia.Mean(x, 1))))
		},
		"both": func(x *nn.Node) *nn.Node {
			half := nn.Must(gorgonia.Mul(nn.Must(gorgonia.Sum(x)), gorgonia.NewConstant(0.5)))
			return nn.Must(gorgonia.Add(half, nn.Must(op.Mean(x))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantAsOneBatch(t, d, func(options ...train.Option) (*nn.Model, *train.Trainer) {
				model := optest.Must(nn.NewModel(composed.Net(), nn.Seed(1), nn.Float64()))
				cost := func(y, target *nn.Node) (*nn.Node, error) {
					return reduce(nn.Must(loss.MSE(loss.None)(y, target))), nil
				}
				return model, train.New(model, cost, solver.NewSGD(0.1), options...)
			})
		})
	}
}

func TestTimeMajorLossesActAsOneBatch(t *testing.T) {
	d := optest.Must(data.ArraysAlong(1, optest.Random(1, 5, 7, 3), optest.Random(2, 5, 7, 4)))
	for name, reduce := range map[string]func(*nn.Node) *nn.Node{
		"a mean of sums over time": func(x *nn.Node) *nn.Node { return nn.Must(op.Mean(nn.Must(op.Sum(x, 0)))) },
		"a sum of means over time": func(x *nn.Node) *nn.Node { return nn.Must(op.Sum(nn.Must(op.Mean(x, 0)))) },
		"a sum over the batch size": func(x *nn.Node) *nn.Node {
			return nn.Must(op.Div(nn.Must(op.Sum(x)), nn.Must(op.Scalar(x, float64(x.Shape()[1])))))
		},
	} {
		cost := func(y, target *nn.Node) (*nn.Node, error) {
			return reduce(nn.Must(loss.MSE(loss.None)(y, target))), nil
		}
		for kind, net := range map[string]func() nn.Layer{
			"recurrent":    func() nn.Layer { return rnn.NewGRU(3, 4) },
			"step by step": composed.Net,
		} {
			build := func(options ...train.Option) (*nn.Model, *train.Trainer) {
				model := optest.Must(nn.NewModel(net(), nn.Seed(1), nn.Float64()))
				return model, train.New(model, cost, solver.NewSGD(0.1), options...)
			}
			t.Run(name+", "+kind, func(t *testing.T) {
				wantAsOneBatch(t, d, build)
				_, trainer := build(train.Metrics(train.Average("cost", cost)))
				scores := optest.Must(trainer.Evaluate(t.Context(), inBatches(d, 3)))
				optest.Close(t, "the metric", vector(scores.Metrics["cost"]), vector(scores.Loss), 1e-9)
			})
		}
	}
}

func TestCTCOverPaddedBatchesActsAsOneBatch(t *testing.T) {
	var inputs, labels []data.Value
	for i := range 7 {
		inputs = append(inputs, optest.Random(uint64(i), 3+i%3, 3))
		labels = append(labels, optest.Of([]int{1 + i%3, 1, 2}[:1+i%3], 1+i%3))
	}
	d := optest.Must(data.Zip(optest.Must(data.Sequences(inputs, data.Padding{Lengths: true})),
		optest.Must(data.Sequences(labels, data.Padding{Layout: data.BatchFirst}))))
	for _, net := range []func() nn.Layer{composed.Net, func() nn.Layer { return rnn.NewGRU(3, 4) }} {
		wantAsOneBatch(t, d, func(options ...train.Option) (*nn.Model, *train.Trainer) {
			model := optest.Must(nn.NewModel(net(), nn.Seed(1), nn.Float64()))
			return model, train.NewCustom(model, func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
				cost, err := loss.CTC(loss.Lengths(batch[1], nil))(optest.Must(s.Forward(batch[0]))[0], batch[2])
				return train.Observation{Loss: cost}, err
			}, solver.NewSGD(0.1), options...)
		})
	}
}

// The last batch has one sample, so both axes of its target are as long as the samples'.
func TestALossOfTheLastStepActsAsOneBatch(t *testing.T) {
	inputs := optest.Must(data.ArraysAlong(1, optest.Random(1, 5, 7, 3)))
	targets := optest.Must(data.Arrays(optest.Random(2, 7, 1)))
	cost := func(y, target *nn.Node) (*nn.Node, error) {
		return op.Scale(nn.Must(loss.MSE(loss.Sum)(y, target)), 1/float64(y.Shape()[0]))
	}
	wantAsOneBatch(t, optest.Must(data.Zip(inputs, targets)), func(options ...train.Option) (*nn.Model, *train.Trainer) {
		model := optest.Must(nn.NewModel(rnn.NewGRU(3, 1, rnn.LastStep()), nn.Seed(1), nn.Float64()))
		return model, train.New(model, cost, solver.NewSGD(0.1), options...)
	})
}

func TestALossOfTheWholeBatchCannotAccumulate(t *testing.T) {
	x, y := optest.Random(1, 4, 3), optest.Random(2, 4, 4)
	mse := func(y, target *nn.Node) *nn.Node { return nn.Must(loss.MSE()(y, target)) }
	for name, cost := range map[string]loss.Loss{
		"a root": func(y, target *nn.Node) (*nn.Node, error) { return op.Sqrt(mse(y, target)) },
		"a ratio": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Div(mse(y, target), nn.Must(op.Mean(nn.Must(op.Exp(y)))))
		},
		"the dice of a batch as one sample": func(y, target *nn.Node) (*nn.Node, error) {
			return loss.BinaryDice(1)(nn.Must(op.Reshape(y, 1, -1)), nn.Must(op.Of(target).Greater(0).Reshape(1, -1).Node()))
		},
		"a maximum": func(y, _ *nn.Node) (*nn.Node, error) { return op.Max(y) },
		"pairs":     func(y, target *nn.Node) (*nn.Node, error) { return op.Mean(nn.Must(op.MatMulT(y, target))) },
		"over the larger of a count and 5": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Of(y).Sum().Div(op.Of(target).Abs().Sum().Maximum(5)).Node()
		},
		"a mean of squared batch means": func(y, _ *nn.Node) (*nn.Node, error) {
			return op.Mean(nn.Must(op.Pow(nn.Must(op.Mean(y, 0)), 2)))
		},
		"over a maximum": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Div(mse(y, target), nn.Must(op.Max(target)))
		},
		"over a count plus 1": func(y, target *nn.Node) (*nn.Node, error) {
			count := nn.Must(op.Sum(nn.Must(op.Abs(target))))
			return op.Div(nn.Must(op.Sum(y)), nn.Must(op.Add(count, nn.Must(op.Scalar(y, 1)))))
		},
		"a mean over a sum": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Div(mse(y, target), nn.Must(op.Sum(target)))
		},
		"a sum over a mean": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Div(nn.Must(op.Sum(y)), nn.Must(op.Mean(target)))
		},
		"an odd scale": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Div(mse(y, target), nn.Must(op.Scalar(y, math.Sqrt(float64(y.Shape()[0])))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			model := optest.Must(nn.NewModel(composed.Net(), nn.Seed(1), nn.Float64()))
			optest.Must(train.New(model, cost, solver.NewSGD(0.1)).Step(x, y))
			_, err := train.New(model, cost, solver.NewSGD(0.1), train.Accumulate(2)).Step(x, y)
			optest.WantError(t, err, "a part of the loss", "train.Accumulate", "Observation.Weight")

			optest.Must(train.NewCustom(model, func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
				value := nn.Must(cost(optest.Must(s.Forward(batch[0]))[0], batch[1]))
				return train.Observation{Loss: value, Weight: nn.Must(op.Scalar(value, 4))}, nil
			}, solver.NewSGD(0.1), train.Accumulate(2)).Step(x, y))
		})
	}
}

func TestMetricsLeaveOutRowsThatAComposedLossIgnores(t *testing.T) {
	logits := tensor.New(tensor.WithShape(4, 3), tensor.WithBacking([]float32{9, 0, 0, 0, 9, 0, 9, 0, 0, 0, 9, 0}))
	loader := optest.Must(data.NewLoader(logits, optest.Of([]int{0, 1, 2, 2}, 4), data.BatchSize(3)))
	ce := func(r loss.Reduction, y, target *nn.Node) *nn.Node {
		return nn.Must(loss.CrossEntropy(loss.Ignore(2), r)(y, target))
	}
	for name, cost := range map[string]loss.Loss{
		"scaled": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Mul(ce(loss.Mean, y, target), nn.Must(op.Scalar(y, 0.5)))
		},
		"second": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Add(nn.Must(op.Mean(y)), ce(loss.Sum, y, target))
		},
		"focal": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Mean(nn.Must(op.Pow(ce(loss.None, y, target), 2)))
		},
		"reshaped": func(y, target *nn.Node) (*nn.Node, error) {
			return op.Neg(ce(loss.Mean, nn.Must(op.Reshape(y, 1, -1, 3)), nn.Must(op.Reshape(target, 1, -1))))
		},
	} {
		model := optest.Must(nn.NewModel(layers.Dropout(0)))
		trainer := train.New(model, cost, solver.NewSGD(0.1), train.Metrics(train.Accuracy(), train.Perplexity()))
		scores := optest.Must(trainer.Evaluate(context.Background(), loader))
		optest.Close(t, name, vector(scores.Metrics["accuracy"], scores.Metrics["perplexity"]), vector(1, 1+2*math.Exp(-9)), 1e-6)
	}
}

func TestAverageOfAComposedLossIgnoresTheBatchSize(t *testing.T) {
	d := optest.Must(data.Arrays(optest.Random(1, 7, 3), optest.Random(2, 7, 4)))
	mixed := func(y, target *nn.Node) (*nn.Node, error) {
		return op.Sub(nn.Must(loss.MAE(loss.Sum)(y, target)), nn.Must(loss.MSE()(y, target)))
	}
	model := optest.Must(nn.NewModel(composed.Net(), nn.Seed(1), nn.Float64()))
	trainer := train.New(model, mixed, solver.NewSGD(0.1), train.Metrics(train.Average("mixed", mixed)))
	want := optest.Must(trainer.Evaluate(context.Background(), inBatches(d, 7))).Loss
	for _, size := range []int{1, 3, 7} {
		got := optest.Must(trainer.Evaluate(context.Background(), inBatches(d, size))).Metrics["mixed"]
		optest.Close(t, fmt.Sprint("batches of ", size), vector(got), vector(want), 1e-12)
	}
}

func TestAMetricMayReadANodeThatTheObserverKept(t *testing.T) {
	var kept *nn.Node
	observe := func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
		y := optest.Must(s.Forward(batch[0]))[0]
		kept = nn.Must(op.Sum(y))
		return train.Observation{Output: y, Target: batch[0], Loss: nn.Must(op.Scale(kept, 0.5))}, nil
	}
	total := train.Metric{Name: "total", Observe: func(train.Observation) (*nn.Node, error) { return kept, nil },
		Add: func(total, batch []float64) []float64 { return append(total, batch...) }}
	trainer := train.NewCustom(optest.Must(nn.NewModel(layers.ReLU())), observe, solver.NewSGD(0.1), train.Metrics(total))
	scores := optest.Must(trainer.Evaluate(context.Background(), inBatches(optest.Must(data.Arrays(vector(1, 2, 3))), 2)))
	optest.Close(t, "the loss and the totals", vector(append(scores.Totals["total"], scores.Loss)...), vector(3, 3, 3), 0)
}
