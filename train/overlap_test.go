package train_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/train"
)

func wantMetrics(t *testing.T, got train.Scores, want map[string]float64) {
	t.Helper()
	if len(got.Metrics) != len(want) {
		t.Fatalf("got the metrics %v, want %v", got.Metrics, want)
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		optest.Close(t, name, vector(got.Metrics[name]), vector(want[name]), 1e-9)
	}
}

func TestMetricsOfASegmentation(t *testing.T) {
	// The best classes of the 4 pixels are 0, 1, 1 and 0. Class 2 never occurs.
	logits := optest.Of([]float64{2, 0, 0, 3, 0, 1, 2, 0, -9, -9, -9, -9}, 1, 3, 2, 2)
	target := optest.Of([]int{0, 0, 1, 255}, 1, 2, 2)
	options := []loss.ClassOption{loss.ClassAxis(1), loss.Ignore(255)}
	for _, d := range optest.Devices() {
		for _, cost := range []loss.Loss{loss.CrossEntropy(options...), loss.Focal(2, options...), loss.Dice(1, options...)} {
			scores := optest.Must(scoresOf(t, d, cost, logits, target, train.IoU(), train.Accuracy(), train.ROCAUC(),
				train.Precision(train.OfClass(1)), train.Recall(train.OfClass(1))))
			wantMetrics(t, scores, map[string]float64{
				"iou": 0.5, "accuracy": 2.0 / 3, "roc auc": 1, "precision of class 1": 0.5, "recall of class 1": 1})
		}
	}
}

func TestTheAxisOfLabels(t *testing.T) {
	run := func(cost loss.Loss, metric train.Metric, shape ...int) (train.Scores, error) {
		logits, target := []float64{1, 1, 1, -1, 1, -1, -1, -1}, []float64{1, 1, 1, 1, 0, 0, 0, 0}
		return scoresOf(t, device.CPU(), cost, optest.Of(logits, shape...), optest.Of(target, shape...), metric)
	}
	for _, shape := range [][]int{{8}, {8, 1}, {2, 4, 1}, {2, 1, 2, 2}} {
		wantMetrics(t, optest.Must(run(loss.BCEWithLogits(), train.IoU(), shape...)), map[string]float64{"iou": 0.6})
	}
	for _, cost := range []loss.Loss{loss.BinaryFocal(2, loss.ClassAxis(1)), loss.BinaryDice(1, loss.ClassAxis(1))} {
		wantMetrics(t, optest.Must(run(cost, train.IoU(), 1, 2, 2, 2)), map[string]float64{"iou": 0.75 / 2})
	}
	wantMetrics(t, optest.Must(run(loss.BinaryDice(1), train.IoU(train.Micro()), 2, 2, 2)), map[string]float64{"micro iou": 0.6})
	_, err := run(loss.BCEWithLogits(), train.F1(), 2, 2, 2)
	optest.WantError(t, err, "metric f1", "[2 2 2]", "loss.ClassAxis", "train.Micro")
	_, err = run(loss.BCEWithLogits(), train.ROCAUC(train.OfClass(4)), 2, 4)
	optest.WantError(t, err, "class 4", "has 4")
}

func TestLabelsThatNeverOccur(t *testing.T) {
	logits, target := optest.Of([]float64{1, -1, -1, -2}, 2, 2), optest.Of([]float64{1, 0, 0, 0}, 2, 2)
	scores := optest.Must(scoresOf(t, device.CPU(), loss.BCEWithLogits(), logits, target,
		train.F1(), train.IoU(), train.ROCAUC(), train.ROCAUC(train.OfClass(1))))
	wantMetrics(t, scores, map[string]float64{"f1": 0.5, "iou": 1, "roc auc": 1, "roc auc of class 1": math.NaN()})
	if got := fmt.Sprint(scores.Totals["roc auc"]); got != "[0 1 1 0 0]" {
		t.Errorf("the finished total is %s, want no scores in it", got)
	}
}

func TestROCAUCTellsApartProbabilitiesNearOne(t *testing.T) {
	var logits nn.Value = optest.Of([]float64{0, 60, 0, 50}, 2, 2)
	scores := optest.Must(scoresOf(t, device.CPU(), loss.CrossEntropy(), logits, optest.Of([]int{1, 0}, 2), train.ROCAUC()))
	wantMetrics(t, scores, map[string]float64{"roc auc": 1})
}
