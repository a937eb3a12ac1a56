package lora_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/weightfile"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/lora"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// network reads matrices in every way: by rows, whole, in thirds, and tied.
type network struct {
	Table *layers.Embedding
	Block nn.Layer
	Cross *attention.MultiHead
	Head  *layers.Dense
}

func newNetwork() *network {
	n := &network{layers.NewEmbedding(5, 4), attention.NewBlock(4, 2, 6), attention.NewMultiHead(4, 2), layers.NewDense(4, 5)}
	n.Head.Weight = n.Table.Weight
	return n
}

func (n *network) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *network) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	x = nn.Must(s.Apply("table", n.Table, x))
	return s.Apply("head", n.Head, nn.Must(n.Cross.Run(s, nn.Must(s.Apply("block", n.Block, x)), x, x, nil)))
}

var tokens, next = optest.RandomOneHot(1, 5, 2, 3), optest.RandomOneHot(2, 5, 2, 3)

func modelOf(l nn.Layer, options ...nn.Option) *nn.Model {
	return optest.Must(nn.NewModel(l, append(options, nn.Seed(1), nn.Float64())...))
}

func randomize(t *testing.T, a *lora.Adapters) {
	for i, p := range a.Params() {
		optest.NoError(t, p.Param.Set(optest.Random(uint64(i), p.Param.Shape()...)))
	}
}

func valuesOf(p *nn.Param) []float64 { return optest.Floats(optest.Must(p.Value())) }

func predicted(m *nn.Model) nn.Value { return optest.Must(m.Predict(tokens)) }

func TestAnAdapterAddsItsScaledProduct(t *testing.T) {
	dense := layers.NewDense(2, 3, layers.NoBias())
	model := modelOf(dense)
	a := optest.Must(lora.New(model, 1, lora.Alpha(2)))
	optest.NoError(t, dense.Weight.Set(optest.Of([]float64{1, 0, 0, 1, 1, 1}, 3, 2)))
	optest.NoError(t, a.Params()[0].Param.Set(optest.Of([]float64{1, 2}, 1, 2)))
	optest.NoError(t, a.Params()[1].Param.Set(optest.Of([]float64{1, 0, -1}, 3, 1)))
	y := optest.Must(a.Model().Predict(optest.Of([]float64{1, 1}, 1, 2)))
	optest.Close(t, "the output", y, optest.Of([]float64{7, 1, -4}, 1, 3), 0)
	optest.NoError(t, a.Merge())
	optest.Close(t, "the merged weight", optest.Must(dense.Weight.Value()), optest.Of([]float64{3, 4, 0, 1, -1, -3}, 3, 2), 0)
	if dense.Weight.Frozen {
		t.Error("the weight is still frozen")
	}
	optest.WantError(t, a.Save(filepath.Join(t.TempDir(), "spent")), "have been merged")
	optest.WantError(t, a.Merge(), "have been merged")
}

func TestMergingKeepsTheOutputs(t *testing.T) {
	for _, d := range optest.Devices() {
		for _, l := range []nn.Layer{newNetwork(), nn.Chain(rnn.NewGRU(5, 4), layers.NewDense(4, 5))} {
			model := modelOf(l, nn.On(d))
			before, a := predicted(model), optest.Must(lora.New(model, 2, lora.On("*"), lora.Alpha(0.5), lora.Dropout(0.5)))
			optest.Close(t, "new adapters", predicted(a.Model()), before, 1e-14)
			randomize(t, a)
			want, frozen := predicted(a.Model()), optest.Must(a.Model().Freeze())
			if optest.Compare(want, before, 1e-3) == nil {
				t.Fatal("the adapters change nothing")
			}
			optest.Close(t, "the first model", predicted(model), before, 0)
			optest.NoError(t, a.Merge())
			optest.Close(t, "the merged model", predicted(model), want, 1e-12)
			optest.Close(t, "the adapted model", predicted(a.Model()), want, 1e-12)
			optest.Close(t, "a snapshot from before", optest.Must(frozen.Predict(tokens)), want, 1e-12)
		}
	}
}

func TestStreamsAndSnapshotsSeeAdaptedProjections(t *testing.T) {
	x := optest.Random(1, 1, 3, 8)
	for name, layout := range map[string]attention.Option{"*in_proj_weight": nil, "*.v_proj.weight": attention.Separate()} {
		model := modelOf(attention.NewBlock(8, 4, 6, attention.Causal(), attention.Groups(2), layout))
		a := optest.Must(lora.New(model, 2, lora.On(name)))
		randomize(t, a)
		frozen, want := optest.Must(a.Model().Freeze()), optest.Must(a.Model().Predict(x))
		if optest.Compare(want, optest.Must(model.Predict(x)), 1e-3) == nil {
			t.Fatalf("the adapter of %s changes nothing", name)
		}
		for _, stream := range []*nn.Stream{a.Model().NewStream(), frozen.NewStream()} {
			var got []float64
			for step := range slices.Chunk(optest.Floats(x), 8) {
				got = append(got, optest.Floats(optest.Must(stream.Predict(optest.Of(step, 1, 1, 8))))...)
			}
			optest.Close(t, name+" in a stream", optest.Of(got, 1, 3, 8), want, 1e-12)
		}
		optest.NoError(t, a.Merge())
		optest.Close(t, name+" merged", optest.Must(model.Predict(x)), want, 1e-12)
	}
}

