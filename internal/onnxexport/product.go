package onnxexport

import "github.com/nn/nn/internal/ops"

// times multiplies operand 0, which may be the indices of a one-hot array, by a matrix.
func (c *call) times(p ops.Product, matrix value) value {
	if p.OneHot {
		return c.gather(matrix, 0, c.indices(0))
	}
	return c.op("MatMul", c.arg(0), matrix)
}

func linear(c *call, op ops.LinearOp) value {
	return c.activate(op.Fn, c.plus(c.times(op.Product, c.arg(1)), c.arg(2)))
}

func matMulT(c *call, op ops.MatMulTOp) value { return c.times(op.Product, c.permute(c.arg(1), 1, 0)) }

func tMatMul(c *call, op ops.TMatMulOp) value {
	x := c.arg(0)
	if op.OneHot {
		x = c.expanded(0, op.M)
	}
	return c.op("MatMul", c.permute(c.reshape(x, -1, op.M), 1, 0), c.reshape(c.arg(1), -1, op.N))
}

func batchMatMul(c *call, op ops.BatchMatMulOp) value {
	operand := func(i int, transposed bool) value {
		if rank := c.rank(i); transposed {
			return c.permute(c.arg(i), append(span(0, rank-2), rank-1, rank-2)...)
		}
		return c.arg(i)
	}
	return c.op("MatMul", operand(0, op.TransA), operand(1, op.TransB))
}

func mixRows(c *call, _ ops.MixRowsOp) value {
	rows := c.op("Mul", c.gather(c.arg(0), 0, c.indices(1)), c.unsqueeze(c.arg(2), -1))
	return c.with(attributes{"keepdims": 0}, "ReduceSum", rows, c.ints(-2))
}
