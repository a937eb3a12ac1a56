package nn_test

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/inspect"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

type precisionCase struct {
	build func() nn.Layer
	x     nn.Value
}

// distance returns the length of got - want, relative to that of want.
func distance(got, want []float64) float64 {
	var difference, size float64
	for i := range want {
		difference, size = math.Hypot(difference, got[i]-want[i]), math.Hypot(size, want[i])
	}
	return difference / size
}

// passes returns a model's prediction, and how a step of plain descent changes its parameters.
func (c precisionCase) passes(options ...nn.Option) (y, change []float64) {
	model := newModel(c.build(), options...)
	all := func() (values []float64) {
		for _, p := range model.Params() {
			values = append(values, optest.Floats(optest.Must(p.Param.Value()))...)
		}
		return values
	}
	prediction, before := optest.Must(model.Predict(c.x)), all()
	optest.Must(train.New(model, loss.MSE(), solver.NewSGD(1000)).Step(c.x, optest.Random32(9, prediction.Shape()...)))
	change = all()
	for i := range change {
		change[i] -= before[i]
	}
	return optest.Floats(prediction), change
}

// mixedCases each have one kind of op that is large enough to round.
var mixedCases = map[string]precisionCase{
	"dense":      {func() nn.Layer { return nn.Chain(layers.NewDense(65, 70), layers.Tanh(), layers.NewDense(70, 50)) }, optest.Random32(1, 48, 65)},
	"pointwise":  {func() nn.Layer { return conv.New2D(48, 64, 1) }, optest.Random32(1, 2, 48, 16, 16)},
	"conv":       {func() nn.Layer { return conv.New1D(64, 64, 5) }, optest.Random32(1, 8, 64, 200)},
	"transposed": {func() nn.Layer { return conv.NewTranspose1D(96, 64, 6, conv.Stride(2)) }, optest.Random32(1, 8, 96, 200)},
	"lstm":       {func() nn.Layer { return rnn.NewLSTM(10, 49) }, optest.RandomOneHot(1, 10, 5, 3)},
	"gru":        {func() nn.Layer { return rnn.NewGRU(10, 64) }, optest.RandomOneHot(1, 10, 5, 3)},
	"attention": {func() nn.Layer {
		attend := func(x *nn.Node) (*nn.Node, error) { return attention.Attend(x, x, x, 1, attention.Mask{}) }
		return nn.Chain(layers.NewDense(8, 64), layers.Func("attend", attend))
	}, optest.Random32(1, 1, 150, 8)},
}

func TestMixedPrecisionRoundsAndStaysClose(t *testing.T) {
	for name, c := range mixedCases {
		for path := range isa.MixedPaths {
			wantY, wantChange := c.passes()
			y, change := c.passes(nn.Mixed())
			for pass, d := range []float64{distance(y, wantY), distance(change, wantChange)} {
				if !(d > 1e-5 && d < 1e-2) {
					t.Errorf("%s on %s: pass %d is %g from float32, want bfloat16's error", name, path, pass, d)
				}
			}
		}
	}
}

func TestMixedPrecisionSaysWhenItIsFloat32(t *testing.T) {
	c := mixedCases["dense"]
	isa.Portably(func() {
		y, _ := c.passes(nn.Mixed())
		if want, _ := c.passes(); !slices.Equal(y, want) {
			t.Error("the results are not those of float32")
		}
		if p := newModel(c.build(), nn.Mixed()).Precision(); p.Mixed || !strings.HasPrefix(p.String(), "float32, not mixed") {
			t.Errorf("got %v", p)
		}
	})
	for range isa.MixedPaths {
		model := newModel(c.build(), nn.Mixed())
		frozen := optest.Must(model.Freeze())
		if !model.Precision().Mixed || !frozen.Precision().Mixed || newModel(c.build()).Precision() != (nn.Precision{}) {
			t.Errorf("got %v, and frozen %v", model.Precision(), frozen.Precision())
		}
		optest.Close(t, "frozen", optest.Must(frozen.Predict(c.x)), optest.Must(model.Predict(c.x)), 1e-5)
	}
}

