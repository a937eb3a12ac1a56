package onnxexport

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// cells has the ONNX op of each cell, and our position of each of its gates.
var cells = map[kernel.Cell]struct {
	op    string
	gates []int
}{
	kernel.TanhCell: {"RNN", []int{0}},
	kernel.ReLUCell: {"RNN", []int{0}},
	kernel.LSTMCell: {"LSTM", []int{0, 3, 1, 2}},
	kernel.GRUCell:  {"GRU", []int{1, 0, 2}},
}

// recur leaves the rearranging of the weights to the runtime, which does it once as it loads the file.
func recur(c *call, op ops.RecurOp) []value {
	cell := cells[op.Cell]
	reordered := func(x value, shape ...int) value {
		return c.reshape(c.gather(c.reshape(x, len(cell.gates), -1), 0, c.ints(cell.gates...)), shape...)
	}
	matrix := func(w value) value { return reordered(c.permute(w, 1, 0), 1, op.Width(), -1) }
	bias := func(operand int) value {
		if !c.has(operand) {
			return c.filled(c.dtype(), 0, []int{1, op.Width()})
		}
		return reordered(c.arg(operand), 1, -1)
	}
	x, weight := c.recurrentInput(op)
	in := []value{x, matrix(weight), matrix(c.arg(ops.RecurWeight)),
		c.concat(1, bias(ops.RecurInputBias), bias(ops.RecurHiddenBias)), c.as(tensor.Int32, ops.RecurLengths)}
	parts := 1 + flag(op.Cell == kernel.LSTMCell)
	for i := range parts {
		if in = append(in, 0); c.has(ops.RecurH0 + i) {
			in[len(in)-1] = c.unsqueeze(c.arg(ops.RecurH0+i), 0)
		}
	}
	out := c.add(&item{op: cell.op, in: in, attrs: cellAttributes(op)}, 1+parts)

	results := make([]value, ops.RecurH+parts)
	results[ops.RecurY] = c.op("Squeeze", out[0], c.ints(1))
	for i := range parts {
		last := c.op("Squeeze", out[1+i], c.ints(0))
		if c.has(ops.RecurLengths) && c.has(ops.RecurH0+i) { // ONNX does not say that no steps keep the state
			empty := c.unsqueeze(c.op("Equal", c.indices(ops.RecurLengths), c.whole(0)), 1)
			last = c.op("Where", empty, c.arg(ops.RecurH0+i), last)
		}
		results[ops.RecurH+i] = last
	}
	return results
}

func cellAttributes(op ops.RecurOp) attributes {
	attrs := attributes{"hidden_size": op.Hidden, "direction": []string{"forward", "reverse"}[flag(op.Reverse)]}
	if op.Cell == kernel.ReLUCell {
		attrs["activations"] = []string{"Relu"}
	}
	if op.Cell == kernel.GRUCell {
		attrs["linear_before_reset"] = 1
	}
	return attrs
}

// recurrentInput returns a dense input and its weight [in, gates·hidden], since ONNX's ops take that product themselves.
func (c *call) recurrentInput(op ops.RecurOp) (x, weight value) {
	identity := func(n int) value { return c.op("EyeLike", c.filled(c.dtype(), 0, []int{n, n})) }
	if c.has(ops.RecurIndex) {
		table, classes := c.arg(ops.RecurX), c.shape(ops.RecurX)[0]
		if classes <= op.Width() {
			return c.gather(identity(classes), 0, c.indices(ops.RecurIndex)), table
		}
		return c.gather(table, 0, c.indices(ops.RecurIndex)), identity(op.Width())
	}
	product, step := graph.MadeBy[ops.LinearOp](c.In[ops.RecurX])
	if step != nil && !product.OneHot && product.Fn == kernel.Identity && step.In[2] == nil {
		return c.valueOf(step.In[0]), c.valueOf(step.In[1])
	}
	return c.arg(ops.RecurX), identity(op.Width())
}
