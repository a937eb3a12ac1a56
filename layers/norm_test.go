package layers_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/plan"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/weightfile"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// scrambled moves a layer's first values off 0 and 1, which hide mistakes, and keeps variances positive.
func scrambled(l nn.Layer) nn.Layer {
	for _, p := range l.Params() {
		if p.Param.Init = nn.Uniform(1); filepath.Ext("."+p.Name) == ".running_var" {
			p.Param.Init = nn.Constant(0.3)
		}
	}
	return l
}

func TestNormGradients(t *testing.T) {
	for _, c := range []struct {
		build func() nn.Layer
		shape []int
	}{
		{func() nn.Layer { return layers.NewLayerNorm(45) }, []int{2, 300, 45}},
		{func() nn.Layer { return layers.NewLayerNormOver([]int{2, 3}, layers.Affine(false)) }, []int{2, 3}},
		{func() nn.Layer { return layers.NewRMSNorm(9) }, []int{3, 9}},
		{func() nn.Layer { return layers.NewBatchNorm(3) }, []int{5, 3}},
		{func() nn.Layer { return nn.Chain(layers.NewBatchNorm(3), layers.ReLU()) }, []int{601, 3}},
		{func() nn.Layer { return layers.NewBatchNorm(27) }, []int{37, 27, 21}},
		{func() nn.Layer { return layers.NewBatchNorm(3, layers.FixedStatistics()) }, []int{1, 3}},
		{func() nn.Layer { return layers.NewBatchNorm(2, layers.Affine(false), layers.NoStatistics()) }, []int{2, 2, 3, 2, 2}},
		{func() nn.Layer { return layers.NewBatchNorm(5) }, []int{4, 5, 31, 29}},
		{func() nn.Layer { return nn.Chain(layers.NewGroupNorm(2, 6), layers.ReLU()) }, []int{3, 6, 5}},
		{func() nn.Layer { return layers.NewGroupNorm(1, 4) }, []int{3, 4}},
		{func() nn.Layer { return layers.NewInstanceNorm(3, layers.Affine(true)) }, []int{2, 3, 7}},
	} {
		t.Run(fmt.Sprint(c.build(), c.shape), func(t *testing.T) {
			var first *tensor.Dense
			for range isa.Paths {
				y := optest.CheckLayer(t, func() nn.Layer { return scrambled(c.build()) }, optest.Random(1, c.shape...)).Outputs[0]
				if first != nil {
					optest.Close(t, "the vector path", y, first, 1e-13)
				}
				first = y
			}
		})
	}
}

// block has each op that fuses with batch normalisation, before or after it.
func block(options ...layers.BatchNormOption) nn.Layer {
	norm := func() nn.Layer { return layers.NewBatchNorm(4, options...) }
	return scrambled(nn.Chain(
		&layers.Residual{
			Body: nn.Chain(conv.New2D(2, 4, 3, conv.Same(), conv.Groups(2)), norm(), layers.ReLU(), conv.New2D(4, 4, 1, conv.NoBias()), norm()),
			Skip: nn.Chain(conv.New2D(2, 4, 1, conv.NoBias()), norm()),
		},
		layers.ReLU(), layers.NewResidual(norm()), layers.NewResidual(nn.Chain(norm(), layers.ReLU()))))
}

// A plan fuses and a tape does not, and CheckLayer compares the two.
func TestFusedBatchNorm(t *testing.T) {
	for range isa.Paths {
		optest.CheckLayer(t, func() nn.Layer { return block() }, optest.Random(1, 2, 2, 3, 5))
		optest.CheckLayer(t, func() nn.Layer { return block(layers.FixedStatistics()) }, optest.Random(1, 2, 2, 3, 5))
	}
}

func TestEvaluationFusesEveryNorm(t *testing.T) {
	var names []string
	program := optest.Must(nn.NewModel(block())).Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		y := optest.Must(s.Forward(in...))
		for _, step := range graph.Steps(plan.Rewrite{}.Fuse(y, nil), nil) {
			names = append(names, step.Op.Name())
		}
		return y, nil
	})
	optest.Must(program.Run(nil, optest.Random32(1, 2, 2, 3, 5)))
	want := []string{"conv and norm and relu", "conv and norm", "conv and norm and add and relu", "norm and add", "norm and relu", "add"}
	if !slices.Equal(names, want) {
		t.Errorf("the ops are %q, want %q", names, want)
	}
}

func TestNormLeavesABroadcastAddAlone(t *testing.T) {
	optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(op.Add(nn.Must(op.BatchNorm(in[0], nil, nil, 1e-5)), in[1]))
	}, optest.Random(1, 2, 2, 3), optest.Random(2, 3))
}

func trainingPass(m *nn.Model) *nn.Program {
	return m.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) })
}

