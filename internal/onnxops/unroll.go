package onnxops

import (
	"slices"
	"strings"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

var usualActivations = map[rnn.Kind][]string{
	rnn.Tanh: {"tanh"}, rnn.ReLU: {"relu"}, rnn.GRU: {"sigmoid", "tanh"}, rnn.LSTM: {"sigmoid", "tanh", "tanh"},
}

// activationNames returns those of all directions, in lower case.
func (d direction) activationNames() (names []string) {
	usual := slices.Repeat(usualActivations[d.kind], d.count)
	for _, name := range d.attribute("activations", onnxpb.Attribute_STRINGS).GetStrings() {
		names = append(names, strings.ToLower(name))
	}
	switch {
	case names == nil:
		return usual
	case len(names) < len(usual):
		fail.With("it has %d activations, want %d", len(names), len(usual))
	}
	return names[:len(usual)]
}

// cellActivations has each function of a cell, with the defaults of as many of alpha and beta as it takes.
var cellActivations = map[string]struct {
	defaults []float64
	apply    func(x *node, p []float64) *node
}{
	"relu":            {nil, func(x *node, _ []float64) *node { return apply(kernel.ReLU, x) }},
	"tanh":            {nil, func(x *node, _ []float64) *node { return apply(kernel.Tanh, x) }},
	"sigmoid":         {nil, func(x *node, _ []float64) *node { return apply(kernel.Sigmoid, x) }},
	"softsign":        {nil, func(x *node, _ []float64) *node { return softsign(x) }},
	"softplus":        {nil, func(x *node, _ []float64) *node { return fail.Must(op.Softplus(x)) }},
	"leakyrelu":       {[]float64{0.01}, func(x *node, p []float64) *node { return apply(kernel.LeakyReLU, x, p[0]) }},
	"elu":             {[]float64{1}, func(x *node, p []float64) *node { return apply(kernel.ELU, x, p[0]) }},
	"thresholdedrelu": {[]float64{1}, func(x *node, p []float64) *node { return thresholded(x, p[0]) }},
	"affine":          {[]float64{1, 0}, func(x *node, p []float64) *node { return plus(ops.Scale(x, p[0]), p[1]) }},
	"hardsigmoid":     {[]float64{0.2, 0.5}, func(x *node, p []float64) *node { return hardSigmoid(x, p[0], p[1]) }},
	"scaledtanh": {[]float64{1, 1}, func(x *node, p []float64) *node {
		return ops.Scale(apply(kernel.Tanh, ops.Scale(x, p[1])), p[0])
	}},
}

// activations returns this direction's. Each that takes an alpha or a beta has the next of that list.
func (d direction) activations() (all []func(*node) *node) {
	lists := [][]float64{d.floats("activation_alpha"), d.floats("activation_beta")}
	for _, name := range d.activationNames() {
		f, known := cellActivations[name]
		if !known {
			onnxfile.Unsupported.With("activation %s is not supported", onnxfile.Quote(name))
		}
		p := slices.Clone(f.defaults)
		for i := range p {
			if len(lists[i]) > 0 {
				p[i], lists[i] = lists[i][0], lists[i][1:]
			}
		}
		all = append(all, func(x *node) *node { return f.apply(x, p) })
	}
	return all[d.index*len(all)/d.count:]
}

// unroll writes out a cell that no kernel has, one step at a time.
func (d direction) unroll(x *node, o rnn.Operands) (y *node, state []*node) {
	d.chargeSteps(shapeOf(x)[0])
	ops.CheckLengths(o.Lengths, shapeOf(x)[1])
	products, f := ops.Unstack(ops.Linear(x, o.WeightIH, o.BiasIH), 0), d.activations()
	outputs, steps := make([]*node, len(products)), span(0, len(products))
	if state = o.State; o.Reverse {
		slices.Reverse(steps)
	}
	for _, t := range steps {
		next := d.step(products[t], state, o, f)
		if outputs[t] = next[0]; o.Lengths != nil {
			running := along(less(number(o.Lengths, float64(t)), o.Lengths), 0, 2)
			outputs[t] = ops.Where(running, next[0], number(x, 0))
			for i := range next {
				next[i] = ops.Where(running, next[i], state[i])
			}
		}
		state = next
	}
	return ops.Stack(0, outputs...), state
}

func (d direction) step(x *node, state []*node, o rnn.Operands, f []func(*node) *node) []*node {
	gate := func(all *node, i int) *node { return sliced(all, all.Dims()-1, i*d.hidden, (i+1)*d.hidden) }
	activate := func(i int, x *node) *node {
		if limit := d.float("clip", 0); limit > 0 {
			x = apply(kernel.Clamp, x, -limit, limit)
		}
		return f[i](x)
	}
	h, hidden := state[0], ops.Linear(state[0], o.WeightHH, o.BiasHH)
	both := add(x, hidden)
	switch d.kind {
	case rnn.GRU:
		reset, update := activate(0, gate(both, 0)), activate(0, gate(both, 1))
		recalled := mul(reset, gate(hidden, 2))
		if !d.flag("linear_before_reset") {
			recalled = gate(ops.Linear(mul(reset, h), o.WeightHH, o.BiasHH), 2)
		}
		fresh := activate(1, add(gate(x, 2), recalled))
		return []*node{add(fresh, mul(update, sub(h, fresh)))}
	case rnn.LSTM:
		peeping := func(i, peephole int, c *node) *node { // the peepholes are those of i, o and f
			if !d.has(recurPeepholes) {
				return activate(0, gate(both, i))
			}
			weights := ops.Select(reshape(d.in(recurPeepholes), d.count, 3*d.hidden), 0, d.index)
			return activate(0, add(gate(both, i), mul(gate(weights, peephole), c)))
		}
		input, forget := peeping(0, 0, state[1]), peeping(1, 2, state[1])
		if d.flag("input_forget") {
			forget = sub(number(input, 1), input)
		}
		c := add(mul(forget, state[1]), mul(input, activate(1, gate(both, 2))))
		return []*node{mul(peeping(3, 1, c), f[2](c)), c}
	default:
		return []*node{activate(0, both)}
	}
}
