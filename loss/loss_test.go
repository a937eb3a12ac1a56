package loss_test

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

func asFunc(f loss.Loss) optest.Func {
	return func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(f(in[0], in[1])) }
}

func TestCrossEntropyGradients(t *testing.T) {
	for _, reduction := range []loss.Reduction{loss.Mean, loss.Sum, loss.None} {
		for _, options := range [][]loss.ClassOption{{reduction}, {reduction, loss.Ignore(1), loss.Smoothing(0.2), loss.ClassWeights(1, 2, 0.5)}} {
			optest.Check(t, asFunc(loss.CrossEntropy(options...)), optest.Random(1, 4, 2, 3), optest.RandomOneHot(1, 3, 4, 2))
		}
	}
}

func TestCrossEntropyValues(t *testing.T) {
	logits := optest.Of([]float64{0, math.Log(3), 110, 0, math.Inf(-1), 1}, 3, 2)
	got := optest.Check(t, asFunc(loss.CrossEntropy(loss.None)), logits, optest.Of([]int{1, 1, 1}, 3))
	optest.Close(t, "the losses", got.Outputs[0], optest.Of([]float64{-math.Log(0.75), 110, 0}, 3), 1e-14)
}

func TestEveryTargetIgnoredGivesZero(t *testing.T) {
	got := optest.Check(t, asFunc(loss.CrossEntropy(loss.Ignore(2))), optest.Random(1, 2, 3), optest.Of([]int{2, 2}, 2))
	optest.Close(t, "the loss", got.Outputs[0], optest.Of([]float64{0}), 0)
	optest.Close(t, "the gradient", got.InputGrads[0], optest.Of(make([]float64, 6), 2, 3), 0)
}

func TestMSE(t *testing.T) {
	got := optest.Check(t, asFunc(loss.MSE()), optest.Of([]float64{1, 2}, 2), optest.Of([]float64{0, 5}, 2))
	optest.Close(t, "the loss", got.Outputs[0], optest.Of([]float64{5}), 0)
}

func TestBadTargetsAndOptions(t *testing.T) {
	hot := optest.RandomOneHot(1, 3, 4)
	for _, c := range []struct {
		loss   loss.Loss
		target nn.Value
		parts  []string
	}{
		{loss.MSE(), optest.Random32(1, 4, 1), []string{"mse", "[4 1]", "[4 3]"}},
		{loss.MSE(7), hot, []string{"reduction 7"}},
		{loss.CrossEntropy(), optest.RandomOneHot(1, 2, 4), []string{"cross-entropy", "[4 2]", "[4 3]"}},
		{loss.CrossEntropy(), optest.Of([]int{0, 1, 2, 0}, 4, 1), []string{"[4 1]", "want [4]"}},
		{loss.CrossEntropy(), optest.Of([]int{0, 1, 3, 0}, 4), []string{"cross-entropy", "index 3 at position 2"}},
		{loss.CrossEntropy(loss.ClassAxis(2)), hot, []string{"axis 2", "[4 3]"}},
		{loss.CrossEntropy(loss.Smoothing(2)), hot, []string{"smoothing is 2"}},
		{loss.CrossEntropy(loss.ClassWeights(1, 2)), hot, []string{"2 class weights for 3"}},
		{loss.CrossEntropy(loss.ClassWeights(1, -2, 1)), hot, []string{"class 1 has weight -2"}},
	} {
		_, err := optest.Must(nn.NewNetworkModel(asFunc(c.loss))).Run(nil, optest.Random32(1, 4, 3), c.target)
		optest.WantError(t, err, c.parts...)
	}
}

func ExampleCrossEntropy() {
	g := gorgonia.NewGraph()
	logits := gorgonia.NewMatrix(g, gorgonia.Float32, gorgonia.WithShape(1, 4), gorgonia.WithInit(gorgonia.Zeroes()))
	target, _ := op.Constant(g, tensor.New(tensor.WithShape(1), tensor.WithBacking([]int{2})))
	cost, _ := loss.CrossEntropy()(logits, target)
	_ = gorgonia.NewTapeMachine(g).RunAll()
	fmt.Printf("%.4f\n", cost.Value().Data())
	// Output: 1.3863
}
