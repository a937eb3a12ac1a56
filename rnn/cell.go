package rnn

import (
	"fmt"
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Cell takes one step, from x [batch, in], dense or one-hot, and a state whose parts are
// [batch, hidden]; or from a vector [in] and parts [hidden]. Its output is the new h.
// All parameters start uniform in ±1/√hidden.
type Cell struct {
	WeightIH *nn.Param // [gates·hidden, in]
	WeightHH *nn.Param // [gates·hidden, hidden]
	BiasIH   *nn.Param // [gates·hidden]; set it to nil for none
	BiasHH   *nn.Param // likewise

	kind       Kind
	in, hidden int
	made       bool
}

// NewCell returns a cell of any kind.
func NewCell(kind Kind, in, hidden int) *Cell {
	init, width := nn.Uniform(1/math.Sqrt(float64(hidden))), kind.gates()*hidden
	return &Cell{
		WeightIH: nn.NewWeight(init, width, in), WeightHH: nn.NewWeight(init, width, hidden),
		BiasIH: nn.NewParam(init, width), BiasHH: nn.NewParam(init, width),
		kind: kind, in: in, hidden: hidden, made: true,
	}
}

// NewRNNCell is [NewCell] for [Tanh].
func NewRNNCell(in, hidden int) *Cell { return NewCell(Tanh, in, hidden) }

// NewLSTMCell is [NewCell] for [LSTM].
func NewLSTMCell(in, hidden int) *Cell { return NewCell(LSTM, in, hidden) }

// NewGRUCell is [NewCell] for [GRU].
func NewGRUCell(in, hidden int) *Cell { return NewCell(GRU, in, hidden) }

// Params implements [Recurrent].
func (c *Cell) Params() []nn.NamedParam { return nn.ParamsOf(c) }

// Initial implements [Recurrent] with zeros.
func (c *Cell) Initial(s *nn.Scope, x *nn.Node) (state []*nn.Node, err error) {
	defer fail.Locate(&err)
	for range c.kind.stateNames() {
		state = append(state, Zeros(s, c.stateShape(x)...))
	}
	return state, nil
}

// Step implements [Recurrent]. A nil state is zeros.
func (c *Cell) Step(s *nn.Scope, x *nn.Node, state []*nn.Node) (y *nn.Node, next []*nn.Node, err error) {
	defer fail.Locate(&err)
	o := c.operands(s)
	c.kind.checkState(state, c.stateShape(x)...)
	o.State = state
	if isVector(x) {
		o.State = reshapeAll(state, 1, c.hidden)
	}
	_, next = recur(c.kind, ops.Reshape(x, 1, -1, c.in), o)
	if isVector(x) {
		next = reshapeAll(next, c.hidden)
	}
	return next[0], next, nil
}

// ForwardAll implements nn.Network. Its inputs are x and optionally the state, and its
// outputs are the next state.
func (c *Cell) ForwardAll(s *nn.Scope, inputs []*nn.Node) (next []*nn.Node, err error) {
	defer fail.Locate(&err)
	_, next, err = c.Step(s, first(inputs), inputs[1:])
	return next, err
}

// String names the layer in errors and summaries: "LSTM cell 10→5".
func (c *Cell) String() string { return fmt.Sprintf("%v cell %d→%d", c.kind, c.in, c.hidden) }

func (c *Cell) operands(s *nn.Scope) Operands {
	fail.UnlessMade(c != nil && c.WeightIH != nil && c.WeightHH != nil && c.made, "rnn.NewCell")
	return Operands{
		WeightIH: s.MatrixT(c.WeightIH), WeightHH: s.MatrixT(c.WeightHH),
		BiasIH: s.Param(c.BiasIH), BiasHH: s.Param(c.BiasHH),
	}
}

// stateShape checks x, and returns the shape of each part of the state.
func (c *Cell) stateShape(x *nn.Node) []int {
	fail.UnlessMade(c.made, "rnn.NewCell")
	shape := graph.SpecOf(x).Shape
	last := len(shape) - 1
	if last < 0 || last > 1 || shape[last] != c.in {
		fail.Shape.With("input has shape %v, want [batch %d] or [%d]", shape, c.in, c.in)
	}
	return array.Append(shape[:last], c.hidden)
}

// isVector reports whether x is one step of one sequence.
func isVector(x *nn.Node) bool { return graph.SpecOf(x).Rank() == 1 }

func reshapeAll(state []*nn.Node, shape ...int) []*nn.Node {
	parts := make([]*nn.Node, len(state))
	for i, part := range state {
		parts[i] = ops.Reshape(part, shape...)
	}
	return parts
}

func first(inputs []*nn.Node) *nn.Node {
	if len(inputs) == 0 {
		fail.With("there is no input")
	}
	return inputs[0]
}
