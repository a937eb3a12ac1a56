package inspect_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/inspect"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// identity passes two features on as they are.
func identity() nn.Layer {
	d := layers.NewDense(2, 2, layers.NoBias())
	d.Weight.Init = func(values []float64, _ []int, _ *rand.Rand) { copy(values, []float64{1, 0, 0, 1}) }
	return d
}

func trainerOf(net nn.Layer, options ...nn.Option) *train.Trainer {
	return train.New(optest.Must(nn.NewModel(net, append(options, nn.Seed(1))...)), loss.MSE(), solver.NewSGD(0.1))
}

func Example() {
	model := optest.Must(nn.NewModel(nn.Chain(layers.ReLU(), layers.Func("Square", op.Square))))
	pass, err := inspect.Prediction(model, optest.Must(nn.Tensor([]float32{-1, 3})))
	if err == nil {
		fmt.Println(pass.Output("0"))
	}
	// Output: [0  3] <nil>
}

func TestOutputsAndGradientsOfFusedLayers(t *testing.T) {
	x, y := optest.Of([]float32{-1, 3}, 1, 2), optest.Of([]float32{5, 1}, 1, 2)
	for _, d := range optest.Devices() {
		net := nn.Chain(nn.Chain(identity(), layers.ReLU()), layers.Func("Square", op.Square))
		pass := optest.Must(trainerOf(net, nn.On(d)).Inspect(x, y))
		for name, want := range map[string][2][]float32{
			"0.0": {{-1, 3}, {0, 48}}, "0": {{0, 3}, {0, 48}}, "1": {{0, 9}, {-5, 8}},
		} {
			optest.Close(t, "output "+name, optest.Must(pass.Output(name)), optest.Of(want[0], 1, 2), 0)
			optest.Close(t, "gradient "+name, optest.Must(pass.Gradient(name)), optest.Of(want[1], 1, 2), 0)
		}
		row := optest.Must(pass.Layers())[1]
		if got := fmt.Sprint(row); got != "{0.0 Dense 2→2 [1 2] 1 2 -1 3 0 48}" {
			t.Errorf("%v: the row is %s", d, got)
		}
		_, err := pass.Output("2")
		optest.WantError(t, err, `"0.1"`)
	}
}

func TestLookingChangesNothingAndSeesTheNextStep(t *testing.T) {
	x := optest.Random32(1, 8, 2)
	build := func() *train.Trainer {
		return trainerOf(nn.Chain(identity(), layers.NewBatchNorm(2), layers.Dropout(0.5)))
	}
	looked, plain := build(), build()
	pass := optest.Must(looked.Inspect(x, x))
	for range 3 {
		seen := 0.0
		for i, v := range optest.Floats(optest.Must(pass.Output("2"))) {
			seen += math.Pow(v-optest.Floats(x)[i], 2) / 16
		}
		optest.Must(pass.Layers())
		optest.NoError(t, pass.Check())
		if got, want := optest.Must(looked.Step(x, x)), optest.Must(plain.Step(x, x)); got != want || math.Abs(seen-want) > 1e-5 {
			t.Fatalf("the loss is %v after looking and %v without, and the output gave %v", got, want, seen)
		}
	}
}

func TestAFailedStepNamesTheCause(t *testing.T) {
	nan := float32(math.NaN())
	masked := layers.Func("Masked", func(x *nn.Node) (*nn.Node, error) { // its infinity does no harm
		return op.Exp(nn.Must(op.Log(nn.Must(op.ReLU(x)))))
	})
	for _, c := range []struct {
		net  nn.Layer
		x, y []float32
		want []string
	}{
		{nn.Chain(identity(), layers.Tanh(), layers.Func("Root", op.Sqrt), layers.Sigmoid(), identity()),
			[]float32{-1, 1}, nil, []string{"NaN first came from layer 2 (Root), in op sqrt"}},
		{nn.Chain(masked, identity(), layers.Func("Arc", op.Acos)), []float32{-1, 2}, nil, []string{"from layer 2 (Arc)"}},
		{nn.Chain(layers.Func("Exp", op.Exp), identity()), []float32{100, 1}, nil,
			[]string{"NaN first came from layer 1 (Dense", "an infinity from layer 0 (Exp)"}},
		{nn.Chain(identity(), layers.Func("Root", op.Sqrt)), []float32{0, 1}, nil, []string{"from the gradient of layer 1 (Root)"}},
		{nn.Chain(identity()), []float32{nan, 1}, nil, []string{"array 0 of the batch"}},
		{nn.Chain(identity()), []float32{1, 1}, []float32{1, nan}, []string{"array 1 of the batch"}},
	} {
		if c.y == nil {
			c.y = []float32{1, 1}
		}
		_, err := trainerOf(c.net).Step(optest.Of(c.x, 1, 2), optest.Of(c.y, 1, 2))
		if optest.WantError(t, err, c.want...); !errors.Is(err, nn.ErrNotFinite) {
			t.Errorf("%v is not nn.ErrNotFinite", err)
		}
	}
	for _, d := range optest.Devices() {
		dense := layers.NewDense(2, 2)
		dense.Bias.Init = nn.Constant(math.NaN())
		pass := optest.Must(inspect.Prediction(optest.Must(nn.NewModel(nn.Chain(dense), nn.On(d))), optest.Random32(1, 1, 2)))
		optest.WantError(t, pass.Check(), "parameter 0.bias")
	}
}

func TestAProfileGivesFusedLayersOneRow(t *testing.T) {
	for _, d := range optest.Devices() {
		net := nn.Chain(conv.New2D(1, 2, 3), conv.MaxPool2D(2), layers.ReLU(), layers.Flatten(),
			layers.NewDense(8, 32), layers.NewLayerNorm(32), layers.Tanh(), layers.Func("Square", op.Square), layers.NewDense(32, 2))
		profile := optest.Must(optest.Must(trainerOf(net, nn.On(d)).Inspect(optest.Random32(1, 4, 1, 6, 6), optest.Random32(2, 4, 2))).Profile())
		var rows []string
		for _, row := range profile {
			rows = append(rows, strings.Join(row.Names, "+"))
		}
		if len(rows) < 6 || !slices.Equal(rows[:6], []string{"0+1+2", "4", "5", "6+7", "8", "(other)"}) {
			t.Errorf("%v: the profile is\n%v", d, profile)
		}
		t.Log(profile)
	}
}

func TestALossBuildsOnALayer(t *testing.T) {
	model := optest.Must(nn.NewModel(nn.Chain(identity(), layers.ReLU())))
	pass := optest.Must(inspect.Cost(model, nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		first := optest.Must(s.Forward(in...))
		optest.Must(s.Forward(first...))
		return optest.One(op.Sum(nn.Must(inspect.Node(s, "0#2"))))
	}, optest.Of([]float32{-1, 3}, 1, 2)))
	optest.Close(t, "the gradient", optest.Must(pass.Gradient("0")), optest.Of([]float32{0, 1}, 1, 2), 0)
}
