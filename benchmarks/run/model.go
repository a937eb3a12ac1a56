package main

import (
	"github.com/nn/nn"
	"github.com/nn/nn/dist"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// targetSets is how many targets take turns, so that gradients do not shrink to zero.
const targetSets = 16

// options puts a model on the workload's device, in its type.
func (w *workload) options() []nn.Option {
	options := []nn.Option{nn.Seed(1), nn.On(w.device)}
	if w.Dtype == "float64" {
		options = append(options, nn.Float64())
	}
	if w.Mixed {
		options = append(options, nn.Mixed())
	}
	return options
}

// freeze returns a snapshot in the workload's precision. The timed inputs are its sample.
func (w *workload) freeze(model *nn.Model, inputs ...nn.Value) (*nn.Frozen, error) {
	switch w.Precision {
	case "int8":
		return model.Freeze(nn.Int8(inputs...))
	case "bfloat16":
		return model.Freeze(nn.BFloat16())
	}
	return model.Freeze()
}

// classifier returns the step, in mode train or infer, of a layer that maps x to logits [lead..., classes].
func (w *workload) classifier(l nn.Layer, x nn.Value, classes int, lead ...int) (step, error) {
	model, err := nn.NewModel(l, w.options()...)
	if err != nil {
		return nil, err
	}
	if w.Mode == "infer" {
		frozen, err := w.freeze(model, x)
		return reusing(frozen.Run, x), err
	}
	var targets [targetSets]nn.Value
	for i := range targets {
		if targets[i], err = w.indices(classes, lead...); err != nil {
			return nil, err
		}
	}
	trainer, steps := train.New(model, loss.CrossEntropy(), solver.NewAdam(1e-4), dist.Across(w.group)), 0
	return func() error {
		steps++
		_, err := trainer.Step(x, targets[steps%targetSets])
		return err
	}, nil
}

// reusing calls the Run method of a model or program, with its last outputs as destinations.
func reusing(run func(dst []nn.Value, inputs ...nn.Value) ([]nn.Value, error), inputs ...nn.Value) step {
	var dst []nn.Value
	return func() (err error) {
		dst, err = run(dst, inputs...)
		return err
	}
}
