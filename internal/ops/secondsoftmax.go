package ops

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The second derivatives of softmax and cross-entropy.

func (op softmaxGradOp) Grad(b graph.Backward) []*Node {
	sums, _ := Reduced(b.In[0].Shape(), []int{op.forward.Axis})
	return gradOfComposed(b, func(in []*Node) []*Node {
		dy, y := in[0], in[1]
		if op.forward.Log {
			return []*Node{Binary(kernel.Sub, dy, product(Activate(kernel.Exp, y), SumTo(dy, sums)))}
		}
		return []*Node{product(y, Binary(kernel.Sub, dy, SumTo(product(dy, y), sums)))}
	})
}

// Grad uses that a row's gradient is dLoss·(weight·softmax(logits) - a constant).
func (op crossEntropyGradOp) Grad(b graph.Backward) []*Node {
	grads, logits, dLoss := make([]*Node, len(b.In)), b.In[0], b.In[4]
	column := array.Append(dLoss.Shape(), 1)
	if b.Need[0] && op.forward.Classes > 1 {
		weights := op.rowWeights(b.In)
		p := Softmax(Where(weights, logits, graph.Scalar(logits, 0)), -1, false) // an ignored row may hold anything
		forward, _ := graph.MadeBy[SoftmaxOp](p)
		grads[0] = product(graph.Apply(softmaxGradOp{forward: forward}, b.Grad[0], p),
			product(weights, Reshape(dLoss, column...)))
	}
	if b.Need[4] {
		unit := graph.Apply(op, logits, b.In[1], b.In[2], b.In[3], filledLike(dLoss, 1))
		grads[4] = Reshape(SumTo(product(b.Grad[0], unit), column), dLoss.Shape()...)
	}
	return grads
}

// rowWeights returns how much each row counts in the loss, as [..., 1].
// With equal logits, the loss of a row is its weight times log Classes.
func (op crossEntropyGradOp) rowWeights(in []*Node) *Node {
	rows := op.forward
	rows.Reduction = kernel.ReduceNone
	weights := Scale(graph.Apply(rows, filledLike(in[0], 0), in[1], in[2]), 1/math.Log(float64(rows.Classes)))
	if op.forward.Reduction == kernel.ReduceMean {
		divisor := Select(in[3], 0, -1)
		weights = Where(divisor, Binary(kernel.Div, weights, divisor), graph.Scalar(weights, 0))
	}
	return Unsqueeze(StopGradient(weights), -1)
}
