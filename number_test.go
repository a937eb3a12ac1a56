package nn_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestANumberChangesWithoutANewPlan(t *testing.T) {
	for _, d := range optest.Devices() {
		factor, graphs := nn.NewNumber("factor", 0), 0
		model := newModel(layers.Func("scale", func(x *nn.Node) (*nn.Node, error) {
			graphs++
			return op.Mul(x, nn.Must(factor.Like(x)))
		}), nn.On(d))
		frozen, x := optest.Must(model.Freeze()), optest.Of([]float32{1, -2}, 2)
		for i := range 6 { // enough for a GPU to record the run and replay it
			factor.Set(float64(i))
			want := optest.Of([]float32{float32(i), -2 * float32(i)}, 2)
			optest.Close(t, "the model", optest.Must(model.Predict(x)), want, 0)
			optest.Close(t, "its snapshot", optest.Must(frozen.Predict(x)), want, 0)
		}
		if graphs != 2 {
			t.Errorf("%v: a model and its snapshot built %d graphs", d, graphs)
		}
	}
}

func TestAChangedVariableIsNeverStaleBesideFresh(t *testing.T) {
	factor, one, two := 2.0, optest.Of([]float32{1}, 1), optest.Of([]float32{1, 1}, 2)
	model := newModel(nn.Chain(layers.Func("scale", func(x *nn.Node) (*nn.Node, error) { return op.Scale(x, factor) })))
	optest.Must(model.Predict(one))
	factor = 3
	optest.Close(t, "a new shape", optest.Must(model.Predict(two)), optest.Of([]float32{3, 3}, 2), 0)
	_, err := model.Predict(one)
	optest.WantError(t, err, "layer 0 (scale)", "nn.Number")
	optest.Close(t, "after the error", optest.Must(model.Predict(one)), optest.Of([]float32{3}, 1), 0)
}

func TestAVariableMayFollowTheShape(t *testing.T) {
	var size float64
	model := newModel(layers.Func("scale", func(x *nn.Node) (*nn.Node, error) { return op.Scale(x, size) }))
	for _, n := range []int{1, 2, 1, 3, 2} {
		size = float64(n)
		x := optest.Random(1, n)
		if got := optest.Floats(optest.Must(model.Predict(x)))[0]; got != size*x.Float64s()[0] {
			t.Fatalf("at size %d: got %v for %v", n, got, x)
		}
	}
}

func TestTrainingNoticesAChangedVariableAtOneShape(t *testing.T) {
	weight, x := 1.0, optest.Random32(1, 2, 3)
	trainer := train.New(newModel(layers.NewDense(3, 3)), func(y, target *nn.Node) (*nn.Node, error) {
		return op.Scale(nn.Must(loss.MSE()(y, target)), weight)
	}, solver.NewSGD(0.01))
	var err error
	for err == nil && trainer.Steps() < 300 {
		_, err = trainer.Step(x, x)
		weight *= 0.99
	}
	optest.WantError(t, err, "Go variable")
}

type hiddenGain struct {
	factor float64
	Shared *float64
}

func (*hiddenGain) Params() []nn.NamedParam { return nil }

func (g *hiddenGain) Forward(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Scale(x, g.factor**g.Shared)
}

func TestUnexportedAndSharedFloatsApplyAtOnce(t *testing.T) {
	g, x := &hiddenGain{1, new(1.0)}, optest.Of([]float32{1}, 1)
	model := newModel(g)
	optest.Must(model.Predict(x))
	g.factor = 2
	optest.Close(t, "an unexported field", optest.Must(model.Predict(x)), optest.Of([]float32{2}, 1), 0)
	*g.Shared = 3
	optest.Close(t, "behind a pointer", optest.Must(model.Predict(x)), optest.Of([]float32{6}, 1), 0)
}
