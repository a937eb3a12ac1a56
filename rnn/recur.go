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
	defer fail.Guard(kind.String(), &err)
	y, last = recur(kind, x, o)
	return y, last, nil
}

func checkShape(name string, n *nn.Node, want ...int) {
	if n == nil {
		fail.With("%s is nil, want shape %v", name, want)
	}
	if got := graph.SpecOf(n).Shape; !slices.Equal(got, want) {
		fail.With("%s has shape %v, want %v", name, got, want)
	}
}

func checkLengths(lengths *nn.Node, batch int) {
	if got := graph.SpecOf(lengths); lengths != nil && (!dtype.IsIndex(got.Dtype) || !slices.Equal(got.Shape, []int{batch})) {
		fail.With("the lengths are %v, want integers of shape [%d]", got, batch)
	}
}

// geometry checks the operands.
func (o Operands) geometry(kind Kind, x *nn.Node) kernel.Recurrence {
	if !kind.known() {
		fail.With("the kind is not one of rnn.Tanh, rnn.ReLU, rnn.LSTM and rnn.GRU")
	}
	graph.Require(x, o.WeightIH, o.WeightHH)
	shape, recurrent := graph.SpecOf(x).Shape, graph.SpecOf(o.WeightHH)
	if len(shape) != 3 {
		fail.With("input has shape %v, want [steps batch in]", shape)
	}
	if recurrent.Rank() != 2 || !dtype.IsFloat(recurrent.Dtype) {
		fail.With("WeightHH is %v, want a float32 or float64 matrix", recurrent)
	}
	g := kernel.Recurrence{Cell: kernel.Cell(kind), Steps: shape[0], Batch: shape[1], Hidden: recurrent.Shape[0], Reverse: o.Reverse}
	checkShape("WeightHH", o.WeightHH, g.Hidden, g.Width())
	checkShape("WeightIH", o.WeightIH, shape[2], g.Width())
	if o.BiasIH != nil {
		checkShape("BiasIH", o.BiasIH, g.Width())
	}
	if o.BiasHH != nil {
		checkShape("BiasHH", o.BiasHH, g.Width())
	}
	kind.checkState(o.State, g.Batch, g.Hidden)
	checkLengths(o.Lengths, g.Batch)
	for _, n := range append([]*nn.Node{o.WeightIH, o.BiasIH, o.BiasHH}, o.State...) {
		fail.Must(array.SameDtype(recurrent, graph.SpecOf(n)))
	}
	return g
}

// The inputs and outputs of the forward op.
const (
	inX = iota // the input products, or the table that inIndex selects them from
	inIndex
	inInputBias
	inWeight
	inHiddenBias
	inLengths
	inH0
	inC0
	inputCount
)

const (
	outY = iota
	outGates
	outExtra
	outPrevious
	outH
	outC
)

func recur(kind Kind, x *nn.Node, o Operands) (y *nn.Node, last []*nn.Node) {
	g := o.geometry(kind, x)
	in := make([]*nn.Node, inputCount)
	if indices, spec := graph.Operand(x); spec.Classes > 0 {
		in[inX], in[inIndex] = o.WeightIH, indices
	} else {
		in[inX] = ops.Linear(x, o.WeightIH, nil)
	}
	in[inInputBias], in[inWeight], in[inHiddenBias], in[inLengths] = o.BiasIH, o.WeightHH, o.BiasHH, o.Lengths
	copy(in[inH0:], o.State)
	out := graph.ApplyAll(forwardOp(g, graph.SpecOf(o.WeightHH)), in...)
	return out[outY], out[outH:][:len(kind.stateNames())]
}

func forwardOp(g kernel.Recurrence, like array.Spec) *graph.Op {
	sequence, state := like.WithShape(g.Steps, g.Batch, g.Hidden), like.WithShape(g.Batch, g.Hidden)
	optional := []int{outGates, outExtra, outPrevious}
	if g.Cell != kernel.LSTMCell {
		optional = append(optional, outC)
	}
	return &graph.Op{Name: "recurrence", Optional: optional,
		Out: graph.Specs(sequence, like.WithShape(g.Steps, g.Batch, g.Width()), sequence, sequence, state, state),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.Recur{Recurrence: g, X: in[inX], Index: in[inIndex], InputBias: in[inInputBias], HiddenBias: in[inHiddenBias],
				H0: in[inH0], C0: in[inC0], Y: out[outY], H: out[outH], C: out[outC]}
			k.Weight, k.Lengths = in[inWeight], in[inLengths]
			k.Gates, k.Extra, k.Previous = out[outGates], out[outExtra], out[outPrevious]
			return kernel.Run(b, k)
		},
		Grad: func(b graph.Backward) []*nn.Node { return gradients(g, b) }}
}

func gradients(g kernel.Recurrence, b graph.Backward) []*nn.Node {
	var extra, previous *nn.Node
	if g.Cell.Gates() > 1 {
		extra = b.Out[outExtra]
	}
	if g.Cell == kernel.GRUCell {
		previous = b.Out[outPrevious]
	}
	back := graph.ApplyAll(backwardOp(g, graph.SpecOf(b.In[inWeight])),
		b.Out[outGates], extra, previous, b.In[inWeight], b.In[inLengths], b.Grad[outY], b.Grad[outH], b.Grad[outC])
	dx, dProduct := back[0], back[1]

	grads := make([]*nn.Node, inputCount)
	grads[inX], grads[inH0], grads[inC0] = dx, back[2], back[3]
	terms := dx // rows that add up to the gradient of the input bias
	if b.In[inIndex] != nil && b.Need[inX] {
		classes := b.In[inX].Shape()[0]
		grads[inX] = ops.TMatMul(graph.OneHot(b.In[inIndex], classes, dx.Dtype()), dx)
		if classes < g.Steps*g.Batch {
			terms = grads[inX]
		}
	}
	// Nodes that nothing reads never run.
	grads[inInputBias] = ops.SumTo(terms, []int{g.Width()})
	if g.Cell == kernel.GRUCell {
		grads[inHiddenBias] = ops.SumTo(dProduct, []int{g.Width()})
	} else {
		grads[inHiddenBias], dProduct = grads[inInputBias], dx
	}
	grads[inWeight] = ops.TMatMul(b.Out[outPrevious], dProduct)
	return grads
}

func backwardOp(g kernel.Recurrence, like array.Spec) *graph.Op {
	gates, state := like.WithShape(g.Steps, g.Batch, g.Width()), like.WithShape(g.Batch, g.Hidden)
	return &graph.Op{Name: "recurrence gradient", Out: graph.Specs(gates, gates, state, state),
		Optional: []int{1, 2, 3}, InPlace: []int{0}, Grad: graph.FirstOrderOnly,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.RecurGrad{Recurrence: g, DY: in[5], DH: in[6], DC: in[7], DX: out[0], DProduct: out[1], DH0: out[2], DC0: out[3]}
			k.Gates, k.Extra, k.Previous, k.Weight, k.Lengths = in[0], in[1], in[2], in[3], in[4]
			return kernel.Run(b, k)
		}}
}
