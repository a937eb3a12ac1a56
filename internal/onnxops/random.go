package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// key returns a new source of randomness. It follows from the model's seed, and not from the node's.
func (c *call) key() *node {
	if c.scope.Frozen() {
		onnxfile.Unsupported.With("it draws random numbers, which a frozen model cannot; run the model itself")
	}
	c.isConstant, c.isStatic = false, false
	return c.scope.Key()
}

type distribution func(c *call, dt tensor.Dtype, shape []int) *node

func uniform(c *call, dt tensor.Dtype, shape []int) *node {
	low, high := c.float("low", 0), c.float("high", 1)
	return plus(ops.Scale(fail.Must(op.Rand(c.key(), dt, shape...)), high-low), low)
}

func normal(c *call, dt tensor.Dtype, shape []int) *node {
	return plus(ops.Scale(fail.Must(op.Randn(c.key(), dt, shape...)), c.float("scale", 1)), c.float("mean", 0))
}

func random(draw distribution) translator {
	return one(func(c *call) *node {
		c.require("shape")
		return draw(c, c.yielding(c.element("dtype", tensor.Float32)), c.ints("shape"))
	})
}

func randomLike(draw distribution) translator {
	return one(func(c *call) *node {
		like := c.operand(0)
		return draw(c, c.yielding(c.element("dtype", like.declared)), shapeOf(like.node))
	}, unread)
}

func bernoulli(c *call) *node {
	key := c.key()
	return ops.Convert(fail.Must(op.Bernoulli(c.in(0), key)), c.yielding(c.element("dtype", c.operand(0).declared)))
}

func multinomial(c *call) *node {
	key := c.key()
	logits, shape := c.ranked(0, 2, 2)
	each := []int{shape[0], c.int("sample_size", 1), shape[1]}
	classes := fail.Must(op.Categorical(expanded(ops.Unsqueeze(logits, 1), each), key))
	return ops.Convert(classes, c.yielding(c.element("dtype", tensor.Int32)))
}
