package ops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// CumulateOp is kernel.Cumulate along Axis. Its inputs are the factors and the terms; one may be absent.
// Its gradient is another CumulateOp, which divides by nothing, so zero factors are no special case.
type CumulateOp struct {
	slicing
	Reverse bool
}

// CumSum returns the running sums along an axis.
func CumSum(x *Node, axis int) *Node {
	return cumulate(x, axis, func(op CumulateOp, x *Node) *Node { return graph.Apply(op, nil, x) })
}

// CumProd returns the running products along an axis.
func CumProd(x *Node, axis int) *Node {
	return cumulate(x, axis, func(op CumulateOp, x *Node) *Node { return graph.Apply(op, x, nil) })
}

func cumulate(x *Node, axis int, apply func(CumulateOp, *Node) *Node) *Node {
	_, axis = shapeAndAxis(x, axis)
	op := CumulateOp{slicing: newSlicing(orderedSpec(x), axis)}
	x = countable(x)
	if dtype.IsFloat(x.Dtype()) {
		return apply(op, x)
	}
	return Convert(apply(op, Convert(x, tensor.Int64)), x.Dtype()) // which wraps as the narrow type would
}

func (CumulateOp) Name() string { return "cumulate" }

func (CumulateOp) Outputs(in []array.Spec) []array.Spec {
	if in[0].IsZero() {
		return in[1:]
	}
	return in[:1]
}

func (op CumulateOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Cumulate{Y: out[0], Factor: in[0], Term: in[1],
		Outer: op.outer, Len: op.rows, Inner: op.width, Reverse: op.Reverse})
}

func (op CumulateOp) Grad(b graph.Backward) []*Node {
	back := CumulateOp{op.slicing, !op.Reverse}
	if b.In[0] == nil {
		return []*Node{nil, graph.Apply(back, nil, b.Grad[0])}
	}
	total, start := graph.Apply(back, back.previous(b.In[0], 0), b.Grad[0]), 0.0
	if b.In[1] == nil {
		start = 1
	}
	return []*Node{Binary(kernel.Mul, total, op.previous(b.Out[0], start)), total}
}

// previous returns, at each position, the element of x that the op visits before it, or else first.
func (op CumulateOp) previous(x *Node, first float64) *Node {
	pads := make([]int, 2*(x.Dims()-op.Axis))
	pair := pads[len(pads)-2:]
	pair[0], pair[1] = 1, -1
	if op.Reverse {
		slices.Reverse(pair)
	}
	return PadConstant(x, first, pads)
}
