package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

func cast(c *call, to tensor.Dtype) *node {
	x := c.in(0)
	if dtype.Is(to, dtype.Half) && to != c.operand(0).declared {
		x = ops.Convert(x, to) // which rounds
	}
	return ops.Convert(x, c.yielding(to))
}

func bitCast(c *call) *node {
	from, to := c.operand(0).declared, c.element("to", tensor.Dtype{})
	if from.Size() != to.Size() {
		fail.Type.With("%v has %d bytes but %v has %d; they must match", from, from.Size(), to, to.Size())
	}
	x := ops.Convert(c.in(0), from)
	if to == tensor.Bool { // which may only be 0 or 1
		return truth(x)
	}
	return ops.Convert(graph.Apply(ops.BitCastOp{To: to}, x), c.yielding(to))
}
