package loss_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
)

func TestFocalAndDiceTakeEveryFormOfTarget(t *testing.T) {
	logits, hard := optest.Random(1, 2, 2, 3), optest.Of([]int{2, 1, 0, 2}, 2, 2)
	hot := optest.Must(onehot.FromIndices(hard, 3))
	soft := optest.Of(optest.Must(nn.Float64s(hot)), 2, 2, 3)
	for i, options := range [][]loss.ClassOption{{}, {loss.Ignore(1)}, {loss.None, loss.ClassWeights(1, 2, 0.5), loss.Ignore(0)}} {
		for name, l := range map[string]loss.Loss{"focal": loss.Focal(1.5, options...), "dice": loss.Dice(1, options...)} {
			want := optest.Check(t, asFunc(l), logits, hard).Outputs[0]
			optest.Close(t, fmt.Sprint(name, i, " of one-hot"), optest.Check(t, asFunc(l), logits, hot).Outputs[0], want, 1e-14)
			optest.Close(t, fmt.Sprint(name, i, " of probabilities"), valueOf(l, logits, soft), want, 1e-14)
		}
	}
}

func TestFocalIsFiniteWhereTheOutputIsCertain(t *testing.T) {
	logits := optest.Of([]float64{900, -900, 900, -900}, 2, 2)
	for _, w := range optest.Ways() {
		for _, c := range []struct {
			loss   loss.Loss
			target nn.Value
			want   []float64
		}{
			{loss.Focal(0.5, loss.Sum), optest.Of([]int{0, 1}, 2), []float64{0, 0, 1, -1}},
			{loss.BinaryFocal(0.5, loss.Sum), optest.Of([]float64{1, 0, 0, 1}, 2, 2), []float64{0, 0, 1, -1}},
		} {
			net := asFunc(c.loss)
			model := optest.Must(nn.NewNetworkModel(net, w.Options()...))
			got := optest.Must(w.Run(model, net, nn.Evaluation, []nn.Value{logits, c.target}, []nn.Value{optest.Of([]float64{1})}))
			optest.Close(t, fmt.Sprint(w, " loss"), got.Outputs[0], optest.Of([]float64{1800}), 1e-6)
			optest.Close(t, fmt.Sprint(w, " gradient"), got.InputGrads[0], optest.Of(c.want, 2, 2), 1e-6)
		}
	}
}

func TestBadSettingsOfNewerLosses(t *testing.T) {
	x, classes, labels := optest.Random(1, 2, 3), optest.Of([]int{0, 1}, 2), optest.Of(make([]float64, 6), 2, 3)
	wantErrorOnEachDevice(t, loss.Focal(-1), x, classes, "gamma is -1")
	wantErrorOnEachDevice(t, loss.Focal(2, loss.Smoothing(0.1)), x, classes, "Smoothing")
	wantErrorOnEachDevice(t, loss.Dice(0), x, classes, "smooth is 0")
	wantErrorOnEachDevice(t, loss.Dice(1, loss.Ignore(255)), x, optest.Of([]int{255, 7}, 2), "index 7")
	wantErrorOnEachDevice(t, loss.Dice(1, loss.ClassAxis(0)), x, optest.Of([]int{0, 1, 1}, 3), "samples along the first axis")
	wantErrorOnEachDevice(t, loss.BinaryDice(1), x, x, "want from 0 to 1")
	wantErrorOnEachDevice(t, loss.BinaryFocal(2, loss.Alpha(2)), x, labels, "alpha is 2")
	wantErrorOnEachDevice(t, loss.BCEWithLogits(loss.PositiveWeight(1, 2)), x, labels, "2 positive weights", "[2 3]")
	wantErrorOnEachDevice(t, loss.BCEWithLogits(loss.PositiveWeight(math.NaN())), x, labels, "weight NaN")
	wantErrorOnEachDevice(t, func(a, b *nn.Node) (*nn.Node, error) { return loss.Triplet(1)(a, a, b) },
		x, optest.Random(1, 3), "[2 3], [2 3] and [3]")
}
