package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// TopKOp maps scores [..., Classes] to the K best classes of each row, as ints [..., K].
// Output 1 is scratch.
type TopKOp struct{ Classes, K int }

func (TopKOp) Name() string { return "best classes" }

func (op TopKOp) Outputs(in []array.Spec) []array.Spec {
	shape := array.Append(in[0].Shape[:in[0].Rank()-1], op.K)
	return graph.Specs(array.Spec{Dtype: tensor.Int, Shape: shape}, in[0].WithShape(shape...))
}

func (op TopKOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.K == 1 {
		return kernel.Run(b, kernel.ArgMax{Index: out[0], X: in[0], Classes: op.Classes})
	}
	return kernel.Run(b, kernel.TopK{Index: out[0], Values: out[1], X: in[0], Classes: op.Classes, K: op.K})
}

// ArgMaxOp maps scores [..., Classes] to the best class of each row, as [...] of type Dtype.
type ArgMaxOp struct {
	Classes int
	Dtype   kernel.Dtype
	OneHot  bool // the input holds the indices of the scores
}

func (ArgMaxOp) Name() string { return "argmax" }

func (op ArgMaxOp) Outputs(in []array.Spec) []array.Spec {
	shape := in[0].Shape
	if !op.OneHot {
		shape = shape[:len(shape)-1]
	}
	return graph.Specs(array.Spec{Dtype: op.Dtype, Shape: shape})
}

func (op ArgMaxOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.OneHot {
		return kernel.Run(b, kernel.Convert{Dst: out[0], Src: in[0]})
	}
	return kernel.Run(b, kernel.ArgMax{Index: out[0], X: in[0], Classes: op.Classes})
}
