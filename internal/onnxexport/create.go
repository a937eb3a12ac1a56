package onnxexport

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

func constant(c *call, op graph.ConstantOp) value { return c.constant(op.Value) }

func full(c *call, op graph.FullOp) value { return c.filled(c.dtype(), op.Value, op.Spec.Shape) }

func oneHot(c *call, op graph.OneHotOp) value { return c.expanded(0, op.Classes) }

// expanded returns the dense form of an operand of indices, in the result's type.
func (c *call) expanded(operand, classes int) value {
	offOn := c.constant(array.FromSlice([]float32{0, 1}, 2))
	return c.cast(c.op("OneHot", c.indices(operand), c.whole(classes), offOn), tensor.Float32, c.dtype())
}

func uniform(c *call, op ops.UniformOp) value { return c.draw(op.Salt, op.Spec.Shape) }

// draw returns numbers in (0, 1). ONNX's own include 0, and may round to 1.
func (c *call) draw(salt uint64, shape []int) value {
	const margin = 0x1p-24
	key := fmt.Sprint(salt, shape, c.dtype())
	if c.draws[key] == 0 {
		numbers := c.op("RandomUniformLike", c.filled(c.dtype(), 0, shape))
		c.draws[key] = c.op("Clip", numbers, c.scalar(margin), c.scalar(1-margin))
	}
	return c.draws[key]
}

func dropout(c *call, op ops.DropoutOp) value {
	return c.dropped(c.arg(0), c.shape(0), op.Rate, op.Salt)
}

func (c *call) dropped(x value, shape []int, rate float64, salt uint64) value {
	lost := c.op("Less", c.draw(salt, shape), c.scalar(rate))
	return c.op("Where", lost, c.scalar(0), c.op("Mul", x, c.scalar(1/(1-rate))))
}