func TestLowerPrecisionNeedsFloat32(t *testing.T) {
	_, err := nn.NewModel(layers.NewDense(2, 2), nn.Mixed(), nn.Float64())
	optest.WantError(t, err, "nn.Mixed", "float64")
	_, err = newModel(layers.NewDense(2, 2), nn.Float64()).Freeze(nn.BFloat16())
	optest.WantError(t, err, "nn.BFloat16", "float64")
}

// roundWeights does to a model's parameters what nn.BFloat16 does to a snapshot's.
func roundWeights(t *testing.T, model *nn.Model) {
	for _, p := range model.Params() {
		if value := optest.Must(p.Param.Value()); value.Size() >= 1024 && !slices.Contains(value.Shape(), value.Size()) {
			for i, x := range value.Float32s() {
				value.Float32s()[i] = dtype.ToBFloat16(x).Float32()
			}
			optest.NoError(t, p.Param.Set(value))
		}
	}
}

var halvedCases = map[string]precisionCase{
	"dense":   mixedCases["dense"],
	"one row": {func() nn.Layer { return nn.Chain(layers.NewDense(333, 7), layers.NewDense(7, 300)) }, optest.Random32(1, 1, 333)},
	"one-hot": {func() nn.Layer { return nn.Chain(layers.NewDense(50, 37), layers.ReLU()) }, optest.RandomOneHot(1, 50, 9)},
	"tied": {func() nn.Layer {
		table, head := layers.NewEmbedding(70, 33), layers.NewDense(33, 70)
		head.Weight = table.Weight
		return nn.Chain(table, head)
	}, optest.RandomOneHot(1, 70, 5)},
	"lstm": {func() nn.Layer { return rnn.NewLSTM(10, 49, rnn.Layers(2)) }, optest.RandomOneHot(1, 10, 5, 3)},
	"transformer": {func() nn.Layer {
		return nn.Chain(attention.NewPositions(40, 32), attention.NewBlock(32, 2, 48, attention.Separate()))
	}, optest.Random32(1, 2, 7, 32)},
	"convolutions": {func() nn.Layer {
		return nn.Chain(conv.New2D(8, 16, 3, conv.Same()), conv.MaxPool2D(2), conv.New2D(16, 128, 1),
			conv.New2D(128, 128, 3, conv.Same(), conv.Depthwise()), conv.NewTranspose2D(128, 4, 2, conv.Stride(2)))
	}, optest.Random32(1, 1, 8, 16, 16)},
}

func TestBFloat16SnapshotsComputeWithRoundedWeights(t *testing.T) {
	for name, c := range halvedCases {
		for _, d := range optest.Devices() {
			for path := range isa.Paths {
				model := newModel(c.build(), nn.On(d))
				frozen := optest.Must(model.Freeze(nn.BFloat16()))
				exact := optest.Floats(optest.Must(model.Predict(c.x)))
				roundWeights(t, model)
				got, want := optest.Floats(optest.Must(frozen.Predict(c.x))), optest.Floats(optest.Must(model.Predict(c.x)))
				limit := 2e-6
				if frozen.Precision().Mixed { // so the other operands are rounded too
					limit = 1e-2
				}
				if !(distance(got, want) < limit && distance(got, exact) > 1e-5) {
					t.Errorf("%s on %v, %s: %g from rounded weights, and %g from exact ones", name, d, path, distance(got, want), distance(got, exact))
				}
			}
		}
	}
}

func TestBFloat16SnapshotsFoldBatchNorm(t *testing.T) {
	x := optest.Random32(1, 2, 8, 6, 6)
	for _, d := range optest.Devices() {
		model := newModel(nn.Chain(conv.New2D(8, 16, 3), layers.NewBatchNorm(16)), nn.On(d))
		optest.Must(train.New(model, loss.MSE(), solver.NewSGD(1)).Step(x, optest.Random32(2, 2, 16, 4, 4)))
		got := optest.Must(optest.Must(model.Freeze(nn.BFloat16())).Predict(x))
		if d := distance(optest.Floats(got), optest.Floats(optest.Must(model.Predict(x)))); !(d < 1e-2) {
			t.Errorf("it is %g from float32", d)
		}
	}
}

