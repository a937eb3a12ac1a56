package onnxexport

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func reduction(name string) translation {
	return one(func(c *call, op interface{ Along() []int }) value {
		dt := ordered(c.dtype())
		return c.cast(c.reduce(name, c.as(dt, 0), op.Along()...), dt, c.dtype())
	})
}

func sum(c *call, op ops.SumOp) []value {
	if op.Mean {
		return reduction("ReduceMean")(c)
	}
	return reduction("ReduceSum")(c)
}

func rowSquares(c *call, _ graph.Op) value {
	axes := span(c.result().Rank(), c.rank(0))
	return c.with(attributes{"keepdims": 0, "noop_with_empty_axes": 1}, "ReduceSum", c.op("Mul", c.arg(0), c.arg(0)), c.ints(axes...))
}

func softmax(c *call, op ops.SoftmaxOp) value {
	if op.Log {
		return c.with(attributes{"axis": op.Axis}, "LogSoftmax", c.arg(0))
	}
	return c.with(attributes{"axis": op.Axis}, "Softmax", c.arg(0))
}

func argMax(c *call, op ops.ArgMaxOp) value {
	if op.OneHot {
		return c.as(op.Dtype, 0)
	}
	best := c.with(attributes{"axis": -1, "keepdims": 0}, "ArgMax", c.as(ordered(c.In[0].Dtype()), 0))
	return c.cast(best, tensor.Int64, op.Dtype)
}

func argSort(c *call, op ops.ArgSortOp) value {
	return c.ranking(c.shape(0)[c.rank(0)-1], op.Descending)
}

func topK(c *call, op ops.TopKOp) value { return c.ranking(op.K, true) }

// ranking returns the positions of the k first in each row of operand 0.
func (c *call) ranking(k int, descending bool) value {
	in := []value{c.as(ordered(c.In[0].Dtype()), 0), c.ints(k)}
	return c.add(&item{op: "TopK", in: in, attrs: attributes{"largest": flag(descending)}}, 2)[1]
}

func cumulate(c *call, op ops.CumulateOp) value {
	running := func(x value) value {
		return c.with(attributes{"reverse": flag(op.Reverse)}, "CumSum", x, c.whole(op.Axis))
	}
	if !c.has(0) {
		return running(c.arg(1))
	}
	if c.has(1) || !dtype.IsFloat(c.dtype()) {
		fail.With("it cannot be exported: ONNX's opset 20 has no running product, and only that of floats is spelled out")
	}
	x, wide := c.as(tensor.Float64, 0), func(x float64) value { return c.number(tensor.Float64, x) }
	size := c.op("Exp", running(c.op("Log", c.op("Abs", x))))
	negatives := running(c.to(tensor.Int64, c.op("Less", x, wide(0))))
	even := c.op("Equal", c.op("Mod", negatives, c.whole(2)), c.whole(0))
	return c.cast(c.op("Where", even, size, c.op("Neg", size)), tensor.Float64, c.dtype())
}

func crossEntropy(c *call, op ops.CrossEntropyOp) value {
	logs, target := c.with(attributes{"axis": -1}, "LogSoftmax", c.arg(0)), c.unsqueeze(c.indices(1), -1)
	kept := c.op("Equal", target, target)
	if op.Ignores {
		kept = c.op("Not", c.op("Equal", target, c.whole(op.Ignore)))
		target = c.op("Where", kept, target, c.whole(0))
	}
	weight := c.scalar(1)
	if c.has(2) {
		logs, weight = c.op("Mul", logs, c.arg(2)), c.gather(c.arg(2), 0, target)
	}
	terms := c.op("Mul", c.with(attributes{"axis": -1}, "GatherElements", logs, target), c.scalar(op.Smoothing-1))
	if op.Smoothing > 0 {
		terms = c.op("Sub", terms, c.op("Mul", c.reduce("ReduceMean", logs, -1), c.scalar(op.Smoothing)))
	}
	terms = c.op("Where", kept, terms, c.scalar(0))
	total := func(x value) value { return c.with(attributes{"keepdims": 0}, "ReduceSum", x) }
	switch op.Reduction {
	case kernel.ReduceNone:
		return c.op("Squeeze", terms, c.ints(-1))
	case kernel.ReduceSum:
		return total(terms)
	default:
		return c.op("Div", total(terms), total(c.op("Where", kept, weight, c.scalar(0))))
	}
}
