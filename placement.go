package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// Placement is a model inside a Gorgonia graph of your own. Each use of it is one op,
// which runs the model's plan on the model's device, under any TapeMachine.
type Placement engine.Placement

// In places the model in g. A solver that steps its [Placement.Learnables] trains the model itself.
func (m *Model) In(g *gorgonia.ExprGraph, mode Mode) (_ *Placement, err error) {
	defer fail.Guard("model", &err)
	return (*Placement)(m.core().In(g, engine.Mode(mode))), nil
}

// Learnables returns a node for each parameter that was trainable when the model was placed,
// for gorgonia.Grad and solvers. A matrix from [NewWeight] is [in, out] here.
func (pl *Placement) Learnables() gorgonia.Nodes { return (*engine.Placement)(pl).Learnables() }

// Forward applies a model with one input and one output.
func (pl *Placement) Forward(x *Node) (*Node, error) {
	outputs, err := pl.ForwardAll(x)
	if err != nil {
		return nil, err
	}
	if len(outputs) != 1 {
		return nil, fmt.Errorf("the model has %d outputs; use ForwardAll", len(outputs))
	}
	return outputs[0], nil
}

// ForwardAll applies the model to its inputs, which may be one-hot.
func (pl *Placement) ForwardAll(inputs ...*Node) (_ []*Node, err error) {
	defer fail.GuardOp("model", &err)
	return (*engine.Placement)(pl).Forward(inputs), nil
}