func TestGradientsComeFromTheFactorsAlone(t *testing.T) {
	for _, d := range optest.Devices() {
		a := optest.Must(lora.New(modelOf(newNetwork(), nn.On(d)), 2, lora.On("*"), lora.Alpha(0.2)))
		randomize(t, a)
		objective := optest.Must(a.Model().Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			cost := []*nn.Node{nn.Must(loss.CrossEntropy()(optest.Must(s.Forward(in[0]))[0], in[1]))}
			if slices.ContainsFunc(graph.Steps(cost, nil), func(s *graph.Step) bool { return s.Op.Name() == "low-rank sum" }) {
				t.Error("a product computes the whole adapted matrix")
			}
			return cost, nil
		}))
		optest.Must(objective.Backward(tokens, next))
		for _, p := range a.Params() {
			const h = 1e-6
			values := valuesOf(p.Param)
			costAt := func(shift float64) float64 {
				moved := slices.Clone(values)
				moved[1] += shift
				optest.NoError(t, p.Param.Set(optest.Of(moved, p.Param.Shape()...)))
				return optest.Must(objective.Evaluate(tokens, next)).Cost
			}
			want, got := (costAt(h)-costAt(-h))/(2*h), optest.Floats(optest.Must(p.Param.Grad()))[1]
			costAt(0)
			optest.Close(t, p.Name, optest.Of([]float64{got}), optest.Of([]float64{want}), 1e-7)
		}
	}
}

func TestTrainedAdaptersAreSavedAlone(t *testing.T) {
	build := func() *nn.Model {
		return modelOf(nn.Chain(layers.NewDense(5, 8), layers.Permute(0, 2, 1), layers.NewBatchNorm(8),
			layers.Permute(0, 2, 1), layers.NewDense(8, 5)))
	}
	model, path := build(), filepath.Join(t.TempDir(), "adapters.safetensors")
	a := optest.Must(lora.New(model, 2, lora.Alpha(4), lora.Dropout(0.1), lora.AlsoTrain("4.*")))
	trainer := train.New(a.Model(), loss.CrossEntropy(), solver.NewAdamW(0.05))
	first, last := optest.Must(trainer.Step(tokens, next)), 0.0
	for range 30 {
		last = optest.Must(trainer.Step(tokens, next))
	}
	if last > first/2 {
		t.Errorf("the loss went from %v to %v", first, last)
	}
	fresh := build()
	for i, p := range model.Params() {
		if same := slices.Equal(valuesOf(p.Param), valuesOf(fresh.Params()[i].Param)); same == strings.HasPrefix(p.Name, "4.") {
			t.Errorf("%s is unchanged: %v", p.Name, same)
		}
	}
	optest.NoError(t, a.Save(path))
	file := optest.Must(weightfile.Open(path))
	optest.NoError(t, file.Close())
	shapes := fmt.Sprint(file.Tensors["0.lora_A.weight"].Shape, file.Tensors["0.lora_B.weight"].Shape)
	if len(file.Tensors) != 4 || shapes != "[2 5] [8 2]" {
		t.Errorf("the file has %v", file.Tensors)
	}
	optest.Close(t, "the opened adapters", predicted(optest.Must(lora.Open(fresh, path)).Model()), predicted(a.Model()), 0)
	again := optest.Must(lora.New(build(), 2, lora.Alpha(4), lora.AlsoTrain("4.*")))
	optest.NoError(t, again.Load(path))
	optest.Close(t, "the loaded adapters", predicted(again.Model()), predicted(a.Model()), 0)

	optest.WantError(t, optest.Must(lora.New(build(), 2, lora.AlsoTrain("4.*"))).Load(path), "alpha 4")
	other := modelOf(nn.Chain(layers.NewDense(5, 7), layers.ReLU(), layers.ReLU(), layers.ReLU(), layers.NewDense(7, 5)))
	_, err := lora.Open(other, path)
	optest.WantError(t, err, "misshapen: 0.lora_B.weight")
	if other.Params()[0].Param.Frozen {
		t.Error("a failed Open has frozen the model")
	}
}

