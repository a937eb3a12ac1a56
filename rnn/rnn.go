// Package rnn has the recurrent layers: RNN, LSTM and GRU, on dense or one-hot input.
// Their equations, parameter names and first values are PyTorch's.
//
// A [Layer] runs whole sequences, [steps, batch, features], and a [Cell] takes one step.
// [Stateful] carries the state of either from run to run, [Scan] runs a cell of your own
// over a sequence, and [Recur] is the op beneath them, for graphs of your own.
//
// A state is a list of nodes: h and, for an LSTM, then c.
//
// Constructors never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package rnn

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Kind is the arithmetic of a step. Below, x and p are a gate's share of x·WeightIHᵀ + BiasIH
// and of h·WeightHHᵀ + BiasHH.
type Kind int

const (
	// Tanh is the plain RNN: h = tanh(x + p).
	Tanh = Kind(kernel.TanhCell)
	// ReLU is the plain RNN with h = max(x + p, 0).
	ReLU = Kind(kernel.ReLUCell)
	// LSTM has the gates i, f, g, o: g = tanh(x + p), the others are σ(x + p),
	// c = f·c + i·g and h = o·tanh(c).
	LSTM = Kind(kernel.LSTMCell)
	// GRU has the gates r, z, n: r and z are σ(x + p), n = tanh(x + r·p) and h = (1-z)·n + z·h.
	GRU = Kind(kernel.GRUCell)
)

func (k Kind) known() bool { return k >= Tanh && k <= GRU }

// String returns "RNN", "ReLU RNN", "LSTM" or "GRU".
func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return [...]string{"RNN", "ReLU RNN", "LSTM", "GRU"}[k]
}

// gates is 1 for an unknown kind, which lets a constructor finish.
func (k Kind) gates() int {
	if !k.known() {
		return 1
	}
	return kernel.Cell(k).Gates()
}

// stateNames names the parts of the state.
func (k Kind) stateNames() []string {
	if k == LSTM {
		return []string{"h", "c"}
	}
	return []string{"h"}
}

// checkState accepts no state, or one with each part in the given shape.
func (k Kind) checkState(state []*nn.Node, shape ...int) {
	names := k.stateNames()
	if len(state) != 0 && len(state) != len(names) {
		fail.Shape.With("the state has %d parts, want %d: %v", len(state), len(names), names)
	}
	for i, n := range state {
		checkShape("state "+names[i], n, shape...)
	}
}

// Recurrent maps an input and a state to an output and the next state. [Cell], [Layer] and
// [Scan] implement it; do the same for a cell of your own.
type Recurrent interface {
	Params() []nn.NamedParam
	// Initial returns the state to start from, given the first input.
	Initial(s *nn.Scope, x *nn.Node) ([]*nn.Node, error)
	// Step returns the output for x and a next state of the same shapes.
	Step(s *nn.Scope, x *nn.Node, state []*nn.Node) (y *nn.Node, next []*nn.Node, err error)
}

// Zeros returns zeros of the model's element type, for an initial state. It fails as nn.Must does.
func Zeros(s *nn.Scope, shape ...int) *nn.Node {
	return graph.Full(s.Graph(), array.Spec{Dtype: s.Dtype(), Shape: array.Append(shape)}, 0)
}