func TestBFloat16SparesWeightsThatWouldOverflow(t *testing.T) {
	table := layers.NewEmbedding(40, 40)
	model := newModel(table)
	optest.NoError(t, table.Weight.Set(optest.Of(slices.Repeat([]float32{-math.MaxFloat32}, 1600), 40, 40)))
	y := optest.Must(optest.Must(model.Freeze(nn.BFloat16())).Predict(optest.RandomOneHot(1, 40, 2)))
	if got := y.Float32s()[0]; got != -math.MaxFloat32 {
		t.Errorf("got %v", got)
	}
}

func TestBFloat16SnapshotsTakeHalfTheMemory(t *testing.T) {
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	model := newModel(nn.Chain(layers.NewEmbedding(2000, 256), attention.NewBlock(256, 4, 1024, attention.Separate())))
	held := func(options ...nn.FreezeOption) float64 {
		frozen := optest.Must(model.Freeze(options...))
		optest.Must(frozen.Predict(optest.RandomOneHot(1, 2000, 1, 2)))
		with := inUse()
		runtime.KeepAlive(frozen)
		return with - inUse()
	}
	if whole, half := held(), held(nn.BFloat16()); half > 0.55*whole {
		t.Errorf("it holds %.0f bytes, and %.0f in float32", half, whole)
	}
	runtime.KeepAlive(model)
}

func TestBFloat16SnapshotsSaveAtHalfTheSize(t *testing.T) {
	c, folder := halvedCases["lstm"], t.TempDir()
	whole, half := filepath.Join(folder, "whole"), filepath.Join(folder, "half")
	for _, d := range optest.Devices() {
		model := newModel(c.build(), nn.On(d))
		frozen := optest.Must(model.Freeze(nn.BFloat16()))
		optest.NoError(t, model.Save(whole))
		optest.NoError(t, frozen.Save(half))
		if a, b := optest.Must(os.Stat(whole)).Size(), optest.Must(os.Stat(half)).Size(); 100*b > 55*a {
			t.Errorf("the file has %d bytes, and %d in float32", b, a)
		}
		loaded := optest.Must(nn.LoadFrozen(half, c.build(), nn.On(d)))
		optest.Close(t, "loaded", optest.Must(loaded.Predict(c.x)), optest.Must(frozen.Predict(c.x)), 0)
		if loaded.Precision() != frozen.Precision() {
			t.Errorf("got %v, want %v", loaded.Precision(), frozen.Precision())
		}
		// A model that has read the file is float32, and so are its snapshots' files.
		optest.NoError(t, model.Load(half))
		optest.NoError(t, model.Save(whole))
		if p := optest.Must(nn.LoadFrozen(whole, c.build())).Precision(); p != (nn.Precision{}) {
			t.Errorf("got %v", p)
		}
	}
}

func TestImportedModelsFreezeToBFloat16(t *testing.T) {
	for _, name := range []string{"transformer", "convolutions", "lstm"} {
		c, path := halvedCases[name], filepath.Join(t.TempDir(), "model.onnx")
		if name == "lstm" {
			c.x = optest.Random32(1, 5, 3, 10)
		}
		optest.NoError(t, onnx.Save(path, newModel(c.build()), c.x))
		model := optest.Must(nn.NewNetworkModel(optest.Must(onnx.Load(path))))
		differences := optest.Must(inspect.Compare(model, optest.Must(model.Freeze(nn.BFloat16())), c.x))
		if last := differences[len(differences)-1]; !(last.Relative > 1e-5 && last.Relative < 1e-2) {
			t.Errorf("%s, want bfloat16's error:\n%v", name, differences)
		}
	}
}

func TestBFloat16SnapshotsGenerate(t *testing.T) {
	for _, d := range optest.Devices() {
		model := newModel(nn.Chain(layers.NewEmbedding(50, 32), attention.NewPositions(40, 32),
			attention.NewBlock(32, 2, 48, attention.Causal(), attention.Separate()), layers.NewDense(32, 50)), nn.On(d))
		roundWeights(t, model)
		tokens := func(options ...nn.FreezeOption) []int {
			stream := optest.Must(model.Freeze(options...)).NewStream()
			return optest.Must(generate.Tokens(t.Context(), stream, [][]int{{3, 1, 4}}, 8))[0]
		}
		isa.Portably(func() {
			if got, want := tokens(nn.BFloat16()), tokens(); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