func TestEachSetOfAdaptersTrainsOnlyWhatItSaves(t *testing.T) {
	model := modelOf(nn.Chain(layers.NewDense(3, 4), layers.NewBatchNorm(4), layers.NewDense(4, 2)))
	model.Params()[1].Param.Frozen = true
	x, y := optest.Random(1, 5, 3), optest.Random(2, 5, 2)
	step := func(m *nn.Model) (float64, error) { return train.New(m, loss.MSE(), solver.NewSGD(0.1)).Step(x, y) }
	wantChanged := func(a *lora.Adapters, want ...string) {
		t.Helper()
		before, changed := map[string][]float64{}, []string(nil)
		for _, p := range model.Params() {
			before[p.Name] = valuesOf(p.Param)
		}
		training := a.Model().Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			return s.Forward(in...)
		})
		optest.Close(t, "the output in training", optest.Must(training.Run(nil, x))[0], optest.Must(a.Model().Predict(x)), 1e-12)
		optest.Must(step(a.Model()))
		for _, p := range model.Params() {
			if !slices.Equal(before[p.Name], valuesOf(p.Param)) {
				changed = append(changed, p.Name)
			}
		}
		if !slices.Equal(changed, want) {
			t.Errorf("a step changed %q of the model, want %q", changed, want)
		}
	}
	plain := optest.Must(lora.New(model, 2))
	_, err := step(model)
	optest.WantError(t, err, "train the one from Adapters.Model")

	withHead, last := optest.Must(lora.New(model, 2, lora.AlsoTrain("2.*"))), optest.Must(lora.New(model, 2))
	wantChanged(plain)
	wantChanged(withHead, "2.weight", "2.bias")
	optest.NoError(t, last.Merge())
	wantChanged(plain)
	wantChanged(withHead, "2.weight", "2.bias")
	optest.NoError(t, withHead.Merge())
	for _, p := range model.Params() {
		if p.Param.Frozen != (p.Name == "0.bias") {
			t.Errorf("after merging, Frozen of %s is %v", p.Name, p.Param.Frozen)
		}
	}
}

func TestDropoutSparesTheFrozenProduct(t *testing.T) {
	model, x := modelOf(layers.NewDense(6, 3)), optest.Random(1, 4, 6)
	a := optest.Must(lora.New(model, 2, lora.Dropout(0.5)))
	training := a.Model().Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) })
	optest.Close(t, "with B at 0", optest.Must(training.Run(nil, x))[0], optest.Must(model.Predict(x)), 0)
	randomize(t, a)
	if optest.Compare(optest.Must(training.Run(nil, x))[0], optest.Must(a.Model().Predict(x)), 1e-3) == nil {
		t.Error("training drops nothing")
	}
}

func TestBadSettings(t *testing.T) {
	net := newNetwork()
	modelOf(net)
	model := optest.Must(nn.NewModel(net, nn.Float64())) // whose seed has set no weight
	for want, option := range map[string]lora.Option{
		`"*.bias" names no matrix`: lora.On("*.bias"), `"tail.*" names no parameter`: lora.AlsoTrain("tail.*"),
		"got no names": lora.On(), "no matrix to adapt": lora.AlsoTrain("*"),
		"alpha is 0": lora.Alpha(0), "rate is 1": lora.Dropout(1),
	} {
		_, err := lora.New(model, 2, option)
		optest.WantError(t, err, want)
	}
	_, err := lora.New(model, 0)
	optest.WantError(t, err, "rank is 0")
	_, err = lora.New(optest.Must(lora.New(model, 2)).Model(), 2)
	optest.WantError(t, err, "has adapters already")
}

func Example() {
	model, _ := nn.NewModel(nn.Chain(layers.NewDense(64, 256), layers.ReLU(), layers.NewDense(256, 10)))
	adapters, _ := lora.New(model, 4, lora.On("0.weight"))
	for _, p := range adapters.Params() {
		fmt.Println(p.Name, p.Param.Shape())
	}
	// Output:
	// 0.lora_A.weight [4 64]
	// 0.lora_B.weight [256 4]
}

// BenchmarkStep times a training step of two wide layers, whole and with adapters of rank 8.
func BenchmarkStep(b *testing.B) {
	for _, adapts := range []bool{false, true} {
		b.Run(fmt.Sprint("adapters ", adapts), func(b *testing.B) {
			model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(768, 3072), layers.GELU(), layers.NewDense(3072, 768))))
			if adapts {
				model = optest.Must(lora.New(model, 8)).Model()
			}
			trainer, x := train.New(model, loss.MSE(), solver.NewAdam(1e-4)), optest.Random32(1, 256, 768)
			for b.Loop() {
				optest.Must(trainer.Step(x, x))
			}
		})
	}
}
