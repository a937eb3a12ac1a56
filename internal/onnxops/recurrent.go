package onnxops

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/rnn"
)

// The operands of RNN, GRU and LSTM. Only an LSTM has the last two.
const (
	recurX = iota
	recurW
	recurR
	recurBias
	recurLengths
	recurH
	recurC
	recurPeepholes
)

// gateOrders has the file's position of each of our gates: i, f, g, o, and r, z, n.
var gateOrders = map[rnn.Kind][]int{rnn.Tanh: {0}, rnn.LSTM: {0, 2, 3, 1}, rnn.GRU: {1, 0, 2}}

// direction is one direction of a recurrent node.
type direction struct {
	*call
	kind                 rnn.Kind
	index, count, hidden int
}

func recurrent(kind rnn.Kind) translator {
	return several(func(c *call) []*node {
		x, _ := c.ranked(recurX, 3, 3)
		_, square := c.ranked(recurR, 3, 3)
		way, batchFirst := c.choice("direction", "forward", "reverse", "bidirectional"), c.flag("layout")
		d := direction{call: c, kind: kind, count: 1, hidden: square[2]}
		if way == "bidirectional" {
			d.count = 2
		}
		axis := 0 // of the directions in a state
		if batchFirst {
			x, axis = permute(x, 1, 0, 2), 1
		}
		var parts [3][]*node // of y, h and c
		for d.index = range d.count {
			o := d.operands(shapeOf(x)[1], axis)
			o.Reverse = way == "reverse" || d.index == 1
			y, last := d.run(x, o)
			for i, n := range append([]*node{y}, last...) {
				parts[i] = append(parts[i], n)
			}
		}
		results := []*node{ops.Stack(1, parts[0]...), ops.Stack(axis, parts[1]...)}
		if batchFirst {
			results[0] = permute(results[0], 2, 0, 1, 3)
		}
		if kind == rnn.LSTM {
			results = append(results, ops.Stack(axis, parts[2]...))
		}
		return results
	}, anything, trained, trained, trained, anything, fixed, fixed, trained)
}

// gates returns a part of this direction's weights or biases, with the gates in our order along the last axis.
func (d direction) gates(operand, part, parts int) *node {
	order := gateOrders[d.kind]
	return d.derived(fmt.Sprint(operand, part, d.index), func() *node {
		all := reshape(d.in(operand), d.count, parts, len(order), d.hidden, -1)
		own := ops.Select(ops.Select(all, 0, d.index), 0, part)
		own = ops.IndexSelect(own, 0, tabulate(d.call, tensor.Int64, func(i int) int { return order[i] }, len(order)))
		if operand == recurBias {
			return reshape(own, -1)
		}
		return permute(reshape(own, len(order)*d.hidden, -1), 1, 0)
	}, operand)
}

func (d direction) operands(batch, axis int) rnn.Operands {
	o := rnn.Operands{WeightIH: d.gates(recurW, 0, 1), WeightHH: d.gates(recurR, 0, 1), Lengths: d.optional(recurLengths)}
	if d.has(recurBias) {
		o.BiasIH, o.BiasHH = d.gates(recurBias, 0, 2), d.gates(recurBias, 1, 2)
	}
	state := func(operand int) *node {
		if d.has(operand) {
			return ops.Select(d.in(operand), axis, d.index)
		}
		return ops.Full(o.WeightHH.Graph(), o.WeightHH.Dtype(), 0, []int{batch, d.hidden})
	}
	if o.State = []*node{state(recurH)}; d.kind == rnn.LSTM {
		o.State = append(o.State, state(recurC))
	}
	return o
}

// run uses the kernel of package rnn if the cell is one of PyTorch's.
func (d direction) run(x *node, o rnn.Operands) (y *node, last []*node) {
	kind, names := d.kind, d.activationNames()
	own := names[d.index*len(names)/d.count:][:len(names)/d.count]
	if kind == rnn.Tanh && own[0] == "relu" {
		kind = rnn.ReLU
	}
	if !slices.Equal(own, usualActivations[kind]) || d.Attribute("clip") != nil || d.has(recurPeepholes) ||
		d.flag("input_forget") || kind == rnn.GRU && !d.flag("linear_before_reset") {
		return d.unroll(x, o)
	}
	y, last, err := rnn.Recur(kind, x, o)
	fail.Check(err)
	return y, last
}
