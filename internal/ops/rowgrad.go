package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/graph"
)

// RowsOf takes apart the gradient of a table that was only looked up: it is zero but for
// values [n, width] added to the rows at indices [n], which are ints. For any other
// gradient it returns nils.
func RowsOf(grad *Node) (indices, values *Node) {
	if op, step := graph.MadeBy[TMatMulOp](grad); op.OneHot && op.K > 0 {
		return Convert(Reshape(step.In[0], -1), tensor.Int), Reshape(step.In[1], op.K, op.N)
	}
	if _, step := graph.MadeBy[graph.AccumulateOp](grad); step != nil {
		a, aValues := RowsOf(step.In[0])
		b, bValues := RowsOf(step.In[1])
		if a != nil && b != nil {
			return Concat(0, a, b), Concat(0, aValues, bValues)
		}
	}
	return nil, nil
}
