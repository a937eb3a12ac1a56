package onnxexport

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// spread returns the root of the mean square of x, with epsilon added under the root.
func (c *call) spread(x value, epsilon float64, axes ...int) value {
	return c.op("Sqrt", c.op("Add", c.reduce("ReduceMean", c.op("Mul", x, x), axes...), c.scalar(epsilon)))
}

func rowNorm(c *call, op ops.RowNormOp) value {
	x, axes := c.arg(0), span(-c.rank(1), 0)
	if !op.RMS && c.dtype() == tensor.Float32 { // ONNX's takes its moments in float32
		return c.with(attributes{"axis": axes[0], "epsilon": op.Epsilon}, "LayerNormalization", x, c.arg(1), c.arg(2))
	}
	if !op.RMS {
		x = c.op("Sub", x, c.reduce("ReduceMean", x, axes...))
	}
	return c.op("Add", c.op("Mul", c.op("Div", x, c.spread(x, op.Epsilon, axes...)), c.arg(1)), c.arg(2))
}

// inSets returns operand 0 with three axes, the second of which counts the sets that share their moments.
func (c *call) inSets(p kernel.Planes) value {
	if p.Groups == 0 {
		return c.reshape(c.arg(0), 0, p.Channels, -1)
	}
	return c.reshape(c.arg(0), 1, p.Sets(), -1)
}

func moments(c *call, op ops.MomentsOp) []value {
	x := c.inSets(op.Planes)
	mean := c.reduce("ReduceMean", x, 0, 2)
	scale := c.op("Reciprocal", c.spread(c.op("Sub", x, mean), op.Epsilon, 0, 2))
	return []value{c.reshape(mean, -1), c.reshape(scale, -1)}
}

func planeNorm(c *call, op ops.PlaneNormOp) (y value) {
	if op.Fixed {
		y = c.with(attributes{"epsilon": op.Epsilon}, "BatchNormalization", c.arg(0), c.arg(3), c.arg(4), c.arg(1), c.arg(2))
	} else {
		column := func(operand int) value { return c.unsqueeze(c.arg(operand), 1) }
		y = c.op("Mul", c.op("Sub", c.inSets(op.Planes), column(1)), column(2))
		y = c.op("Add", c.op("Mul", c.reshape(y, op.Batch, op.Channels, -1), column(3)), column(4))
		y = c.op("Reshape", y, c.op("Shape", c.arg(0)))
	}
	if y = c.plus(y, c.arg(5)); op.ReLU {
		return c.op("Relu", y)
	}
	return y
}
