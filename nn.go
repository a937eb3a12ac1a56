// Package nn builds neural networks from layers, on the Gorgonia graph.
//
// A [Layer] owns parameters and describes its forward pass with the ops of package op.
// A [Model] gives the parameters their values, and compiles the layer into a plan for each
// input shape that it meets. Package train fits a model to data.
package nn

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/learn"
)

// Node is a value in a graph.
type Node = gorgonia.Node

// Value is an array that a model accepts: a *tensor.Dense, *onehot.Array or *device.Array.
type Value = device.Value

// Layer maps one array to another.
type Layer interface {
	// Params lists the layer's parameters and those of its parts, always in one order.
	// [ParamsOf] does it for a struct.
	Params() []NamedParam
	// Forward adds the layer's ops to the graph. It is called for each new input
	// shape and mode, and now and then to check that the graph is the same, not for each batch.
	Forward(s *Scope, x *Node) (*Node, error)
}

// Network is a [Layer] with any number of inputs and outputs.
type Network interface {
	Params() []NamedParam
	ForwardAll(s *Scope, inputs []*Node) ([]*Node, error)
}

// Func describes a computation over a model's parameters.
type Func func(s *Scope, inputs []*Node) ([]*Node, error)

func (f Func) core() engine.Func {
	if f == nil {
		return nil
	}
	return func(s *engine.Scope, inputs []*Node) ([]*Node, error) { return f((*Scope)(s), inputs) }
}

// Mode says whether layers such as dropout behave as in training.
type Mode int

const (
	// Evaluation is the mode of [Model.Predict].
	Evaluation Mode = iota
	// Training is the mode of a training step.
	Training
)

// Must returns n, or panics with err. Inside a Forward method or a [Func], the model
// turns that panic back into an error that names the layer and the line.
func Must(n *Node, err error) *Node {
	if err != nil {
		fail.Check(fail.Here().Mark(err))
	}
	return n
}

// Errors of these kinds answer to errors.Is.
var (
	// ErrShape is a wrong rank, length or axis.
	ErrShape = fail.Shape.Err
	// ErrType is a wrong element type, or a one-hot array where a dense one is wanted.
	ErrType = fail.Type.Err
	// ErrIndex is an index, class or length out of range.
	ErrIndex = fail.Index.Err
	// ErrNotFinite is a training step that was refused because its loss, a gradient or a running
	// statistic is NaN or infinite.
	ErrNotFinite = learn.ErrNotFinite
)
