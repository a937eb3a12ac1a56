package train_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// shift is a model that starts as the identity.
type shift struct{ By *nn.Param }

func (l *shift) Params() []nn.NamedParam { return nn.ParamsOf(l) }

func (l *shift) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return op.Add(x, s.Param(l.By)) }

func scoresOf(t *testing.T, d *device.Device, cost loss.Loss, logits, target nn.Value, metrics ...train.Metric) (train.Scores, error) {
	model := optest.Must(nn.NewModel(&shift{nn.NewParam(nil)}, nn.Float64(), nn.On(d)))
	trainer := train.New(model, cost, solver.NewSGD(1), train.Metrics(metrics...))
	return trainer.Evaluate(t.Context(), optest.Must(data.NewLoader(logits, target, data.BatchSize(3))))
}

func halved(l loss.Loss) loss.Loss {
	return func(output, target *nn.Node) (*nn.Node, error) { return op.Scale(nn.Must(l(output, target)), 0.5) }
}

func TestClassMetricsFollowTheLoss(t *testing.T) {
	// Row 1 is left out. The others give their targets the probabilities 4/7, 2/7 and 1/7.
	a, b := math.Log(4), math.Log(2)
	rows := []float64{a, b, 0, a, b, 0, 0, a, b, b, 0, a}
	mask := []float64{1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0}
	flat, planes := optest.Of(rows, 4, 3), optest.Of(rows, 4, 3, 1, 1)
	for name, c := range map[string]struct {
		cost           loss.Loss
		logits, target nn.Value
	}{
		"-100":         {loss.CrossEntropy(loss.Ignore(-100)), flat, optest.Of([]int32{0, -100, 2, 1}, 4)},
		"-1 in int8":   {loss.CrossEntropy(loss.Ignore(-1), loss.Sum), flat, optest.Of([]int8{0, -1, 2, 1}, 4)},
		"255":          {loss.CrossEntropy(loss.Ignore(255)), flat, optest.Of([]uint8{0, 255, 2, 1}, 4)},
		"scaled":       {halved(loss.CrossEntropy(loss.Ignore(-100))), flat, optest.Of([]int16{0, -100, 2, 1}, 4)},
		"padding":      {loss.CrossEntropy(loss.Ignore(-1)), flat, optest.Of(mask, 4, 3)},
		"axis":         {loss.CrossEntropy(loss.ClassAxis(1), loss.Ignore(255)), planes, optest.Of([]uint8{0, 255, 2, 1}, 4, 1, 1)},
		"axis of mask": {loss.CrossEntropy(loss.ClassAxis(1), loss.Ignore(-1)), planes, optest.Of(mask, 4, 3, 1, 1)},
	} {
		for _, d := range optest.Devices() {
			s, err := scoresOf(t, d, c.cost, c.logits, c.target, train.Accuracy(), train.TopK(2), train.Perplexity(), train.Confusion())
			optest.NoError(t, err)
			got := vector(s.Metrics["accuracy"], s.Metrics["top-2"], s.Metrics["perplexity"])
			optest.Close(t, name, got, vector(1.0/3, 2.0/3, 3.5), 1e-14)
			if got := fmt.Sprint([][]int(s.Confusion())); got != "[[1 0 0] [0 0 1] [0 1 0]]" {
				t.Errorf("%s: the confusion is %s", name, got)
			}
		}
	}
}

