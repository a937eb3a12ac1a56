// Package gradcheck compares the gradients of your ops and layers with finite differences.
//
// It works in float64 on the CPU, in training mode with dropout held fixed, both in a model and
// under gorgonia.Grad on a TapeMachine. Choose inputs away from kinks, such as 0 for ReLU.
package gradcheck

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/optest"
)

// Op checks the gradient of f for each of its float inputs.
func Op(f func(in ...*nn.Node) (*nn.Node, error), inputs ...nn.Value) error {
	if f == nil {
		return errNoFunction
	}
	return Network(func() nn.Network {
		return optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(f(in...)) })
	}, inputs...)
}

// Layer checks the gradients of a layer's input and parameters. build returns a new layer each time.
func Layer(build func() nn.Layer, x nn.Value) error {
	if build == nil || array.IsNil(build()) {
		return errNoFunction
	}
	return Network(func() nn.Network { return optest.Layer{Layer: build()} }, x)
}

// Network is [Layer] for any number of inputs and outputs.
func Network(build func() nn.Network, inputs ...nn.Value) (err error) {
	if build == nil || array.IsNil(build()) {
		return errNoFunction
	}
	defer fail.Guard("gradient check", &err)
	plan := optest.Way{Device: device.CPU(), Dtype: tensor.Float64}
	tape := plan
	tape.Tape = true
	optest.CheckWays(failer{}, []optest.Way{plan, tape}, build, inputs...)
	return nil
}

var errNoFunction = errors.New("gradient check: the function is nil, or returns nil")

// failer turns a failed check into an error.
type failer struct{}

func (failer) Helper()                           {}
func (failer) Fatalf(format string, args ...any) { fail.Check(fmt.Errorf(format, args...)) }
