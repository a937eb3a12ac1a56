package conformance

import (
	"context"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func init() {
	register("one_cycle", oneCycle)
	register("plateau", plateau)
	for _, size := range []int{1, 5, 100} {
		register("label_metrics", func(c *trial) { evaluate(c, size, loss.BCEWithLogits(), classMetrics()...) })
		register("class_metrics", func(c *trial) { evaluate(c, size, loss.CrossEntropy(), classMetrics()...) })
		register("r2", func(c *trial) { evaluate(c, size, loss.MSE(), train.R2()) })
	}
}

func classMetrics() []train.Metric {
	all := []train.Metric{train.Accuracy()}
	for _, a := range []train.Averaging{train.Macro(), train.Micro(), train.Weighted()} {
		all = append(all, train.Precision(a), train.Recall(a), train.F1(a), train.IoU(a), train.ROCAUC(a))
	}
	return all
}

// evaluate reports each metric of the output "x", in batches of a size.
func evaluate(c *trial, size int, cost loss.Loss, metrics ...train.Metric) {
	model := must(nn.NewModel(nn.Chain(), c.way.Options()...))
	loader := must(data.FromDataset(must(data.Arrays(c.input("x"), c.input("target"))), data.BatchSize(size)))
	scores := must(train.New(model, cost, solver.NewSGD(1), train.Metrics(metrics...)).Evaluate(context.Background(), loader))
	for name, value := range scores.Metrics {
		c.outputs[name] = optest.Of([]float64{value})
	}
}

func oneCycle(c *trial) {
	var a struct {
		Updates int      `json:"total_steps"`
		Rising  *float64 `json:"pct_start"`
		First   float64  `json:"div_factor"`
		Last    float64  `json:"final_div_factor"`
	}
	c.attrs(&a)
	options := withOption([]train.CycleOption{}, a.Rising, train.Rising)
	if a.First != 0 {
		options = append(options, train.Divisors(a.First, a.Last))
	}
	rates := make([]float64, a.Updates)
	for update := range rates {
		rates[update] = train.OneCycle(0.5, a.Updates, options...)(update)
	}
	c.outputs["y"] = optest.Of(rates, len(rates))
}

// plateau reports the rate of each epoch of a fit that is judged by "scores".
func plateau(c *trial) {
	var a struct {
		Factor             float64
		Patience, Cooldown int
		Mode               string
		Threshold          *float64
		MinRate            *float64 `json:"min_lr"`
	}
	c.attrs(&a)
	options := withOption([]train.PlateauOption{train.Cooldown(a.Cooldown)}, a.Threshold, train.Threshold)
	scores, sign := optest.Floats(c.input("scores")), choose(c, a.Mode, map[string]float64{"min": 1, "max": -1})
	model, sgd := must(nn.NewModel(layers.NewDense(1, 1), c.way.Options()...)), solver.NewSGD(0.5)
	x := values{"float", []int{1, 1}, []number{0}}.dense(c.way.Dtype)
	var rates []float64
	must(train.New(model, loss.MSE(), sgd).Fit(context.Background(), must(data.FromDataset(must(data.Arrays(x, x)))),
		train.Epochs(len(scores)), train.JudgeBy(func(e train.Epoch) float64 { return sign * scores[e.Number-1] }),
		train.ReduceOnPlateau(a.Factor, a.Patience, withOption(options, a.MinRate, train.MinRate)...),
		train.AfterStep(func(int, float64) error { rates = append(rates, sgd.Rate()); return nil })))
	c.outputs["y"] = optest.Of(rates, len(rates))
}
