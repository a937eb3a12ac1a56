package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// rowSum is the trait of xᵀ·A for a one-hot x.
type rowSum struct{}

// RowsOf takes apart the gradient of a table that was only looked up: it is zero but for
// values [n, width] added to the rows at indices [n], which are ints. For any other
// gradient it returns nils.
func RowsOf(grad *Node) (indices, values *Node) {
	if grad.Op() == nil || grad.Dims() != 2 {
		return nil, nil
	}
	switch step := graph.StepOf(grad); step.Op.Trait {
	case rowSum{}:
		return Convert(Reshape(step.In[0], -1), tensor.Int), Reshape(step.In[1], -1, grad.Shape()[1])
	case kernel.Add:
		a, aValues := RowsOf(step.In[0])
		if b, bValues := RowsOf(step.In[1]); a != nil && b != nil {
			return Concat(0, a, b), Concat(0, aValues, bValues)
		}
	}
	return nil, nil
}
