package layers_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestStructureValues(t *testing.T) {
	net := nn.Chain(layers.NewParallel(-1, layers.NewResidual(layers.ReLU()), nn.Chain()), layers.Reshape(-1, 2), layers.Permute(0, 2, 1))
	got := optest.CheckLayer(t, func() nn.Layer { return net }, optest.Of([]float64{-1, 3}, 1, 2))
	optest.Close(t, "output", got.Outputs[0], optest.Of([]float64{-1, -1, 6, 3}, 1, 2, 2), 0)
}

func TestStructureGradientsAndNames(t *testing.T) {
	got := optest.CheckLayer(t, func() nn.Layer {
		return &layers.Residual{Body: layers.NewParallel(1, layers.NewDense(3, 1), layers.NewDense(3, 4)), Skip: layers.NewDense(3, 5)}
	}, optest.Random(1, 2, 3))
	if got.ParamGrads["body.1.weight"] == nil || got.ParamGrads["skip.bias"] == nil {
		t.Fatalf("parameters are %v", got.ParamGrads)
	}
}

func TestResidualDoesNotBroadcast(t *testing.T) {
	_, err := optest.Must(nn.NewModel(layers.NewResidual(layers.NewDense(3, 1)))).Predict(optest.Random32(1, 2, 3))
	optest.WantError(t, err, "Residual", "[2 1]", "[2 3]")
}
