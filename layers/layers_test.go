package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestGradients(t *testing.T) {
	for name, c := range map[string]struct {
		build func() nn.Layer
		x     nn.Value
		shape []int
	}{
		"dense":           {func() nn.Layer { return nn.Chain(layers.NewDense(4, 3), layers.ReLU()) }, optest.Random(1, 2, 1, 3, 4), []int{2, 1, 3, 3}},
		"dense vector":    {func() nn.Layer { return layers.NewDense(4, 1, layers.NoBias()) }, optest.Random(1, 4), []int{1}},
		"dense one-hot":   {func() nn.Layer { return nn.Chain(layers.NewDense(4, 3), layers.Tanh()) }, optest.RandomOneHot(1, 4, 3, 5), []int{3, 5, 3}},
		"single index":    {func() nn.Layer { return layers.NewDense(4, 3) }, optest.RandomOneHot(1, 4), []int{3}},
		"embedding":       {func() nn.Layer { return layers.NewEmbedding(4, 3) }, optest.Of([]int{3, 0, 3}, 3), []int{3, 3}},
		"flatten one-hot": {func() nn.Layer { return nn.Chain(layers.Flatten(), layers.NewDense(12, 2)) }, optest.RandomOneHot(1, 4, 2, 3), []int{2, 2}},
		"tied head": {func() nn.Layer {
			table, head := layers.NewEmbedding(5, 3), layers.NewDense(3, 5)
			head.Weight = table.Weight
			return nn.Chain(table, layers.Tanh(), head)
		}, optest.RandomOneHot(1, 5, 4), []int{4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := optest.CheckLayer(t, c.build, c.x).Outputs[0].Shape(); !slices.Equal(got, c.shape) {
				t.Fatalf("shape is %v, want %v", got, c.shape)
			}
		})
	}
}

func TestDenseStartsAsInPyTorch(t *testing.T) {
	dense := layers.NewDense(100, 50)
	optest.Must(nn.NewModel(dense, nn.Seed(1)))
	values := optest.Floats(optest.Must(dense.Weight.Value()))
	if low, high := slices.Min(values), slices.Max(values); math.Abs(low+0.1) > 1e-3 || math.Abs(high-0.1) > 1e-3 {
		t.Fatalf("weights span [%v, %v], want ±0.1", low, high)
	}
}

func TestDropoutFollowsModeAndSeed(t *testing.T) {
	x := optest.Random32(1, 200)
	draws := func(seed int64) (runs [2][]float64) {
		drop := layers.Dropout(0.5)
		model := optest.Must(nn.NewModel(drop, nn.Seed(seed)))
		optest.Close(t, "evaluation", optest.Must(model.Predict(x)), x, 0)
		twice := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			return []*nn.Node{nn.Must(drop.Forward(s, in[0])), nn.Must(drop.Forward(s, in[0]))}, nil
		})
		for i := range runs {
			out := optest.Must(twice.Run(nil, x))
			if runs[i] = optest.Floats(out[0]); slices.Equal(runs[i], optest.Floats(out[1])) {
				t.Fatal("two uses dropped the same elements")
			}
		}
		return runs
	}
	a, again, other := draws(1), draws(1), draws(2)
	if slices.Equal(a[0], a[1]) || !slices.Equal(a[1], again[1]) || slices.Equal(a[0], other[0]) {
		t.Fatal("want new elements for each run and seed, and the same for the same")
	}
}

func TestEmbeddingsTakeIndicesOfEveryIntegerType(t *testing.T) {
	for _, l := range []nn.Layer{layers.NewEmbedding(3, 2), layers.NewEmbeddingBag(3, 2)} {
		model := optest.Must(nn.NewModel(l, nn.Seed(1)))
		want := optest.Must(model.Predict(optest.Of([]int{2, 0, 2}, 1, 3))) // also the shape of a dense input
		for _, x := range []nn.Value{
			optest.Of([]int8{2, 0, 2}, 1, 3), optest.Of([]int16{2, 0, 2}, 1, 3), optest.Of([]uint64{2, 0, 2}, 1, 3),
		} {
			optest.Close(t, x.Dtype().String(), optest.Must(model.Predict(x)), want, 0)
		}
	}
}

func TestEmbeddingNamesABadIndex(t *testing.T) {
	model := optest.Must(nn.NewModel(nn.Chain(layers.NewEmbedding(4, 3), layers.ReLU())))
	_, err := model.Predict(optest.Of([]int{1, -2}, 2))
	optest.WantError(t, err, "layer 0 (Embedding 4→3)", "index -2 at position 1", "[0, 4)")
}

func Example() {
	dense := layers.NewDense(2, 1, layers.NoBias())
	model, _ := nn.NewModel(nn.Chain(dense, layers.ReLU()))
	_ = dense.Weight.Set(tensor.New(tensor.WithShape(1, 2), tensor.WithBacking([]float32{1, -1})))
	y, _ := model.Predict(tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{5, 2, 2, 5})))
	fmt.Println(y.Float32s())
	// Output: [3 0]
}
