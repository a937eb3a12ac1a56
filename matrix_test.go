package nn_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/rnn"
)

// relaid replaces each matrix by one of the other layout, and returns the layer.
func relaid(layer nn.Layer, matrices ...**nn.Param) nn.Layer {
	for _, p := range matrices {
		if shape := (*p).Shape(); (*p).Transposed() {
			*p = nn.NewParam((*p).Init, shape...)
		} else {
			*p = nn.NewWeight((*p).Init, shape[0], shape[1])
		}
	}
	return layer
}

func TestMatricesOfEitherLayoutGiveTheSameResults(t *testing.T) {
	type matrices = []**nn.Param
	dense := func() (nn.Layer, matrices) { l := layers.NewDense(4, 4); return l, matrices{&l.Weight} }
	embedding := func() (nn.Layer, matrices) { l := layers.NewEmbedding(4, 4); return l, matrices{&l.Weight} }
	recurrent := func(kind rnn.Kind) func() (nn.Layer, matrices) {
		return func() (nn.Layer, matrices) {
			l := rnn.New(kind, 4, 4)
			return l, matrices{&l.Cells[0].WeightIH, &l.Cells[0].WeightHH}
		}
	}
	x, hot := optest.Random(1, 2, 4, 4), optest.RandomOneHot(2, 4, 2, 4)
	for name, c := range map[string]struct {
		build func() (nn.Layer, matrices)
		x     nn.Value
	}{
		"dense": {dense, x}, "dense, one-hot": {dense, hot}, "embedding": {embedding, hot}, "embedding, dense": {embedding, x},
		"RNN": {recurrent(rnn.Tanh), x}, "LSTM, one-hot": {recurrent(rnn.LSTM), hot},
		"cell": {func() (nn.Layer, matrices) {
			c := rnn.NewGRUCell(4, 3)
			return rnn.NewScan(c), matrices{&c.WeightIH, &c.WeightHH}
		}, x},
		"bag":       {func() (nn.Layer, matrices) { l := layers.NewEmbeddingBag(4, 4); return l, matrices{&l.Weight} }, hot},
		"positions": {func() (nn.Layer, matrices) { l := attention.NewPositions(4, 4); return l, matrices{&l.Weight} }, x},
		"attention": {func() (nn.Layer, matrices) {
			l := attention.NewMultiHead(4, 2)
			return l, matrices{&l.InProj.(*layers.Dense).Weight, &l.OutProj.(*layers.Dense).Weight}
		}, x},
		"layer norm": {func() (nn.Layer, matrices) {
			l := layers.NewLayerNormOver([]int{4, 4})
			l.Weight.Init, l.Bias.Init = nn.Normal(1), nn.Normal(1)
			return l, matrices{&l.Weight, &l.Bias}
		}, x},
		"RMS norm": {func() (nn.Layer, matrices) {
			l := layers.NewRMSNormOver([]int{4, 4})
			l.Weight.Init = nn.Normal(1)
			return l, matrices{&l.Weight}
		}, x},
	} {
		t.Run(name, func(t *testing.T) {
			want := optest.CheckLayer(t, func() nn.Layer { l, _ := c.build(); return l }, c.x)
			got := optest.CheckLayer(t, func() nn.Layer { l, all := c.build(); return relaid(l, all...) }, c.x)
			optest.Close(t, "the output", got.Outputs[0], want.Outputs[0], 1e-12)
			for param, grad := range want.ParamGrads {
				optest.Close(t, "the gradient of "+param, got.ParamGrads[param], grad, 1e-12)
			}
		})
	}
}
