package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	eightbit "github.com/nn/nn/internal/quantise"
)

// A frozen model multiplies 8-bit operands as integers, if the second is stored in the file.

// quantised is an operand of a call that holds 8-bit integers, and which of its operands is their zero point.
type quantised struct {
	*call
	values, zero int
}

func (q quantised) isBytes() bool {
	dt := q.operand(q.values).node.Dtype()
	return dt == tensor.Int8 || dt == tensor.Uint8
}

// multiplier applies a product or a convolution to floats. Its weights have their output channels on an axis.
type multiplier struct {
	apply       func(x, w *node) *node
	channelAxis int
}

var matrixProduct = multiplier{ops.MatMul, 1}

func gemmProduct(transposed bool) multiplier {
	if transposed {
		return multiplier{ops.MatMulT, 0}
	}
	return multiplier{func(x, w *node) *node { return ops.Linear(x, w, nil) }, 1}
}

func (c *call) convolver() multiplier {
	return multiplier{func(x, w *node) *node { return convolve(c, x, w, nil) }, 0}
}

// fitsChannels reports whether v has one element, or one for each output channel of w.
func (m multiplier) fitsChannels(v, w *node) bool {
	return sizeOf(v) == 1 || v.Dims() == 1 && w.Dims() >= 2 && sizeOf(v) == shapeOf(w)[m.channelAxis]
}

// takesBytes reports whether the call may use the kernels on bytes, which have no gradients.
func (c *call) takesBytes() bool {
	return c.scope.Frozen() && c.working(tensor.Float32) == tensor.Float32 && !c.isStatic
}

// integerSums returns the exact sums for x and w less their zero points, as int32 or float32, or else nil.
func (c *call) integerSums(m multiplier, x, w quantised, dt tensor.Dtype) *node {
	if !c.takesBytes() || !x.isBytes() || !w.isBytes() || !w.operand(w.values).static {
		return nil
	}
	in := eightbit.Integers{Key: c.Node, Weights: w.operand(w.values).node, Signed: x.operand(x.values).node.Dtype() == tensor.Int8}
	if w.has(w.zero) {
		if in.WeightZero = w.operand(w.zero).node; !w.operand(w.zero).static || !m.fitsChannels(in.WeightZero, in.Weights) {
			return nil
		}
	}
	if x.has(x.zero) {
		in.Zero = x.asFloats(x.zero, tensor.Float32)
	}
	in.Floats = m.apply(x.asFloats(x.values, tensor.Float32), ops.Convert(in.Weights, tensor.Float32))
	return c.bytes.Sums(in, dt)
}

// dequantiser returns the DequantizeLinear that gives an operand in float32 and without blocks, or nil.
func (c *call) dequantiser(operand int) *call {
	if !c.has(operand) {
		return nil
	}
	n := c.In[operand].Producer
	if n == nil || n.Op != "DequantizeLinear" || c.operand(operand).declared != tensor.Float32 {
		return nil
	}
	if d := c.callOf(n); d.int("block_size", 0) == 0 {
		return d
	}
	return nil
}

// dequantisedProduct returns the product of operands 0 and 1, without a bias, if both come from 8 bits. Otherwise it is nil.
func (c *call) dequantisedProduct(m multiplier) *node {
	x, w := c.dequantiser(0), c.dequantiser(1)
	if x == nil || w == nil || sizeOf(x.operand(1).node) != 1 {
		return nil
	}
	scale, weights := w.operand(1).node, w.operand(0).node
	if !m.fitsChannels(scale, weights) || sizeOf(scale) > 1 && w.axis(1) != m.channelAxis {
		return nil
	}
	sums := c.integerSums(m, quantised{x, 0, 2}, quantised{w, 0, 2}, tensor.Float32)
	if sums == nil {
		return nil
	}
	scale = mul(reshape(x.in(1)), reshape(scale, sizeOf(scale)))
	if _, step := graph.MadeBy[ops.PermuteOp](sums); step != nil { // a convolution's
		scale = along(scale, 1, sums.Dims())
	}
	return mul(sums, scale)
}
