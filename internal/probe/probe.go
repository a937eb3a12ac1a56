// Package probe looks into one pass of a model: at its layers' values, its NaNs and its time.
// Each look compiles a plan of its own, so ordinary runs pay nothing. Its functions panic as fail.Must does.
package probe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Node is a value in a graph.
type Node = graph.Node

// Pass is a function of a model, with its inputs.
type Pass struct {
	Model  *engine.Model
	Mode   engine.Mode
	Inputs []array.Array
	Func   engine.Func
	// Costs says that the first output is a cost, whose gradients for Params are a part of the pass.
	Costs  bool
	Params []*engine.Param
}

// Handle is the underlying type of inspect.Pass, so its field stays unexported.
type Handle struct{ pass Pass }

// Handle wraps the pass.
func (p Pass) Handle() *Handle { return &Handle{p} }

// Pass unwraps it.
func (h *Handle) Pass() Pass { return h.pass }

// backward is the layer of a step that computes a gradient for another.
type backward struct{ of *graph.Step }

func (b backward) String() string {
	if b.of.Origin.Layer == nil {
		return "the gradient of " + b.of.Op.Name()
	}
	return fmt.Sprint("the gradient of ", b.of.Origin.Layer)
}

// gradients returns those of the trainable parameters. It labels the steps that it adds.
func (p Pass) gradients(s *engine.Scope, cost *Node) []*Node {
	if !p.Costs {
		return nil
	}
	var wrt []*Node
	for _, param := range p.Params {
		if p.Model.Trains(param) {
			wrt = append(wrt, s.Used(param))
		}
	}
	seed := ops.Seed(cost)
	labelled := len(s.Graph().AllNodes())
	grads := graph.BackpropagateEach([]*Node{cost}, []*Node{seed}, wrt, func(of *graph.Step) {
		all := s.Graph().AllNodes()
		graph.Label(all[labelled:], backward{of})
		labelled = len(all)
	})
	return slices.DeleteFunc(grads, func(n *Node) bool { return n == nil })
}

// outputs calls the function.
func (p Pass) outputs(s *engine.Scope, inputs []*Node) []*Node {
	outputs := fail.Must(p.Func(s, inputs))
	if len(outputs) == 0 {
		fail.With("the function returned no outputs")
	}
	graph.Require(outputs...)
	return outputs
}

// paramRead returns the name of a parameter that a step reads, or "".
func paramRead(s *engine.Scope, step *graph.Step) string {
	for _, n := range step.In {
		if n != nil && n.Op() == nil && s.ParamOf(n) != "" {
			return s.ParamOf(n)
		}
	}
	return ""
}

// ownerOf returns the path of the layer of a parameter: "head" for "head.weight".
func ownerOf(param string) string { return param[:max(strings.LastIndex(param, "."), 0)] }
