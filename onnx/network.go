package onnx

import (
	"fmt"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxops"
)

// Network is an imported graph. It is an nn.Network and, if it has one input and one output, an nn.Layer.
// Its weights are parameters, which get the file's values when a model is made.
type Network struct {
	file    *onnxfile.Model
	program onnxops.Program
	needed  []*onnxfile.Value
}

func (n *Network) isLoaded() bool { return n != nil && n.file != nil }

// Params lists the weights under their names in the file, in the order of their first use.
// Running statistics and quantised weights are among them, but are not trainable.
func (n *Network) Params() []nn.NamedParam {
	if !n.isLoaded() {
		return nil
	}
	return n.program.Weights.Among(n.needed)
}

// ForwardAll takes the inputs in the order of [Network.Inputs].
func (n *Network) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Recover(&err)
	fail.UnlessMade(n.isLoaded(), "onnx.Load")
	return n.program.Trace(s, inputs), nil
}

// Forward is [Network.ForwardAll] for a network with one input and one output.
func (n *Network) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	outputs, err := n.ForwardAll(s, []*nn.Node{x})
	if err != nil {
		return nil, err
	}
	if len(outputs) != 1 {
		return nil, fmt.Errorf("it has %d outputs, but a layer has 1; choose one with Cut", len(outputs))
	}
	return outputs[0], nil
}

// Cut returns the network that computes the named values, which [Network.Values] lists. It has only
// the inputs and the parameters that those need, and shares the parameters with n.
func (n *Network) Cut(values ...string) (_ *Network, err error) {
	defer fail.Guard("onnx: cut", &err)
	fail.UnlessMade(n.isLoaded(), "onnx.Load")
	program := n.program
	program.Inputs, program.Outputs = cut(n.file, program.Inputs, values)
	for _, v := range program.Outputs {
		if !slices.Contains(n.needed, v) {
			fail.With("value %s is not among those that this network computes", onnxfile.Quote(v.Name))
		}
	}
	return &Network{n.file, program, onnxfile.Needed(slices.Concat(program.Inputs, program.Outputs))}, nil
}

func cut(file *onnxfile.Model, all []*onnxfile.Value, names []string) (inputs, outputs []*onnxfile.Value) {
	if len(names) == 0 {
		fail.With("no value is named")
	}
	for _, name := range names {
		if file.Named[name] == nil {
			fail.With("the model has no value named %s; Network.Values lists them", onnxfile.Quote(name))
		}
		outputs = append(outputs, file.Named[name])
	}
	needed := onnxfile.Needed(outputs)
	return slices.DeleteFunc(slices.Clone(all), func(v *onnxfile.Value) bool { return !slices.Contains(needed, v) }), outputs
}

// SetFrozen sets Frozen on every parameter. To freeze the first part of a network, call it on a [Network.Cut].
func (n *Network) SetFrozen(frozen bool) {
	for _, p := range n.Params() {
		p.Param.Frozen = frozen
	}
}
