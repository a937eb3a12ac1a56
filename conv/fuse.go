package conv

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// absorbPool returns one op for the convolution, fn and reader, if that is 2x2 max pooling of
// floats; or nil. No activation ever falls, so it may as well come after the pooling.
func (p passes) absorbPool(fn kernel.Activation, reader *graph.Op) *graph.Op {
	pool, ok := reader.Trait.(kernel.MaxPool)
	if !ok || !dtype.IsFloat(p.dtype) || pool.PoolGeometry != p.Squares() {
		return nil
	}
	return p.pooledOp(fn)
}

// pooledOp is forwardOp with pooling. Its other outputs are the choices and scratch.
func (p passes) pooledOp(fn kernel.Activation) *graph.Op {
	y := p.spec(p.Batch, p.OutChannels, p.Squares().Out)
	return &graph.Op{Name: "conv and max pool", Out: graph.Specs(y, y, p.spec(p.Batch, p.OutChannels, p.Out)), Optional: []int{1},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.ConvPool{ConvGeometry: p.ConvGeometry, Y: out[0], Choice: out[1], Whole: out[2],
				X: in[0], W: in[1], Bias: in[2], Fn: fn})
		},
		Grad: func(b graph.Backward) []*nn.Node {
			dy := ops.ActivateGrad(fn, b.Grad[0], b.Out[0])
			wanted := [3]bool{b.Need[0], b.Need[1] || b.Need[2], b.Need[2]}
			return spread(wanted, graph.ApplyAll(p.pooledGradOp(wanted), b.In[0], b.In[1], dy, b.Out[1]))
		},
		Absorb: absorbActivation(fn, p.pooledOp)}
}

// pooledGradOp maps x, the weight, the gradient of y and the choices to the wanted ones among the
// gradients of x, the weight and the bias. Its last output is scratch.
func (p passes) pooledGradOp(wanted [3]bool) *graph.Op {
	x := p.spec(p.Batch, p.InChannels, p.In)
	var specs []array.Spec
	for i, spec := range graph.Specs(x, p.spec(p.OutChannels, p.GroupIn(), p.Kernel), x.WithShape(p.OutChannels)) {
		if wanted[i] {
			specs = append(specs, spec)
		}
	}
	return &graph.Op{Name: "conv and max pool gradient", Out: append(specs, p.spec(p.Batch, p.OutChannels, p.Out)), Grad: graph.FirstOrderOnly,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			grads := spread(wanted, out)
			return kernel.Run(b, kernel.ConvPoolGrad{ConvGeometry: p.ConvGeometry, DX: grads[0], DW: grads[1], DBias: grads[2],
				Whole: out[len(out)-1], X: in[0], W: in[1], DY: in[2], Choice: in[3]})
		}}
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
