package ops

import "github.com/nn/nn/internal/graph"

// The second derivatives of max pooling, in which the winners are constants.

// Grad gathers the winners. A zero before each plane stands for the -1 of a window that is all padding.
func (op maxPoolGradOp) Grad(b graph.Backward) []*Node {
	planes := PadConstant(Reshape(b.Grad[0], op.Planes, -1), 0, []int{1, 0})
	winners := plus(Reshape(b.In[1], op.Planes, -1), 1)
	return []*Node{Reshape(Gather(planes, 1, winners), b.In[0].Shape()...)}
}

// Grad finds the winners again, since only the backend reads the choices. The bias does not change them.
func (op convPoolGradOp) Grad(b graph.Backward) []*Node {
	whole := StopGradient(graph.Apply(ConvOp{Convolution: op.Convolution}, b.In[0], b.In[1], nil))
	winners := graph.ApplyAll(MaxPoolOp{op.Squares()}, whole)[1]
	return gradOfComposed(b, func(in []*Node) (grads []*Node) {
		dy := graph.Apply(maxPoolGradOp{op.Squares()}, in[2], winners)
		if op.wanted[0] {
			grads = append(grads, op.inputGrad(dy, in[1]))
		}
		if op.wanted[1] {
			grads = append(grads, graph.ApplyAll(convWeightGradOp{op.Convolution, op.wanted[2]}, in[0], dy)...)
		}
		return grads
	})
}
