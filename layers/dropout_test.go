package layers_test

import (
	"math"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestBlocksAreDroppedWhole(t *testing.T) {
	const samples, channels, plane = 400, 3, 4
	x := optest.Of(slices.Repeat([]float32{3}, samples*channels*plane), samples, channels, 2, 2)
	byBlock := map[int]func(float64) nn.Layer{plane: layers.ChannelDropout, channels * plane: layers.StochasticDepth}
	for block, build := range byBlock {
		optest.CheckLayer(t, func() nn.Layer { return build(0.5) }, optest.Random(1, 4, 3, 2))
		model := optest.Must(nn.NewModel(build(0.25), nn.Seed(1)))
		optest.Close(t, "evaluation", optest.Must(model.Predict(x)), x, 0)
		training := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) })
		var kept []float64
		for values := range slices.Chunk(optest.Floats(optest.Must(training.Run(nil, x))[0]), block) {
			if slices.Min(values) != slices.Max(values) || values[0] != 0 && math.Abs(values[0]-4) > 1e-6 {
				t.Fatalf("a block is %v, want all 0 or all 4", values)
			}
			kept = append(kept, values[0])
		}
		blocks, runs := float64(len(kept)), float64(len(slices.Compact(slices.Clone(kept))))
		share := float64(len(slices.DeleteFunc(kept, func(v float64) bool { return v != 0 }))) / blocks
		if math.Abs(share-0.25) > 0.07 || math.Abs(runs/blocks-2*0.25*0.75) > 0.08 {
			t.Errorf("blocks of %d: dropped a share of %v, in %v runs of %v blocks", block, share, runs, blocks)
		}
	}
	_, err := optest.Must(nn.NewModel(layers.ChannelDropout(0.5))).Predict(optest.Random32(1, 3))
	optest.WantError(t, err, "[batch, channels, ...]")
}

func TestThePaddingRowStartsAtZeroAndGetsNoGradient(t *testing.T) {
	for _, x := range []nn.Value{optest.Of([]int{0, 1, 1, 2}, 4), optest.Random(1, 4, 3)} {
		e := layers.NewEmbedding(3, 2, layers.Padding(1))
		model := optest.Must(nn.NewModel(e, nn.Float64()))
		way, seed := optest.Way{Device: model.Device(), Dtype: model.Dtype()}, optest.Random(2, 4, 2)
		result := optest.Must(way.Run(model, optest.Layer{Layer: e}, nn.Training, []nn.Value{x}, []nn.Value{seed}))
		for _, table := range []nn.Value{optest.Must(e.Weight.Value()), result.ParamGrads["weight"]} {
			if v := optest.Floats(table); v[2] != 0 || v[3] != 0 || v[0] == 0 || v[5] == 0 {
				t.Errorf("got %v, want zeros in row 1 alone", v)
			}
		}
	}
	_, err := optest.Must(nn.NewModel(layers.NewEmbedding(3, 2, layers.Padding(3)))).Predict(optest.Of([]int{0}, 1))
	optest.WantError(t, err, "padding class is 3")
}
