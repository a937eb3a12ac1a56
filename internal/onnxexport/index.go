package onnxexport

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func indexSelect(c *call, op ops.IndexSelectOp) value {
	return c.gather(c.arg(0), op.Axis, c.indices(1))
}

func gather(c *call, op ops.GatherOp) value {
	return c.with(attributes{"axis": op.Axis}, "GatherElements", c.arg(0), c.indices(1))
}

// argOrZeros returns operand 0, which has the result's shape.
func (c *call) argOrZeros() value {
	if c.has(0) {
		return c.arg(0)
	}
	return c.filled(c.dtype(), 0, c.result().Shape)
}

func (d *draft) scatter(reduction string, x value, axis int, index, src value) value {
	return d.with(attributes{"axis": axis, "reduction": reduction}, "ScatterElements", x, index, src)
}

func indexAdd(c *call, op ops.IndexAddOp) value {
	rows, line := slices.Clone(op.Shape), slices.Repeat([]int{1}, len(op.Shape))
	rows[op.Axis], line[op.Axis] = array.Product(c.shape(1)), -1
	src := c.reshaped(c.arg(2), c.shape(2), rows)
	index := c.op("Expand", c.reshape(c.indices(1), line...), c.op("Shape", src))
	return c.scatter("add", c.argOrZeros(), op.Axis, index, src)
}

var reductionNames = map[kernel.Combine]string{
	kernel.CombineNone: "none", kernel.CombineSum: "add", kernel.CombineMean: "add",
	kernel.CombineProd: "mul", kernel.CombineMax: "max", kernel.CombineMin: "min",
}

func scatter(c *call, op ops.ScatterOp) value {
	x, index, src := c.argOrZeros(), c.indices(1), c.arg(2)
	like := func(element, other value) value { return c.op("Expand", element, c.op("Shape", other)) }
	if c.rank(2) == 0 {
		src = like(src, index)
	}
	y := c.scatter(reductionNames[op.Combine], x, op.Axis, index, src)
	if op.Combine != kernel.CombineMean {
		return y
	}
	return c.op("Div", y, c.scatter("add", like(c.scalar(1), x), op.Axis, index, like(c.scalar(1), index)))
}

func ravel(c *call, op interface{ Lengths() []int }) value {
	lengths := op.Lengths()
	terms := c.op("Mul", c.reshape(c.indices(0), -1, len(lengths)), c.ints(array.Strides(lengths)...))
	return c.reshape(c.reduce("ReduceSum", terms, 1), -1)
}
