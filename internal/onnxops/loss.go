package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func likelihoodLoss(c *call, logProbabilities *node) *node {
	target := ops.Convert(ops.Indices(c.in(1)), tensor.Int64)
	counted := ops.Full(target.Graph(), tensor.Bool, 1, shapeOf(target))
	if c.Attribute("ignore_index") != nil {
		ignored := tabulate(c, tensor.Int64, func(int) int { return c.int("ignore_index", 0) })
		counted = ops.Compare(kernel.NotEqual, target, ignored)
		target = ops.Where(counted, target, number(target, 0))
	}
	weights := ops.Convert(counted, logProbabilities.Dtype())
	if c.has(2) {
		weights = mul(weights, ops.IndexSelect(c.in(2), 0, target))
	}
	picked := reshape(ops.Gather(logProbabilities, 1, ops.Unsqueeze(target, 1)), shapeOf(target)...)
	losses := ops.Where(counted, mul(ops.Scale(picked, -1), weights), number(picked, 0))
	switch c.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return div(sum(losses, nil), sum(weights, nil))
	case "sum":
		return sum(losses, nil)
	}
	return losses
}

func crossEntropy(c *call) []*node {
	logProbabilities := ops.Softmax(c.in(0), 1, true)
	return []*node{likelihoodLoss(c, logProbabilities), logProbabilities}
}
