package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ConvPoolOp is a ConvOp with 2x2 max pooling. Its other outputs are the choices and scratch.
type ConvPoolOp struct {
	Convolution
	Fn kernel.Activation
}

func (ConvPoolOp) Name() string         { return "conv and max pool" }
func (ConvPoolOp) Memory() graph.Memory { return graph.Memory{Optional: []int{1}} }

func (op ConvPoolOp) Outputs(in []array.Spec) []array.Spec {
	pooled := spatialSpec(in[0], op.Batch, op.OutChannels, op.Squares().Out, op.Rank)
	return graph.Specs(pooled, pooled, op.y(in[0]))
}

func (op ConvPoolOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ConvPool{ConvGeometry: op.ConvGeometry, Y: out[0], Choice: out[1], Whole: out[2],
		X: in[0], W: in[1], Bias: in[2], Fn: op.Fn})
}

func (op ConvPoolOp) Grad(b graph.Backward) []*Node {
	dy := ActivateGrad(op.Fn, b.Grad[0], b.Out[0])
	backward := convPoolGradOp{Convolution: op.Convolution, wanted: [3]bool{b.Need[0], b.Need[1] || b.Need[2], b.Need[2]}}
	return spread(backward.wanted, graph.ApplyAll(backward, b.In[0], b.In[1], dy, b.Out[1]))
}

// convPoolGradOp maps x, the weight, the gradient of y and the choices to the wanted ones among the
// gradients of x, the weight and the bias. Its last output is scratch.
type convPoolGradOp struct {
	Convolution
	wanted [3]bool
}

func (convPoolGradOp) Name() string { return "conv and max pool gradient" }

func (op convPoolGradOp) Outputs(in []array.Spec) (out []array.Spec) {
	for i, spec := range graph.Specs(in[0], in[1], in[0].WithShape(op.OutChannels)) {
		if op.wanted[i] {
			out = append(out, spec)
		}
	}
	return append(out, op.y(in[0]))
}

func (op convPoolGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	grads := spread(op.wanted, out)
	return kernel.Run(b, kernel.ConvPoolGrad{ConvGeometry: op.ConvGeometry, DX: grads[0], DW: grads[1], DBias: grads[2],
		Whole: out[len(out)-1], X: in[0], W: in[1], DY: in[2], Choice: in[3]})
}

// spread puts the first of values in the wanted places.
func spread[T any](wanted [3]bool, values []T) []T {
	all := make([]T, len(wanted))
	for i := range all {
		if wanted[i] {
			all[i], values = values[0], values[1:]
		}
	}
	return all
}
