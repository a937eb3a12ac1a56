package element_test

import (
	"math/big"
	"path/filepath"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/device"
	"github.com/nn/nn/element"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
)

func smallCNN() nn.Layer {
	return nn.Chain(conv.New2D(3, 2, 3), layers.ReLU(), conv.MaxPool2D(2, conv.Stride(1)), layers.Flatten(), layers.NewDense(8, 3))
}

func sumOfSquares(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	y := optest.Must(s.Forward(in...))[0]
	return []*nn.Node{must(op.Sum(must(op.Mul(y, y))))}, nil
}

func TestAModelLoadsAndDifferentiatesWeightsOfAnyType(t *testing.T) {
	plain, x := optest.Must(nn.NewModel(smallCNN(), nn.Seed(1), nn.Float64())), optest.Random(1, 2, 3, 5, 5)
	path := filepath.Join(t.TempDir(), "cnn.safetensors")
	optest.NoError(t, plain.Save(path))
	want := optest.Must(optest.Must(plain.Objective(sumOfSquares)).Backward(x))
	for _, dt := range []tensor.Dtype{ratType, cellRatType, dualType} {
		model := optest.Must(nn.NewModel(smallCNN(), nn.Elements(dt)))
		optest.NoError(t, model.Load(path))
		objective := optest.Must(model.Objective(sumOfSquares))
		got := optest.Must(objective.Backward(x))
		optest.Close(t, "cost", optest.Of([]float64{got.Cost}, 1), optest.Of([]float64{want.Cost}, 1), 1e-12)
		for i, p := range model.Params() {
			same := plain.Params()[i].Param
			optest.Close(t, p.Name, optest.Must(p.Param.Array()), optest.Must(same.Value()), 0)
			optest.Close(t, p.Name+" gradient", optest.Must(p.Param.GradArray()), optest.Must(same.Grad()), 1e-12)
		}

		_, err := model.Params()[0].Param.Value()
		optest.WantError(t, err, dt.String(), "use Array")
		_, err = model.Predict(x)
		optest.WantError(t, err, dt.String(), "use Run")
		optest.WantError(t, model.Save(path), dt.String())
		for _, s := range []gorgonia.Solver{solver.NewAdam(0.1), gorgonia.NewVanillaSolver()} {
			_, err = objective.Step(s, x)
			optest.WantError(t, err, dt.String(), "want floats")
		}
	}
}

func TestAModelOfFractionsInAGraphOfYourOwn(t *testing.T) {
	l := layers.NewDense(2, 1)
	model := optest.Must(nn.NewModel(l, nn.Elements(ratType)))
	optest.NoError(t, l.Weight.Set(of([]*big.Rat{big.NewRat(1, 3), big.NewRat(1, 7)}, 1, 2)))
	optest.NoError(t, l.Bias.Set(of([]int{2}, 1)))
	g := gorgonia.NewGraph()
	placed := optest.Must(model.In(g, nn.Evaluation))
	y := must(placed.Forward(must(op.Constant(g, optest.Of([]float32{1, 0.5}, 1, 2)))))
	grads := optest.Must(op.Grad(must(op.Mul(y, y)), placed.Learnables()...))
	optest.NoError(t, gorgonia.NewTapeMachine(g).RunAll())
	wantPrinted(t, y.Value(), "[1 1]", []*big.Rat{big.NewRat(101, 42)})
	wantPrinted(t, grads[0].Value(), "[2 1]", []*big.Rat{big.NewRat(101, 21), big.NewRat(101, 42)})
}

func TestOneHotInputsAndOutputs(t *testing.T) {
	for _, dt := range []tensor.Dtype{ratType, cellRatType, tensor.Int32, tensor.Int16} {
		l := layers.NewDense(3, 2)
		model := optest.Must(nn.NewModel(l, nn.Elements(dt)))
		optest.NoError(t, l.Weight.Set(of([]int{1, 2, 3, 6, 5, 0}, 2, 3)))
		optest.NoError(t, l.Bias.Set(of([]int{0, 1}, 2)))
		x := optest.Must(onehot.FromIndices([]int{2, 0, 2}, 3))
		y := optest.Must(model.Run(nil, x))[0]
		optest.Close(t, "rows", y, of([]int{3, 1, 1, 7, 3, 1}, 3, 2), 0)
		wantPrinted(t, optest.Must(onehot.Cold(y)), "[3]", []int{0, 1, 0})
		optest.Must(optest.Must(model.Objective(sumOfSquares)).Backward(x))
		optest.Close(t, "gradient", optest.Must(l.Weight.GradArray()), of([]int{2, 0, 12, 14, 0, 4}, 2, 3), 0)
	}
	got := optest.Must(onPlan(func(in []*nn.Node) []*nn.Node { return []*nn.Node{must(op.Mul(in[0], in[1]))} },
		false, optest.Must(onehot.FromIndices([]int{1}, 2)), of([]maxPlus{4, 5}, 2)))
	wantPrinted(t, got[0], "[1 2]", []maxPlus{never, 5})
}

func TestWeightsStartAtTheirOwnZero(t *testing.T) {
	l := layers.NewDense(1, 2)
	l.Weight.Init, l.Bias.Init = nn.Constant(0), nil
	optest.Must(nn.NewModel(l, nn.Elements(maxPlusType)))
	wantPrinted(t, optest.Must(l.Weight.Array()), "[2 1]", []maxPlus{0, 0})
	wantPrinted(t, optest.Must(l.Bias.Array()), "[2]", []maxPlus{never, never})

	l = layers.NewDense(3, 2)
	model := optest.Must(nn.NewModel(l, nn.Elements(parityType)))
	optest.NoError(t, l.Weight.Set(of([]parity{true, true, false, false, true, true}, 2, 3)))
	wantPrinted(t, optest.Must(model.Run(nil, of([]parity{true, true, false}, 1, 3)))[0], "[1 2]", []parity{false, true})
}

