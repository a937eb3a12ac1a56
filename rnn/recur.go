package rnn

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Operands is what [Recur] needs besides its input. The weights are the transposes of
// PyTorch's, as are the nodes of parameters from nn.NewWeight.
type Operands struct {
	WeightIH *nn.Node // [in, gates·hidden]
	WeightHH *nn.Node // [hidden, gates·hidden]
	BiasIH   *nn.Node // [gates·hidden], or nil
	BiasHH   *nn.Node // [gates·hidden], or nil

	State   []*nn.Node // each part [batch, hidden]; nil for zeros
	Lengths *nn.Node   // [batch] integers from 0 to steps; nil for steps
	Reverse bool       // whether each sequence is read from its last step to its first
}

// Recur runs one direction of one layer over x [steps, batch, in], dense or one-hot, in any
// Gorgonia graph. It returns h at each step, [steps, batch, hidden] with zeros past a
// sequence's length, and the last state. It has first derivatives only.
func Recur(kind Kind, x *nn.Node, o Operands) (y *nn.Node, last []*nn.Node, err error) {
	defer fail.GuardOp(kind.String(), &err)
	y, last = recur(kind, x, o)
	return y, last, nil
}

func checkShape(name string, n *nn.Node, want ...int) {
	if n == nil {
		fail.With("%s is nil, want shape %v", name, want)
	}
	if got := graph.SpecOf(n).Shape; !slices.Equal(got, want) {
		fail.Shape.With("%s has shape %v, want %v", name, got, want)
	}
}

// geometry checks the operands.
func (o Operands) geometry(kind Kind, x *nn.Node) ops.RecurOp {
	if !kind.known() {
		fail.With("the kind is not one of rnn.Tanh, rnn.ReLU, rnn.LSTM and rnn.GRU")
	}
	graph.Require(x, o.WeightIH, o.WeightHH)
	shape, recurrent := graph.SpecOf(x).Shape, graph.SpecOf(o.WeightHH)
	if len(shape) != 3 {
		fail.Shape.With("input has shape %v, want [steps batch in]", shape)
	}
	const notMatrix = "WeightHH is %v, want a float32 or float64 matrix"
	if recurrent.Rank() != 2 {
		fail.Shape.With(notMatrix, recurrent)
	}
	if !dtype.IsFloat(recurrent.Dtype) {
		fail.Type.With(notMatrix, recurrent)
	}
	g := ops.RecurOp{Cell: kernel.Cell(kind), Steps: shape[0], Batch: shape[1], Hidden: recurrent.Shape[0], Reverse: o.Reverse}
	if g.Steps == 0 || g.Hidden == 0 {
		fail.Shape.With("there are %d steps and %d hidden units, want at least 1 of each", g.Steps, g.Hidden)
	}
	checkShape("WeightHH", o.WeightHH, g.Hidden, g.Width())
	checkShape("WeightIH", o.WeightIH, shape[2], g.Width())
	if o.BiasIH != nil {
		checkShape("BiasIH", o.BiasIH, g.Width())
	}
	if o.BiasHH != nil {
		checkShape("BiasHH", o.BiasHH, g.Width())
	}
	kind.checkState(o.State, g.Batch, g.Hidden)
	ops.CheckLengths(o.Lengths, g.Batch)
	for _, n := range append([]*nn.Node{o.WeightIH, o.BiasIH, o.BiasHH}, o.State...) {
		fail.Must(array.SameDtype(recurrent, graph.SpecOf(n)))
	}
	return g
}

func recur(kind Kind, x *nn.Node, o Operands) (y *nn.Node, last []*nn.Node) {
	g := o.geometry(kind, x)
	in := make([]*nn.Node, ops.RecurInputs)
	if indices, spec := graph.Operand(x); spec.Classes > 0 {
		in[ops.RecurX], in[ops.RecurIndex] = o.WeightIH, indices
	} else {
		in[ops.RecurX] = ops.Linear(x, o.WeightIH, nil)
	}
	in[ops.RecurInputBias], in[ops.RecurHiddenBias] = o.BiasIH, o.BiasHH
	in[ops.RecurWeight], in[ops.RecurLengths] = o.WeightHH, o.Lengths
	copy(in[ops.RecurH0:], o.State)
	out := graph.ApplyAll(g, in...)
	return out[ops.RecurY], out[ops.RecurH:][:len(kind.stateNames())]
}