func TestMetricsOfIndependentLabels(t *testing.T) {
	bce := halved(loss.BCEWithLogits())
	logits, labels := []float64{2, 3, -1, 4, -2, -3, 1, -1}, []float64{1, 1, 0, 1, 0, 0, 1, 0}
	twoWrong := []uint8{1, 0, 0, 0, 0, 0, 1, 0}
	for _, d := range optest.Devices() {
		for _, shape := range [][]int{{4, 2}, {8, 1}, {8}, {2, 1, 2, 2}} {
			x := optest.Of(logits, shape...)
			perfect := optest.Must(scoresOf(t, d, bce, x, optest.Of(labels, shape...), train.Accuracy()))
			flawed := optest.Must(scoresOf(t, d, bce, x, optest.Of(twoWrong, shape...), train.Accuracy()))
			optest.Close(t, fmt.Sprint(shape), vector(perfect.Metrics["accuracy"], flawed.Metrics["accuracy"]), vector(1, 0.75), 0)
		}
		s := optest.Must(scoresOf(t, d, bce, optest.Of(logits, 8, 1), optest.Of(twoWrong, 8, 1), train.Confusion()))
		if got := fmt.Sprint([][]int(s.Confusion())); got != "[[4 2] [0 2]]" {
			t.Errorf("the confusion is %s", got)
		}

		x, y := optest.Of(logits, 4, 2), optest.Of(labels, 4, 2)
		for _, m := range []train.Metric{train.TopK(1), train.Confusion(), train.Perplexity()} {
			_, err := scoresOf(t, d, bce, x, y, m)
			optest.WantError(t, err, "label")
		}
		_, err := scoresOf(t, d, loss.MSE(), x, y, train.Accuracy())
		optest.WantError(t, err, "no distribution", "sum to 2")

		hot := optest.Must(onehot.FromIndices([]int{1, 1, 0, 1}, 2))
		s = optest.Must(scoresOf(t, d, bce, x, hot, train.Accuracy(), train.TopK(1)))
		optest.Close(t, "one-hot", vector(s.Metrics["accuracy"], s.Metrics["top-1"]), vector(0.75, 0.75), 0)
	}
}

func TestMetricsRefuseATargetThatIsNoClass(t *testing.T) {
	own := func(output, _ *nn.Node) (*nn.Node, error) { return op.Mean(output) }
	for _, d := range optest.Devices() {
		for _, m := range []train.Metric{train.Accuracy(), train.Confusion(), train.Perplexity()} {
			_, err := scoresOf(t, d, own, optest.Random(1, 2, 3), optest.Of([]int{0, -100}, 2), m)
			optest.WantError(t, err, "index -100 at position 1")
		}
	}
}

func TestABadTargetChangesNoWeight(t *testing.T) {
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewModel(layers.NewDense(2, 2), nn.Float64(), nn.On(d)))
		trainer, x := train.New(model, loss.CrossEntropy(), solver.NewSGD(1)), optest.Random(1, 1, 2)
		for range 3 { // a GPU replays a step that it has seen
			optest.Must(trainer.Step(x, optest.Of([]float64{0, 1}, 1, 2)))
			before := optest.Must(model.Predict(x))
			_, err := trainer.Step(x, optest.Of([]float64{1, 1}, 1, 2))
			optest.WantError(t, err, "sum to 2")
			optest.Close(t, "the model", optest.Must(model.Predict(x)), before, 0)
		}
	}
}

func TestClassMetricsFollowALossThatMovesTheAxes(t *testing.T) {
	for _, width := range []int{2, 3} { // with 2, every axis would fit
		logits, target := optest.Random(1, 4, 2, 2, width), make([]int, 4*2*width)
		for i := range target {
			target[i] = []int{0, 1, 1, 255, 0}[i%5]
		}
		scores := func(cost loss.Loss) nn.Value {
			s := optest.Must(scoresOf(t, optest.Devices()[0], cost, logits, optest.Of(target, 4, 2, width),
				train.Accuracy(), train.Perplexity()))
			return vector(s.Metrics["accuracy"], s.Metrics["perplexity"])
		}
		want := scores(loss.CrossEntropy(loss.ClassAxis(1), loss.Ignore(255)))
		optest.Close(t, "permuted", scores(func(y, target *nn.Node) (*nn.Node, error) {
			return loss.CrossEntropy(loss.Ignore(255))(nn.Must(op.Permute(y, 0, 2, 3, 1)), target)
		}), want, 1e-12)
		optest.Close(t, "flattened", scores(func(y, target *nn.Node) (*nn.Node, error) {
			rows := nn.Must(op.Reshape(nn.Must(op.Permute(y, 0, 2, 3, 1)), -1, 2))
			return loss.CrossEntropy(loss.Ignore(255))(rows, nn.Must(op.Reshape(target, -1)))
		}), want, 1e-12)
	}
}
