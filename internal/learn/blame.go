package learn

import (
	"errors"
	"fmt"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/probe"
)

// cost returns the sum of the terms.
func (o *Objective) cost(s *engine.Scope, batch []*Node) *Node {
	terms, _ := o.f(s, batch)
	sum := graph.Reshape(terms[0].Value, nil)
	for _, t := range terms[1:] {
		sum = ops.Binary(kernel.Add, sum, ops.Convert(graph.Reshape(t.Value, nil), sum.Dtype()))
	}
	return sum
}

// Pass returns the forward and backward pass of the next step.
func (o *Objective) Pass(batch []device.Value) probe.Pass {
	return probe.Pass{Model: o.model, Mode: engine.Training, Inputs: o.model.Arrays(batch), Costs: true, Params: o.params,
		Func: func(s *engine.Scope, batch []*Node) ([]*Node, error) { return []*Node{o.cost(s, batch)}, nil }}
}

// blame adds to ErrNotFinite where the NaN came from. The failed step has changed nothing, so it can be repeated.
func (o *Objective) blame(err error, batch []device.Value) error {
	if !errors.Is(err, ErrNotFinite) {
		return err
	}
	var cause string
	if fail.Try(func() { cause = o.Pass(batch).Blame() }) != nil || cause == "" { // as on a rank whose own share is sound
		return err
	}
	return fmt.Errorf("%w; %s", err, cause)
}
