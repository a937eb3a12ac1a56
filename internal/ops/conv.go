package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Convolution is the checked geometry that the passes of one convolution share.
// The three passes give each other's gradients.
type Convolution struct {
	kernel.ConvGeometry
	Rank int // the number of spatial axes that users see
}

// spatialSpec is [first, second, size...] with the last rank axes of size, and the element type of like.
func spatialSpec(like array.Spec, first, second int, size kernel.Spatial, rank int) array.Spec {
	return like.WithShape(array.Append([]int{first, second}, size[len(size)-rank:]...)...)
}

func (c Convolution) x(like array.Spec) array.Spec {
	return spatialSpec(like, c.Batch, c.InChannels, c.In, c.Rank)
}

func (c Convolution) y(like array.Spec) array.Spec {
	return spatialSpec(like, c.Batch, c.OutChannels, c.Out, c.Rank)
}

func (c Convolution) weight(like array.Spec) array.Spec {
	return spatialSpec(like, c.OutChannels, c.GroupIn(), c.Kernel, c.Rank)
}

func (c Convolution) inputGrad(dy, w *Node) *Node {
	return graph.Apply(ConvTransposeOp{Convolution: c, isGradient: true}, dy, w, nil)
}

// ConvOp maps x, the weight and an optional bias to Fn of their convolution.
type ConvOp struct {
	Convolution
	Fn kernel.Activation
}

func (ConvOp) Name() string                            { return "conv" }
func (op ConvOp) Outputs(in []array.Spec) []array.Spec { return graph.Specs(op.y(in[0])) }

func (op ConvOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Conv{ConvGeometry: op.ConvGeometry, Y: out[0], X: in[0], W: in[1], Bias: in[2], Fn: op.Fn})
}

func (op ConvOp) Grad(b graph.Backward) []*Node {
	grads, dy := make([]*Node, 3), ActivateGrad(op.Fn, b.Grad[0], b.Out[0])
	if b.Need[0] {
		grads[0] = op.inputGrad(dy, b.In[1])
	}
	if b.Need[1] {
		copy(grads[1:], graph.ApplyAll(convWeightGradOp{op.Convolution, b.Need[2]}, b.In[0], dy))
	} else if b.Need[2] {
		grads[2] = channelSums(dy)
	}
	return grads
}

// ConvTransposeOp maps an array shaped like y, the weight and an optional bias to Fn of the transposed
// convolution, shaped like x. It is also the gradient of a ConvOp's x.
type ConvTransposeOp struct {
	Convolution
	Fn         kernel.Activation
	isGradient bool
}

func (op ConvTransposeOp) Name() string {
	if op.isGradient {
		return "conv input gradient"
	}
	return "transposed conv"
}

func (op ConvTransposeOp) Outputs(in []array.Spec) []array.Spec { return graph.Specs(op.x(in[0])) }

func (op ConvTransposeOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.ConvInputGrad{ConvGeometry: op.ConvGeometry, DX: out[0], DY: in[0], W: in[1]}
	if dtype.IsFloat(out[0].Dtype) {
		k.Bias, k.Fn = in[2], op.Fn
		return kernel.Run(b, k)
	}
	err := kernel.Run(b, k) // for other types the kernel takes no bias or activation
	if err == nil && !in[2].IsZero() {
		plane := op.In.Volume()
		walk := array.NewWalk([]int{op.Batch, op.InChannels, plane}, []int{op.InChannels * plane, plane, 1}, []int{0, 1, 0})
		err = BinaryOp{Fn: kernel.Add, walk: walk}.Run(b, out, []kernel.Buffer{out[0], in[2]})
	}
	if err == nil {
		err = kernel.Activate(b, op.Fn, out[0])
	}
	return err
}

func (op ConvTransposeOp) Grad(b graph.Backward) []*Node {
	grads, dz := make([]*Node, 3), ActivateGrad(op.Fn, b.Grad[0], b.Out[0])
	if b.Need[0] {
		grads[0] = graph.Apply(ConvOp{Convolution: op.Convolution}, dz, b.In[1], nil)
	}
	if b.Need[1] {
		grads[1] = graph.Apply(convWeightGradOp{Convolution: op.Convolution}, dz, b.In[0])
	}
	if b.Need[2] {
		grads[2] = channelSums(dz)
	}
	return grads
}

// convWeightGradOp maps x and the gradient of y to the gradient of the weight and, if asked, of the bias.
type convWeightGradOp struct {
	Convolution
	withBias bool
}

func (convWeightGradOp) Name() string { return "conv weight gradient" }

func (op convWeightGradOp) Outputs(in []array.Spec) []array.Spec {
	if op.withBias {
		return graph.Specs(op.weight(in[0]), in[0].WithShape(op.OutChannels))
	}
	return graph.Specs(op.weight(in[0]))
}

func (op convWeightGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.ConvWeightGrad{ConvGeometry: op.ConvGeometry, DW: out[0], X: in[0], DY: in[1]}
	if op.withBias {
		k.DBias = out[1]
	}
	return kernel.Run(b, k)
}

func (op convWeightGradOp) Grad(b graph.Backward) []*Node {
	grads, asWeight := make([]*Node, 2), OrZeros(b.Grad[0], b.Out[0])
	if b.Need[0] {
		grads[0] = op.inputGrad(b.In[1], asWeight)
	}
	if b.Need[1] {
		var asBias *Node
		if op.withBias {
			asBias = b.Grad[1]
		}
		grads[1] = graph.Apply(ConvOp{Convolution: op.Convolution}, b.In[0], asWeight, asBias)
	}
	return grads
}

// channelSums adds [batch, channels, ...] up to [channels].
func channelSums(x *Node) *Node {
	return Sum(x, slices.Delete([]int{0, 1, 2, 3, 4}[:x.Dims()], 1, 2), false)
}
