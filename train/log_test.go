package train_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/composed"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestLoggedNodesAddUpAsLossesDo(t *testing.T) {
	observe := func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
		y := optest.Must(s.Forward(batch[0]))[0]
		ce, errors := nn.Must(loss.CrossEntropy(loss.Ignore(2))(y, batch[1])), nn.Must(loss.MSE(loss.None)(y, batch[2]))
		log := map[string]*nn.Node{"ce": ce, "é→": errors, "sum": nn.Must(op.Sum(errors)), "class": batch[1]}
		return train.Observation{Loss: ce, Output: y, Target: batch[2], Log: log}, nil
	}
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewModel(composed.Net(), nn.Seed(1), nn.Float64(), nn.On(d)))
		trainer := train.NewCustom(model, observe, solver.NewSGD(0), train.Metrics(train.Average("mse", loss.MSE())))
		whole := optest.Must(trainer.Evaluate(t.Context(), inBatches(composed.Dataset(), 100)))
		mse := whole.Metrics["mse"]
		for _, size := range []int{1, 4} {
			history := optest.Must(trainer.Fit(t.Context(), inBatches(composed.Dataset(), size)))
			wantMetrics(t, history[0].Train,
				map[string]float64{"ce": whole.Loss, "mse": mse, "é→": mse, "sum": 44 * mse, "class": 18.0 / 11})
		}
	}
}

func TestLogLosses(t *testing.T) {
	model := optest.Must(nn.NewModel(layers.NewDense(3, 4), nn.Float64()))
	loader := inBatches(optest.Must(data.Arrays(optest.Random(1, 5, 3), optest.Random(2, 5, 4))), 2)
	evaluate := func(options ...train.Option) (train.Scores, error) {
		return train.New(model, loss.MSE(), solver.NewSGD(0), options...).Evaluate(t.Context(), loader)
	}
	scores := optest.Must(evaluate(train.LogLosses("mse")))
	wantMetrics(t, scores, map[string]float64{"mse": scores.Loss})
	_, err := evaluate(train.LogLosses("a", "b"))
	optest.WantError(t, err, "train.LogLosses", "1 losses")
	_, err = evaluate(train.LogLosses("r2"), train.Metrics(train.R2()))
	optest.WantError(t, err, `cannot log "r2"`)
}