func TestFoldedWeightsFollowTheModelButNotItsSnapshot(t *testing.T) {
	for _, d := range optest.Devices() {
		model, x := optest.Must(nn.NewModel(block(), nn.On(d), nn.Seed(1))), optest.Random32(1, 2, 2, 3, 5)
		early, before := optest.Must(model.Freeze()), optest.Must(model.Predict(x))
		optest.Close(t, "the snapshot", optest.Must(early.Predict(x)), before, 1e-6)
		optest.Must(trainingPass(model).Run(nil, x))
		after := optest.Must(model.Predict(x))
		if optest.Compare(after, before, 1e-3) == nil {
			t.Error("new running statistics changed nothing")
		}
		optest.Close(t, "the old snapshot", optest.Must(early.Predict(x)), before, 1e-6)
		optest.Close(t, "a new snapshot", optest.Must(optest.Must(model.Freeze()).Predict(x)), after, 1e-6)
	}
}

func TestBatchCountIsSavedAsInt64(t *testing.T) {
	for _, d := range optest.Devices() {
		model, path := optest.Must(nn.NewModel(layers.NewBatchNorm(2), nn.On(d))), filepath.Join(t.TempDir(), "norm.safetensors")
		for range 3 {
			optest.Must(trainingPass(model).Run(nil, optest.Random32(1, 4, 2)))
			optest.Must(model.Predict(optest.Random32(1, 4, 2)))
		}
		optest.NoError(t, model.Save(path))
		file := optest.Must(weightfile.Open(path))
		if count := optest.Must(file.Read("num_batches_tracked")); count.Dtype != tensor.Int64 || count.Rank() != 0 {
			t.Errorf("the file holds %v, want int64 []", count.Spec)
		}
		optest.NoError(t, file.Close())
		l := layers.NewBatchNorm(2)
		optest.NoError(t, optest.Must(nn.NewModel(l, nn.Float64())).Load(path))
		optest.Close(t, "the count", optest.Must(l.NumBatchesTracked.Value()), optest.Of([]float64{3}), 0)
	}
}

func TestBatchNormOneValueAChannel(t *testing.T) {
	model, x := optest.Must(nn.NewModel(layers.NewBatchNorm(3))), optest.Random32(1, 1, 3)
	_, err := trainingPass(model).Run(nil, x)
	optest.WantError(t, err, "BatchNorm 3", "[1 3]", "one value")
	optest.Close(t, "evaluation", optest.Must(model.Predict(x)), x, 1e-5)
}

func TestNormsIgnoreALargeOffset(t *testing.T) {
	const n, offset = 1 << 16, 4096
	x, want := make([]float32, 2*n), make([]float32, 2*n)
	for i := range x {
		want[i] = float32(i%2*2 - 1)
		x[i] = offset + want[i]/8
	}
	exact := layers.Epsilon(0)
	for _, l := range []nn.Layer{layers.NewLayerNorm(n, exact), layers.NewBatchNorm(1, exact), layers.NewInstanceNorm(1, exact)} {
		y := optest.Must(trainingPass(optest.Must(nn.NewModel(l))).Run(nil, optest.Of(x, 2, 1, n)))
		optest.Close(t, fmt.Sprint(l), y[0], optest.Of(want, 2, 1, n), 1e-6)
	}
}

func TestBatchNormOfColumnsIgnoresALargeOffset(t *testing.T) {
	const rows, channels, offset = 1 << 12, 3, 4096
	x, want := make([]float32, rows*channels), make([]float32, rows*channels)
	for i := range x {
		want[i] = float32(i%2*2 - 1)
		x[i] = offset + want[i]/8
	}
	y := optest.Must(trainingPass(optest.Must(nn.NewModel(layers.NewBatchNorm(channels, layers.Epsilon(0))))).Run(nil, optest.Of(x, rows, channels)))
	optest.Close(t, "the result", y[0], optest.Of(want, rows, channels), 1e-6)
}

func TestNormsRefuseBadInput(t *testing.T) {
	for l, parts := range map[nn.Layer][]string{
		layers.NewLayerNorm(4):                     {"LayerNorm [4]", "[2 4 1]"},
		layers.NewRMSNormOver(nil):                 {"at least one axis"},
		layers.NewBatchNorm(3):                     {"[2 4 1]", "[batch, 3, ...]"},
		layers.NewBatchNorm(4, layers.Momentum(2)): {"momentum is 2"},
		layers.NewBatchNorm(4, layers.Epsilon(-1)): {"epsilon is -1"},
		layers.NewGroupNorm(3, 4):                  {"groups is 3", "4 channels"},
		layers.NewGroupNorm(0, 4):                  {"groups is 0"},
		layers.NewInstanceNorm(4):                  {"InstanceNorm 4", "at least 2 values"},
	} {
		_, err := optest.Must(nn.NewModel(l)).Predict(optest.Random32(1, 2, 4, 1))
		optest.WantError(t, err, parts...)
	}
}
