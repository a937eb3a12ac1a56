package main

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// trial is a layer in a model, its input, and values in the shape of its output.
type trial struct {
	*workload
	*layerSizes
	layer nn.Layer
	model *nn.Model
	x, y  nn.Value
}

// ways has the modes of a layer.
var ways = map[string]func(*trial) (step, error){
	"values": (*trial).onValues,
	"graph":  (*trial).inOwnGraph,
	"infer": func(t *trial) (step, error) {
		frozen, err := t.freeze(t.model, t.x)
		return reusing(frozen.Run, t.x), err
	},
	"grad":  func(t *trial) (step, error) { return gradients(t.model, t.x, t.y, t.Classes == 0), nil },
	"train": func(t *trial) (step, error) { return t.training(t.model), nil },
	"first": func(t *trial) (step, error) {
		return func() error {
			_, model, err := t.build()
			if err != nil {
				return err
			}
			return t.training(model)()
		}, nil
	},
}

func (t *trial) build() (nn.Layer, *nn.Model, error) {
	l := layerTable[t.Layer](t.layerSizes)
	model, err := nn.NewModel(l, t.options()...)
	return l, model, err
}

func (t *trial) training(model *nn.Model) step {
	trainer := train.New(model, loss.MSE(), solver.NewAdam(1e-4))
	return func() error {
		_, err := trainer.Step(t.x, t.y)
		return err
	}
}

// gradients runs a model forward, and back from dy to its weights and perhaps to x.
func gradients(model *nn.Model, x, dy nn.Value, ofInput bool) step {
	passes := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		y, err := s.Forward(in[0])
		if err != nil {
			return nil, err
		}
		var wrt []*nn.Node
		if ofInput {
			wrt = append(wrt, in[0])
		}
		for _, p := range model.Params() {
			if p.Param.Trainable() {
				wrt = append(wrt, s.Param(p.Param))
			}
		}
		grads, err := s.Backpropagate(y, in[1:], wrt)
		return slices.Concat(y, grads), err // y too, or the plan would leave out the forward pass
	})
	return reusing(passes.Run, x, dy)
}

func (t *trial) onValues() (step, error) {
	if r, ok := t.layer.(*conv.Resampler); ok {
		return intoFirstResult(func(dst nn.Value) (nn.Value, error) { return r.Eval(dst, t.x) })
	}
	if t.Layer != "conv" {
		return nil, fmt.Errorf("layer %s has no form on values", t.Layer)
	}
	weight, err := t.layer.(*conv.Layer).Weight.Array()
	if err != nil {
		return nil, err
	}
	bias, err := t.layer.(*conv.Layer).Bias.Array()
	if err != nil {
		return nil, err
	}
	return intoFirstResult(func(dst nn.Value) (nn.Value, error) { return conv.Eval(dst, t.x, weight, bias, t.convOptions()...) })
}

// inOwnGraph trains with gorgonia.Grad, a TapeMachine and the stock Adam.
func (t *trial) inOwnGraph() (step, error) {
	g := gorgonia.NewGraph()
	placed, err := t.model.In(g, nn.Training)
	if err != nil {
		return nil, err
	}
	cost := nn.Must(loss.MSE()(nn.Must(placed.Forward(nn.Must(op.Constant(g, t.x)))), nn.Must(op.Constant(g, t.y))))
	if _, err := gorgonia.Grad(cost, placed.Learnables()...); err != nil {
		return nil, err
	}
	machine, adam := gorgonia.NewTapeMachine(g), gorgonia.NewAdamSolver(gorgonia.WithLearnRate(1e-4))
	return func() error {
		defer machine.Reset()
		if err := machine.RunAll(); err != nil {
			return err
		}
		return adam.Step(gorgonia.NodesToValueGrads(placed.Learnables()))
	}, nil
}
