package conv

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// passes makes the three ops of one checked convolution, which give each other's gradients.
type passes struct {
	kernel.ConvGeometry
	dtype kernel.Dtype
	rank  int // the number of spatial axes that users see
}

func (p passes) spec(first, second int, size kernel.Spatial) array.Spec {
	return array.Spec{Dtype: p.dtype, Shape: array.Append([]int{first, second}, size[len(size)-p.rank:]...)}
}

// forwardOp maps x, the weight and an optional bias to y. Its trait is its kernel, without buffers.
func (p passes) forwardOp(fn kernel.Activation) *graph.Op {
	return &graph.Op{Name: "conv", Out: graph.Specs(p.spec(p.Batch, p.OutChannels, p.Out)),
		Trait: kernel.Conv{ConvGeometry: p.ConvGeometry, Fn: fn},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Conv{ConvGeometry: p.ConvGeometry, Y: out[0], X: in[0], W: in[1], Bias: in[2], Fn: fn})
		},
		Grad: func(b graph.Backward) []*nn.Node {
			return p.gradients(b, ops.ActivateGrad(fn, b.Grad[0], b.Out[0]))
		},
		Absorb: func(reader *graph.Op, at int) *graph.Op {
			if pooled := p.absorbPool(fn, reader); pooled != nil {
				return pooled
			}
			if folded := p.absorbNorm(fn, reader, at); folded != nil {
				return folded
			}
			return absorbActivation(fn, p.forwardOp)(reader, at)
		}}
}

// gradients returns those of x, the weight and the bias, given that of y before its activation.
func (p passes) gradients(b graph.Backward, dy *nn.Node) []*nn.Node {
	grads := make([]*nn.Node, 3)
	if b.Need[0] {
		grads[0] = p.inputGrad(dy, b.In[1])
	}
	if b.Need[1] {
		copy(grads[1:], graph.ApplyAll(p.weightGradOp(b.Need[2]), b.In[0], dy))
	} else if b.Need[2] {
		grads[2] = channelSums(dy)
	}
	return grads
}

func (p passes) forward(x, w *nn.Node) *nn.Node {
	return graph.Apply(p.forwardOp(kernel.Identity), x, w, nil)
}

func (p passes) inputGrad(dy, w *nn.Node) *nn.Node {
	return graph.Apply(p.inputGradOp("conv input gradient", kernel.Identity), dy, w, nil)
}

// inputGradOp maps the gradient of y and the weight to the gradient of x. With an optional
// third input as its bias, and fn, it is the transposed convolution.
func (p passes) inputGradOp(name string, fn kernel.Activation) *graph.Op {
	plane := p.In.Volume()
	perChannel := array.NewWalk([]int{p.Batch, p.InChannels, plane}, []int{p.InChannels * plane, plane, 1}, []int{0, 1, 0})
	return &graph.Op{Name: name, Out: graph.Specs(p.spec(p.Batch, p.InChannels, p.In)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.ConvInputGrad{ConvGeometry: p.ConvGeometry, DX: out[0], DY: in[0], W: in[1]}
			if dtype.IsFloat(p.dtype) {
				k.Bias, k.Fn = in[2], fn
				return kernel.Run(b, k)
			}
			err := kernel.Run(b, k)
			if err == nil && !in[2].IsZero() {
				err = kernel.Run(b, kernel.Binary{Fn: kernel.Add, Dst: out[0], A: out[0], B: in[2],
					Shape: perChannel.Shape, AStrides: perChannel.A, BStrides: perChannel.B})
			}
			if err == nil && fn != kernel.Identity {
				err = kernel.Run(b, kernel.Activate{Fn: fn, Y: out[0], X: out[0]})
			}
			return err
		},
		Grad: func(b graph.Backward) []*nn.Node {
			grads, dz := make([]*nn.Node, 3), ops.ActivateGrad(fn, b.Grad[0], b.Out[0])
			if b.Need[0] {
				grads[0] = p.forward(dz, b.In[1])
			}
			if b.Need[1] {
				grads[1] = graph.Apply(p.weightGradOp(false), dz, b.In[0])
			}
			if b.Need[2] {
				grads[2] = channelSums(dz)
			}
			return grads
		},
		Absorb: absorbActivation(fn, func(next kernel.Activation) *graph.Op { return p.inputGradOp(name, next) })}
}

// weightGradOp maps x and the gradient of y to the gradient of the weight and, if asked, of the bias.
func (p passes) weightGradOp(withBias bool) *graph.Op {
	specs := graph.Specs(p.spec(p.OutChannels, p.GroupIn(), p.Kernel))
	if withBias {
		specs = append(specs, specs[0].WithShape(p.OutChannels))
	}
	return &graph.Op{Name: "conv weight gradient", Out: specs,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.ConvWeightGrad{ConvGeometry: p.ConvGeometry, DW: out[0], X: in[0], DY: in[1]}
			if withBias {
				k.DBias = out[1]
			}
			return kernel.Run(b, k)
		},
		Grad: func(b graph.Backward) []*nn.Node {
			grads, asWeight := make([]*nn.Node, 2), ops.OrZeros(b.Grad[0], b.Out[0])
			if b.Need[0] {
				grads[0] = p.inputGrad(b.In[1], asWeight)
			}
			if b.Need[1] {
				in := make([]*nn.Node, 3)
				copy(in[1:], b.Grad)
				in[0], in[1] = b.In[0], asWeight
				grads[1] = graph.Apply(p.forwardOp(kernel.Identity), in...)
			}
			return grads
		}}
}

// absorbActivation is the Absorb of an op that applies fn, given how to make it with another.
func absorbActivation(fn kernel.Activation, with func(kernel.Activation) *graph.Op) func(*graph.Op, int) *graph.Op {
	return func(reader *graph.Op, _ int) *graph.Op {
		if next, ok := reader.Trait.(kernel.Activation); ok && fn == kernel.Identity {
			return with(next)
		}
		return nil
	}
}

// channelSums adds [batch, channels, ...] up to [channels].
func channelSums(x *nn.Node) *nn.Node {
	return ops.Sum(x, slices.Delete([]int{0, 1, 2, 3, 4}[:x.Dims()], 1, 2), false)
}
