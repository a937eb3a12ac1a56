package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// RecurOp runs one direction of one recurrent layer over a sequence.
type RecurOp struct {
	Cell                 kernel.Cell
	Steps, Batch, Hidden int
	Reverse              bool
}

// The inputs of a RecurOp. Only RecurX and RecurWeight are required.
const (
	RecurX = iota // the input products, or the table that RecurIndex selects them from
	RecurIndex
	RecurInputBias
	RecurWeight
	RecurHiddenBias
	RecurLengths
	RecurH0
	RecurC0
	RecurInputs // their number
)

// The outputs of a RecurOp. The unexported ones are for the backward pass.
const (
	RecurY = iota
	recurGates
	recurExtra
	recurPrevious
	RecurH
	RecurC
)

// Width is the length of all gates side by side.
func (op RecurOp) Width() int { return op.Cell.Gates() * op.Hidden }

func (RecurOp) Name() string { return "recurrence" }

func (op RecurOp) Memory() graph.Memory {
	if op.Cell == kernel.LSTMCell {
		return graph.Memory{Optional: []int{recurGates, recurExtra, recurPrevious}}
	}
	return graph.Memory{Optional: []int{recurGates, recurExtra, recurPrevious, RecurC}}
}

func (op RecurOp) Outputs(in []array.Spec) []array.Spec {
	like := in[RecurWeight]
	sequence, state := like.WithShape(op.Steps, op.Batch, op.Hidden), like.WithShape(op.Batch, op.Hidden)
	return graph.Specs(sequence, like.WithShape(op.Steps, op.Batch, op.Width()), sequence, sequence, state, state)
}

func (op RecurOp) arguments(gates, extra, previous, weight, lengths kernel.Buffer) kernel.Recurrence {
	return kernel.Recurrence{Cell: op.Cell, Steps: op.Steps, Batch: op.Batch, Hidden: op.Hidden, Reverse: op.Reverse,
		Gates: gates, Extra: extra, Previous: previous, Weight: weight, Lengths: lengths}
}

func (op RecurOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Recur{
		Recurrence: op.arguments(out[recurGates], out[recurExtra], out[recurPrevious], in[RecurWeight], in[RecurLengths]),
		X:          in[RecurX], Index: in[RecurIndex], InputBias: in[RecurInputBias], HiddenBias: in[RecurHiddenBias],
		H0: in[RecurH0], C0: in[RecurC0], Y: out[RecurY], H: out[RecurH], C: out[RecurC],
	})
}

// Grad builds every gradient, since those that nothing reads never run.
func (op RecurOp) Grad(b graph.Backward) []*Node {
	var extra, previous *Node
	if op.Cell.Gates() > 1 {
		extra = b.Out[recurExtra]
	}
	if op.Cell == kernel.GRUCell {
		previous = b.Out[recurPrevious]
	}
	back := graph.ApplyAll(recurGradOp{forward: op}, b.Out[recurGates], extra, previous,
		b.In[RecurWeight], b.In[RecurLengths], b.Grad[RecurY], b.Grad[RecurH], b.Grad[RecurC])
	dx, dProduct := back[0], back[1]

	grads := make([]*Node, RecurInputs)
	grads[RecurX], grads[RecurH0], grads[RecurC0] = dx, back[2], back[3]
	terms := dx // rows that add up to the gradient of the input bias
	if b.In[RecurIndex] != nil && b.Need[RecurX] {
		classes := b.In[RecurX].Shape()[0]
		grads[RecurX] = TMatMul(graph.OneHot(b.In[RecurIndex], classes, dx.Dtype()), dx)
		if classes < op.Steps*op.Batch {
			terms = grads[RecurX]
		}
	}
	grads[RecurInputBias] = SumTo(terms, []int{op.Width()})
	if op.Cell == kernel.GRUCell {
		grads[RecurHiddenBias] = SumTo(dProduct, []int{op.Width()})
	} else {
		grads[RecurHiddenBias], dProduct = grads[RecurInputBias], dx
	}
	grads[RecurWeight] = TMatMul(b.Out[recurPrevious], dProduct)
	return grads
}

// recurGradOp maps the three saved outputs, the weight, the lengths and the gradients of y, h and c to
// the gradients of the input products, of the hidden products, and of the first h and c.
type recurGradOp struct {
	graph.FirstOrderOnly
	forward RecurOp
}

func (recurGradOp) Name() string { return "recurrence gradient" }
func (recurGradOp) Memory() graph.Memory {
	return graph.Memory{Optional: []int{1, 2, 3}, InPlace: []int{0}}
}

func (op recurGradOp) Outputs(in []array.Spec) []array.Spec {
	gates, state := in[0], in[0].WithShape(op.forward.Batch, op.forward.Hidden)
	return graph.Specs(gates, gates, state, state)
}

func (op recurGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.RecurGrad{Recurrence: op.forward.arguments(in[0], in[1], in[2], in[3], in[4]),
		DY: in[5], DH: in[6], DC: in[7], DX: out[0], DProduct: out[1], DH0: out[2], DC0: out[3]})
}

// CheckLengths accepts nil, or an integer length for each sequence of a batch.
func CheckLengths(lengths *Node, batch int) { CheckPerSequence("lengths", lengths, batch) }
