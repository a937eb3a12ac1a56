package loss_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

func valueOf(l loss.Loss, output, target nn.Value) nn.Value {
	return optest.Must(optest.Must(nn.NewNetworkModel(asFunc(l), nn.Float64())).Run(nil, output, target))[0]
}

var probabilities = optest.Of([]float64{0.25, 0.5, 0.25, 0.125, 0.125, 0.75}, 2, 3)

func TestSoftTargetsAgreeWithHardOnes(t *testing.T) {
	logits, hard, soft := optest.Random(1, 3, 3), optest.Of([]int{2, 1, 0}, 3), optest.Of([]float64{0, 0, 1, 0, 1, 0, 1, 0, 0}, 3, 3)
	weights := loss.ClassWeights(1, 2, 0.5)
	for i, options := range [][]loss.ClassOption{
		{}, {loss.Ignore(1), loss.Smoothing(0.2)}, {loss.Sum, weights}, {loss.None, weights, loss.Ignore(1), loss.Smoothing(0.2)},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			l := loss.CrossEntropy(options...)
			optest.Close(t, "the loss", valueOf(l, logits, soft), valueOf(l, logits, hard), 1e-14)
			optest.Check(t, asFunc(l), optest.Random(2, 2, 3), probabilities)
		})
	}
}

func TestSoftTargets(t *testing.T) {
	even := optest.Of(make([]float64, 6), 2, 3)
	optest.Close(t, "the weighted mean", valueOf(loss.CrossEntropy(loss.ClassWeights(4, 2, 0)), even, probabilities),
		optest.Of([]float64{(2 + 0.75) / 2 * math.Log(3)}), 1e-14)
	masked, certain := optest.Of([]float64{math.Inf(-1), 5}, 2), optest.Of([]float64{0, 1}, 2)
	optest.Close(t, "a masked class", valueOf(loss.CrossEntropy(), masked, certain), optest.Of([]float64{0}), 0)
	optest.Close(t, "everything ignored", valueOf(loss.CrossEntropy(loss.Ignore(1)), masked, certain), optest.Of([]float64{0}), 0)
}

func TestKL(t *testing.T) {
	optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(loss.KL()(nn.Must(op.LogSoftmax(in[0], -1)), in[1]))
	}, optest.Random(1, 2, 3), probabilities)
	output := optest.Of([]float64{math.Log(0.25), math.Log(0.75), math.Inf(-1), 0, math.Inf(-1), 0}, 3, 2)
	target := optest.Of([]float64{0.5, 0.5, 0, 1, 0.5, 0.5}, 3, 2)
	optest.Close(t, "the terms", valueOf(loss.KL(loss.None), output, target), optest.Of([]float64{math.Log(4.0/3) / 2, 0, math.Inf(1)}, 3), 1e-15)
}

func TestHuberAndBCE(t *testing.T) {
	got := optest.Check(t, asFunc(loss.Huber(2, loss.None)), optest.Of([]float64{1, -5}, 2), optest.Of([]float64{0, 0}, 2))
	optest.Close(t, "huber", got.Outputs[0], optest.Of([]float64{0.5, 8}, 2), 0)
	_, err := optest.Must(nn.NewNetworkModel(asFunc(loss.Huber(0)))).Run(nil, probabilities, probabilities)
	optest.WantError(t, err, "huber", "delta is 0")

	optest.Check(t, asFunc(loss.BCEWithLogits()), optest.Random(1, 2, 3), probabilities)
	tiny := optest.Floats(valueOf(loss.BCEWithLogits(loss.None), optest.Of([]float64{50, -50}, 2), optest.Of([]float64{1, 0}, 2)))
	optest.Close(t, "the terms over e^-50", optest.Of([]float64{tiny[0] * math.Exp(50), tiny[1] * math.Exp(50)}, 2), optest.Of([]float64{1, 1}, 2), 1e-14)
}
