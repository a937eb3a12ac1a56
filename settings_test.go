package nn_test

import (
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// gain has a setting that users may edit, and a field that it writes itself.
type gain struct {
	Factor float64
	Extra  struct{ Factors []float64 }
	Calls  int
}

func (*gain) Params() []nn.NamedParam { return nil }

func (g *gain) Forward(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
	g.Calls++
	for _, factor := range g.Extra.Factors {
		x = must(op.Scale(x, factor))
	}
	return op.Scale(x, g.Factor)
}

func TestEditedLayersApplyAtShapesAlreadySeen(t *testing.T) {
	g, inner := &gain{Factor: 2}, nn.Chain(layers.ReLU())
	residual := layers.NewResidual(inner)
	net := nn.Chain(g, residual)
	model, x := newModel(net), optest.Of([]float32{-1, 3}, 2)
	for _, step := range []struct {
		name string
		edit func()
		want []float32
	}{
		{"no edit", func() {}, []float32{-2, 12}},
		{"a field", func() { g.Factor = 3 }, []float32{-3, 18}},
		{"an element of an inner chain", func() { inner.Layers[0] = &gain{Factor: 10} }, []float32{-33, 99}},
		{"a field of the new layer", func() { inner.Layers[0].(*gain).Factor = 1 }, []float32{-6, 18}},
		{"a part", func() { residual.Skip = layers.ReLU() }, []float32{-3, 18}},
		{"an append", func() { net.Layers = append(net.Layers, layers.ReLU()) }, []float32{0, 18}},
		{"a cut", func() { net.Layers = net.Layers[:1] }, []float32{-3, 9}},
		{"a struct", func() { g.Extra.Factors = []float64{2} }, []float32{-6, 18}},
		{"a number in a list", func() { g.Extra.Factors[0] = 3 }, []float32{-9, 27}},
	} {
		step.edit()
		optest.Close(t, step.name, optest.Must(model.Predict(x)), optest.Of(step.want, 2), 0)
		calls := g.Calls
		if optest.Must(model.Predict(x)); g.Calls != calls {
			t.Fatalf("after %s, a second run built the graph again", step.name)
		}
	}
}

func TestModelsOverALayerThatWritesItsFieldsKeepTheirPlans(t *testing.T) {
	g, x := &gain{Factor: 2}, optest.Random32(1, 2)
	first, second := newModel(g), newModel(g)
	for range 5 {
		optest.Must(first.Predict(x))
		optest.Must(second.Predict(x))
	}
	if g.Calls != 2 {
		t.Fatalf("two models built %d graphs", g.Calls)
	}
}

func TestASnapshotKeepsItsChain(t *testing.T) {
	net, x := nn.Chain(layers.NewDense(4, 3), layers.NewDense(3, 2)), optest.Random32(1, 2, 4)
	model := newModel(net)
	want, frozen := optest.Must(model.Predict(x)), optest.Must(model.Freeze())
	net.Layers[1] = layers.NewDense(3, 5)
	optest.Close(t, "the snapshot", optest.Must(frozen.Predict(x)), want, 1e-6)
	_, err := model.Predict(x)
	optest.WantError(t, err, "1.weight", "swapped after nn.NewModel")
}

func TestFrozenStatisticsStayAndAreUsed(t *testing.T) {
	for _, d := range optest.Devices() {
		norm := layers.NewBatchNorm(2)
		model := newModel(norm, nn.On(d))
		trainer, x := train.New(model, loss.MSE(), solver.NewSGD(0)), optest.Random32(1, 5, 2)
		statistics := func() (all []float64) {
			for _, p := range model.Params()[2:] {
				all = append(all, optest.Floats(optest.Must(p.Param.Value()))...)
			}
			return all
		}
		optest.Must(trainer.Step(x, x))
		before := statistics()
		norm.RunningMean.Frozen, norm.RunningVar.Frozen = true, true
		if cost := optest.Must(trainer.Step(x, optest.Must(model.Predict(x)))); cost > 1e-12 || !slices.Equal(statistics(), before) {
			t.Fatalf("%v: the loss against the evaluation output is %v, and the statistics went from %v to %v", d, cost, before, statistics())
		}
		norm.RunningVar.Frozen = false
		if optest.Must(trainer.Step(x, x)); !slices.Equal(statistics()[:2], before[:2]) || statistics()[2] == before[2] {
			t.Fatalf("%v: with only the mean frozen, the statistics went from %v to %v", d, before, statistics())
		}
	}
}

func TestAnObjectiveOfNoParametersIsRefused(t *testing.T) {
	model := newModel(mlp())
	filtered := slices.DeleteFunc(model.Params(), func(nn.NamedParam) bool { return true })
	for _, none := range [][]nn.NamedParam{filtered, layers.ReLU().Params(), nn.Chain().Params(), layers.NewInstanceNorm(2).Params()} {
		_, err := model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }, none...)
		optest.WantError(t, err, "list of parameters is empty")
	}
}
