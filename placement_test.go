package nn_test

import (
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestOwnGraphTrainsAsTheTrainerDoes(t *testing.T) {
	net := func() nn.Layer { return nn.Chain(mlp(), layers.Dropout(0.2), layers.NewDense(3, 2)) }
	x, y := optest.Random(1, 5, 4), optest.Random(2, 5, 2)
	reference := newModel(net(), nn.Float64())
	trainer := train.New(reference, loss.MSE(), solver.NewSGD(0.1))
	for range 4 {
		optest.Must(trainer.Step(x, y))
	}
	for _, d := range optest.Devices() {
		model, g := newModel(net(), nn.Float64(), nn.On(d)), gorgonia.NewGraph()
		placed := optest.Must(model.In(g, nn.Training))
		miss := must(gorgonia.Sub(must(placed.Forward(must(op.Constant(g, x)))), must(op.Constant(g, y))))
		optest.Must(gorgonia.Grad(must(gorgonia.Mean(must(gorgonia.Square(miss)))), placed.Learnables()...))
		machine, sgd := gorgonia.NewTapeMachine(g), gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.1))
		for range 4 {
			optest.NoError(t, machine.RunAll())
			optest.NoError(t, sgd.Step(gorgonia.NodesToValueGrads(placed.Learnables())))
			machine.Reset()
		}
		optest.Close(t, d.String(), optest.Must(model.Predict(x)), optest.Must(reference.Predict(x)), 1e-12)
	}
}

func TestModelUsedTwiceInOneGraph(t *testing.T) {
	square := layers.NewDense(4, 4)
	x := optest.Random(1, 3, 4)
	twice := nn.Chain(square, layers.Tanh(), square, layers.Tanh())
	way := optest.HostWays()[0]
	seeds := []nn.Value{optest.Random(2, 3, 4)}
	want := optest.Must(way.Run(newModel(twice, nn.Float64()), optest.Layer{Layer: twice}, nn.Training, []nn.Value{x}, seeds))

	g := gorgonia.NewGraph()
	placed := optest.Must(newModel(nn.Chain(square, layers.Tanh()), nn.Float64()).In(g, nn.Training))
	y := must(placed.Forward(must(placed.Forward(must(op.Constant(g, x))))))
	grads := optest.Must(gorgonia.Grad(must(op.Sum(must(op.Mul(y, must(op.Constant(g, seeds[0])))))), placed.Learnables()...))
	optest.NoError(t, gorgonia.NewTapeMachine(g).RunAll())
	optest.Close(t, "the bias gradient", grads[1].Value(), want.ParamGrads["0.bias"], 1e-12)
}

func TestPlacementRefusesWhatWouldBeWrong(t *testing.T) {
	model, g := newModel(mlp()), gorgonia.NewGraph()
	placed := optest.Must(model.In(g, nn.Evaluation))
	_, err := placed.Forward(must(op.Constant(g, optest.Random32(1, 2, 9))))
	optest.WantError(t, err, "layer 0", "[2 9]")

	must(placed.Forward(must(op.Constant(g, optest.Random32(1, 2, 4)))))
	optest.NoError(t, gorgonia.Let(placed.Learnables()[1], optest.Random32(1, 7)))
	optest.WantError(t, gorgonia.NewTapeMachine(g).RunAll(), "0.bias", "another value")

	_, err = newModel(layers.Func("Nested", func(x *nn.Node) (*nn.Node, error) {
		_, err := model.In(x.Graph(), nn.Evaluation)
		return x, err
	})).Predict(optest.Random32(1, 2, 4))
	optest.WantError(t, err, "Nested", "layers directly")
}
