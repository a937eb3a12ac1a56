package layers_test

import (
	"math/rand/v2"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
)

func TestEmbeddingBag(t *testing.T) {
	bags, padded := optest.Of([]int{1, 2, 2, 0, 1, 0, 0, 0, 0}, 3, 3), layers.BagPadding(0)
	for name, c := range map[string]struct {
		options []layers.BagOption
		want    []float64
	}{
		"mean":        {nil, []float64{5, -5, 7, 5, 9, 9}},
		"sum":         {[]layers.BagOption{layers.BagSum()}, []float64{15, -15, 21, 15, 27, 27}},
		"max":         {[]layers.BagOption{layers.BagMax()}, []float64{6, -3, 9, 9, 9, 9}},
		"padded mean": {[]layers.BagOption{padded}, []float64{5, -5, 3, -3, 0, 0}},
		"padded sum":  {[]layers.BagOption{padded, layers.BagSum()}, []float64{15, -15, 3, -3, 0, 0}},
		"padded max":  {[]layers.BagOption{padded, layers.BagMax()}, []float64{6, -3, 3, -3, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			build := func() nn.Layer {
				l := layers.NewEmbeddingBag(3, 2, c.options...)
				l.Weight.Init = func(values []float64, _ []int, _ *rand.Rand) { copy(values, []float64{9, 9, 3, -3, 6, -6}) }
				return l
			}
			for _, x := range []nn.Value{bags, optest.Must(onehot.FromIndices(bags, 3))} {
				optest.Close(t, "the bags", optest.CheckLayer(t, build, x).Outputs[0], optest.Of(c.want, 3, 2), 1e-15)
			}
		})
	}
}

func TestPaddingRowStartsAtZero(t *testing.T) {
	l := layers.NewEmbeddingBag(2, 2, layers.BagPadding(1))
	optest.Must(nn.NewModel(l))
	if w := optest.Floats(optest.Must(l.Weight.Value())); w[1] == 0 || w[2] != 0 || w[3] != 0 {
		t.Errorf("the weight starts as %v", w)
	}
}

func TestEmbeddingBagRefusesBadInput(t *testing.T) {
	model := optest.Must(nn.NewModel(layers.NewEmbeddingBag(3, 2)))
	_, err := model.Predict(optest.Of([]int{1, 3}, 2))
	optest.WantError(t, err, "EmbeddingBag", "index 3 at position 1")
	_, err = model.Predict(optest.Random32(1, 2, 3))
	optest.WantError(t, err, "float32 [2 3]", "integer indices")
	_, err = optest.Must(nn.NewModel(layers.NewEmbeddingBag(3, 2, layers.BagPadding(3)))).Predict(optest.Of([]int{1}, 1))
	optest.WantError(t, err, "padding class is 3")
}