func TestAMissingFuncIsNamed(t *testing.T) {
	type cellParity struct{ Odd bool }
	optest.Must(element.RegisterFuncs(element.Funcs{
		Zero: func() any { return cellParity{} },
		Add:  func(a, b any) any { return cellParity{a != b} },
		Mul:  func(a, b any) any { return cellParity{a == b && a.(cellParity).Odd} },
	}))
	for _, c := range []struct {
		name string
		f    func(x *nn.Node) (*nn.Node, error)
	}{
		{"Less", op.ReLU}, {"Tanh", op.Tanh}, {"Sigmoid", op.Sigmoid},
		{"Less", conv.MaxPool1D(2).Apply}, {"Div", conv.AvgPool1D(2).Apply},
		{"Sub", func(x *nn.Node) (*nn.Node, error) { return op.Sub(x, x) }},
		{"Div", func(x *nn.Node) (*nn.Node, error) { return op.Div(x, x) }},
		{"Div", func(x *nn.Node) (*nn.Node, error) { return op.Mean(x) }},
		{"FromFloat", func(x *nn.Node) (*nn.Node, error) { return op.Scale(x, 2) }},
		{"FromFloat", func(x *nn.Node) (*nn.Node, error) { return op.Add(x, must(op.Constant(x.Graph(), whole(1, 2)))) }},
		{"ToFloat", func(x *nn.Node) (*nn.Node, error) { return op.Convert(x, tensor.Float32) }},
		{"One", func(x *nn.Node) (*nn.Node, error) { _, err := op.Grad(must(op.Sum(x)), x); return x, err }},
	} {
		for _, x := range []nn.Value{of(make([]parity, 2), 1, 1, 2), of(make([]cellParity, 2), 1, 1, 2)} {
			_, err := optest.Must(nn.NewModel(layers.Func("f", c.f))).Run(nil, x)
			optest.WantError(t, err, "needs "+c.name, x.Dtype().String())
		}
	}
}

func TestRefusals(t *testing.T) {
	type stranger struct{ x float64 }
	l := layers.NewDense(2, 2)
	model := optest.Must(nn.NewModel(l))
	_, err := model.Run(nil, optest.Random(1, 1, 2))
	optest.WantError(t, err, "float32", "float64", "must match")
	_, err = model.Run(nil, of([]stranger{{1}, {2}}, 1, 2))
	optest.WantError(t, err, "stranger", "element.Register")
	optest.WantError(t, l.Bias.Set(as(ratType, whole(1, 2))), "*big.Rat", "nn.Elements")
	_, err = nn.NewModel(layers.NewDense(1, 1), nn.Elements(tensor.Dtype{}))
	optest.WantError(t, err, "zero Dtype")

	for _, factor := range []float64{0.5, 200} {
		_, err = onPlan(func(in []*nn.Node) []*nn.Node { return []*nn.Node{must(op.Scale(in[0], factor))} }, false, of([]int8{1}, 1))
		optest.WantError(t, err, "not a value of type int8")
	}
	_, err = onPlan(func(in []*nn.Node) []*nn.Node { return []*nn.Node{must(op.Mul(in[0], in[1]))} }, true, of([]int8{1}, 1), whole(1, 1))
	optest.WantError(t, err, "integers (int8)", "no gradient")

	_, err = element.Register(element.Arithmetic[stranger]{})
	optest.WantError(t, err, "Zero, Add and Mul")
	first := func(a, _ any) any { return a }
	for want, zero := range map[string]any{"Go's own arithmetic": 0.0, "nil": nil, "size 0": struct{}{}} {
		_, err = element.RegisterFuncs(element.Funcs{Zero: func() any { return zero }, Add: first, Mul: first})
		optest.WantError(t, err, want)
	}
}

func TestAFaultInAnArithmeticIsAnError(t *testing.T) {
	type fickle struct{ N int }
	optest.Must(element.RegisterFuncs(element.Funcs{
		Zero: func() any { return fickle{} }, Add: func(a, _ any) any { return a }, Mul: func(_, _ any) any { return "one" },
	}))
	divide := func(in []*nn.Node) []*nn.Node { return []*nn.Node{must(op.Div(in[0], in[0]))} }
	square := func(in []*nn.Node) []*nn.Node { return []*nn.Node{must(op.Mul(in[0], in[0]))} }
	bothWays(t, func(t *testing.T, run runner) {
		for _, c := range []struct {
			f    formula
			x    nn.Value
			want string
		}{
			{divide, of(zeros(1), 1), "division by zero"},
			{divide, optest.Of([]int{0}, 1), "divide by zero"},
			{square, of([]fickle{{1}}, 1), "returned a string"},
		} {
			if _, err := run(c.f, false, c.x); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got error %v, want one with %q", err, c.want)
			}
		}
	})
}

func TestAGPURefusesTypesDefinedInGo(t *testing.T) {
	gpu := kernel.Attach(new(device.Device), &kernel.Backend{Memory: array.Host.Memory, Name: "cuda:0"})
	x := as(ratType, whole(1, 2))
	_, uploading := gpu.Upload(x)
	_, building := nn.NewModel(layers.NewDense(2, 2), nn.On(gpu), nn.Elements(ratType))
	_, computing := optest.Must(nn.NewModel(layers.ReLU(), nn.On(gpu))).Run(nil, x)
	_, passing := optest.Must(nn.NewModel(nn.Chain(), nn.On(gpu))).Run(nil, x)
	for _, err := range []error{uploading, building, computing, passing} {
		optest.WantError(t, err, "*big.Rat", "only on the cpu", "cuda:0")
	}
}
