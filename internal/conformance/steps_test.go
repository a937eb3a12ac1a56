package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// recordedSteps is SGD in PyTorch, from scripts/second_order_steps.py.
type recordedSteps struct {
	Rate          float64
	Batch         []values
	Before, After map[string]values
	Losses        []float64
}

func checkSteps(t *testing.T, name string, build func() nn.Layer, cost func(*nn.Scope, []*node) *node) {
	var all map[string]recordedSteps
	optest.NoError(t, json.Unmarshal(optest.Must(os.ReadFile("testdata/second_order_steps.json")), &all))
	want := all[name]
	observe := func(s *nn.Scope, batch []*node) (train.Observation, error) {
		return train.Observation{Loss: cost(s, batch)}, nil
	}
	for _, w := range optest.Ways() {
		if w.Tape || w.Frozen {
			continue
		}
		model := optest.Must(nn.NewModel(build(), w.Options()...))
		for _, p := range model.Params() {
			optest.NoError(t, p.Param.Set(want.Before[p.Name].dense(w.Dtype)))
		}
		var batch []nn.Value
		for _, v := range want.Batch {
			batch = append(batch, v.dense(w.Dtype))
		}
		trainer, losses := train.NewCustom(model, observe, solver.NewSGD(want.Rate)), make([]float64, len(want.Losses))
		for i := range losses {
			losses[i] = optest.Must(trainer.Step(batch...))
		}
		same := func(what string, got, want nn.Value) {
			optest.Close(t, fmt.Sprint(w, " ", what), got, want, w.Tolerance())
		}
		same("losses", optest.Of(losses, len(losses)), optest.Of(want.Losses, len(losses)))
		for _, p := range model.Params() {
			same(p.Name, optest.Must(p.Param.Value()), want.After[p.Name].dense(w.Dtype))
		}
	}
}

func applied(s *nn.Scope, x *node) *node { return optest.Must(s.Forward(x))[0] }

func slopeAt(s *nn.Scope, y, x *node) *node { return optest.Must(s.Grad(nn.Must(op.Sum(y)), x))[0] }

func TestWGANGPStepsMatchPyTorch(t *testing.T) {
	must := nn.Must
	checkSteps(t, "wgan-gp", func() nn.Layer {
		return nn.Chain(conv.New2D(1, 2, 3, conv.Padding(1)), layers.ReLU(), conv.MaxPool2D(2), conv.New2D(2, 4, 2),
			layers.NewGroupNorm(2, 4), layers.LeakyReLU(0.2), layers.Flatten(), layers.NewLayerNorm(16), layers.NewDense(16, 1))
	}, func(s *nn.Scope, batch []*node) *node {
		genuine, fake, share := batch[0], batch[1], batch[2]
		mixed := must(op.Add(fake, must(op.Mul(share, must(op.Sub(genuine, fake))))))
		norms := must(op.Norm(slopeAt(s, applied(s, mixed), mixed), 1, 2, 3))
		penalty := must(op.Mean(must(op.Pow(must(op.Sub(norms, must(op.Scalar(norms, 1)))), 2))))
		distance := must(op.Sub(must(op.Mean(applied(s, fake))), must(op.Mean(applied(s, genuine)))))
		return must(op.Add(distance, must(op.Scale(penalty, 10))))
	})
}

func TestPhysicsInformedStepsMatchPyTorch(t *testing.T) {
	must := nn.Must
	checkSteps(t, "burgers", func() nn.Layer {
		return nn.Chain(layers.NewDense(2, 5), layers.Tanh(), layers.NewDense(5, 5), layers.Tanh(), layers.NewDense(5, 1))
	}, func(s *nn.Scope, batch []*node) *node {
		x, time, known, measured := batch[0], batch[1], batch[2], batch[3]
		u := applied(s, must(op.Concat(1, x, time)))
		ux := slopeAt(s, u, x)
		transport := must(op.Add(slopeAt(s, u, time), must(op.Mul(u, ux))))
		diffusion := must(op.Scale(slopeAt(s, ux, x), 0.1))
		return must(op.Add(must(loss.MSE()(transport, diffusion)), must(loss.MSE()(applied(s, known), measured))))
	})
}
