package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ConvertOp changes the element type, as kernel.Convert does. The gradient is converted back.
type ConvertOp struct{ To kernel.Dtype }

// Convert applies a ConvertOp, unless x has that type already.
func Convert(x *Node, dt kernel.Dtype) *Node {
	if x.Dtype() == dt {
		return x
	}
	return graph.Apply(ConvertOp{dt}, x)
}

func (ConvertOp) Name() string { return "convert" }

func (op ConvertOp) Outputs(in []array.Spec) []array.Spec {
	return graph.Specs(array.Spec{Dtype: op.To, Shape: in[0].Shape})
}

func (ConvertOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Convert{Dst: out[0], Src: in[0]})
}

func (ConvertOp) Grad(b graph.Backward) []*Node { return []*Node{Convert(b.Grad[0], b.In[0].Dtype())} }
