package ops

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The second derivatives of scatter. The members of a cell are its element of x and its sources.

// Grad uses that each member gets a share of its cell's gradient. Only in a product do the shares vary.
func (op scatterGradOp) Grad(b graph.Backward) []*Node {
	x, index, src, dy := b.In[0], b.In[1], b.In[2], b.In[4]
	ddx, ddsrc := OrZeros(b.Grad[0], b.Out[0]), OrZeros(b.Grad[1], b.Out[1])
	grads := make([]*Node, len(b.In))
	if b.Need[4] {
		shares := graph.ApplyAll(op, x, index, src, b.In[3], filledLike(dy, 1))
		grads[4] = Scatter(product(shares[0], ddx), op.forward.Axis, index, product(shares[1], ddsrc), kernel.CombineSum)
	}
	if op.forward.Combine == kernel.CombineProd && (b.Need[0] || b.Need[2]) {
		dx, dsrc := productCurvature(op.forward.Axis, index, dy,
			newFactors(x, ddx), newFactors(BroadcastTo(src, index.Shape()), ddsrc))
		grads[0] = graph.Apply(lastOrderOp{}, dx, x, src)
		grads[2] = graph.Apply(lastOrderOp{}, SumTo(dsrc, src.Shape()), x, src)
	}
	return grads
}

// factors is members of products, or totals over cells, with zeros kept apart so that nothing divides by one.
type factors struct {
	value, zeros *Node // the product of the members that are not 0, and how many are
	ratio, step  *Node // Σ direction/member over those that are not 0, and Σ direction over those that are
}

func newFactors(members, direction *Node) factors {
	zero := graph.Scalar(members, 0)
	zeros := Compare(kernel.Equal, members, zero)
	value := sum(members, zeros)
	return factors{value, zeros, Where(zeros, zero, Binary(kernel.Div, direction, value)), Where(zeros, direction, zero)}
}

// productCurvature returns, for each member, dy times the slope of the product of the cell's other members.
func productCurvature(axis int, index, dy *Node, x, src factors) (dx, dsrc *Node) {
	add := func(x, src *Node) *Node { return Scatter(x, axis, index, src, kernel.CombineSum) }
	cells := factors{product(dy, Scatter(x.value, axis, index, src.value, kernel.CombineProd)),
		add(x.zeros, src.zeros), add(x.ratio, src.ratio), add(x.step, src.step)}
	at := func(n *Node) *Node { return Gather(n, axis, index) }
	return cells.slopeWithout(x), factors{at(cells.value), at(cells.zeros), at(cells.ratio), at(cells.step)}.slopeWithout(src)
}

// slopeWithout returns the slope, along the directions, of the product of all members but one.
func (f factors) slopeWithout(member factors) *Node {
	zeros := Binary(kernel.Sub, f.zeros, member.zeros)
	withZeros := product(Compare(kernel.Equal, zeros, graph.Scalar(zeros, 1)), Binary(kernel.Sub, f.step, member.step))
	slope := Where(zeros, withZeros, Binary(kernel.Sub, f.ratio, member.ratio))
	return product(Binary(kernel.Div, f.value, member.value), slope)
}

// lastOrderOp passes on input 0, whose own gradient would be wrong where the other inputs are 0.
type lastOrderOp struct {
	graph.LikeFirst
	graph.Alias
}

func (lastOrderOp) Name() string { return "scatter product" }

func (lastOrderOp) Grad(graph.Backward) []*Node {
	fail.With("third derivatives are not supported")
	return nil
}
