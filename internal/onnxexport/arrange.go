package onnxexport

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// toTheEnd is a bound of a Slice that is past any axis.
const toTheEnd = math.MaxInt

func reshape(c *call, op graph.ReshapeOp) value { return c.reshaped(c.arg(0), c.shape(0), op.Shape) }

func permute(c *call, op ops.PermuteOp) value {
	if slices.IsSorted(op.Axes) {
		return c.arg(0)
	}
	return c.permute(c.arg(0), op.Axes...)
}

func broadcast(c *call, op ops.BroadcastOp) value {
	return c.idleIf(slices.Equal(c.shape(0), op.Shape), c.op("Expand", c.arg(0), c.ints(op.Shape...)))
}

func slice(c *call, op ops.SliceOp) value { return c.slice(c.arg(0), op.Axis, op.From, op.To) }

func split(c *call, op ops.SplitOp) []value {
	lengths := make([]int, len(c.Specs))
	for i, part := range c.Specs {
		lengths[i] = part.Shape[op.Axis]
	}
	return c.split(c.arg(0), op.Axis, lengths...)
}

func (d *draft) split(x value, axis int, lengths ...int) []value {
	return d.add(&item{op: "Split", in: []value{x, d.ints(lengths...)}, attrs: attributes{"axis": axis}}, len(lengths))
}

func concat(c *call, op ops.ConcatOp) value { return c.concat(op.Axis, c.current.operands...) }

func flip(c *call, op ops.FlipOp) value { return c.flip(c.arg(0), op.Axis) }

func (d *draft) flip(x value, axis int) value {
	return d.op("Slice", x, d.ints(-1), d.ints(-toTheEnd), d.ints(axis), d.ints(-1))
}

func band(c *call, op ops.BandOp) value {
	matrix := c.shape(0)[c.rank(0)-2:]
	low, high := op.Diagonals()
	diagonal := c.op("Sub", c.counting(c.whole(matrix[1])), c.unsqueeze(c.counting(c.whole(matrix[0])), 1))
	inside := c.op("And", c.op("LessOrEqual", c.whole(low), diagonal), c.op("LessOrEqual", diagonal, c.whole(high)))
	return c.choose(inside, c.arg(0), c.scalar(0))
}

// perAxis returns where op starts on each axis of whole, and its steps, if it reads each axis by itself.
func perAxis(op ops.StridedOp, whole []int) (starts, steps []int, ok bool) {
	if len(op.Shape) != len(whole) || array.Product(whole) == 0 {
		return nil, nil, false
	}
	rest := op.Offset
	for axis, stride := range array.Strides(whole) {
		start, step := rest/stride, op.Strides[axis]/stride
		if step < 1 || op.Strides[axis]%stride != 0 || start+(op.Shape[axis]-1)*step >= whole[axis] {
			return nil, nil, false
		}
		starts, steps, rest = append(starts, start), append(steps, step), rest%stride
	}
	return starts, steps, true
}

// positions returns where in the flattened array op reads each element.
func (d *draft) positions(op ops.StridedOp) value {
	at := d.whole(op.Offset)
	for axis, n := range op.Shape {
		at = d.op("Add", d.unsqueeze(at, -1), d.op("Mul", d.counting(d.whole(n)), d.whole(op.Strides[axis])))
	}
	return at
}

func strided(c *call, op ops.StridedOp) value {
	whole := c.shape(0)
	starts, steps, ok := perAxis(op, whole)
	if !ok {
		return c.gather(c.reshape(c.arg(0), -1), 0, c.positions(op))
	}
	ends := make([]int, len(whole))
	for axis, n := range op.Shape {
		ends[axis] = starts[axis] + n*steps[axis]
	}
	return c.op("Slice", c.arg(0), c.ints(starts...), c.ints(ends...), c.ints(span(0, len(whole))...), c.ints(steps...))
}

func embed(c *call, op ops.EmbedOp) value {
	before, steps, ok := perAxis(op.At, op.Shape)
	if !ok || len(steps) == 0 || slices.Max(steps) > 1 {
		size := []int{array.Product(op.Shape)}
		flat := c.op("ScatterElements",
			c.filled(c.dtype(), op.Value, size), c.reshape(c.positions(op.At), -1), c.reshape(c.arg(0), -1))
		return c.reshaped(flat, size, op.Shape)
	}
	pads := before
	for axis, n := range op.Shape {
		pads = append(pads, n-op.At.Shape[axis]-before[axis])
	}
	return c.op("Pad", c.arg(0), c.ints(pads...), c.scalar(op.Value))
}
