// Package conv has convolution, transposed convolution, pooling and upsampling in 1, 2 and 3
// dimensions: as layers, as ops on nodes (Apply) and as functions of values (Eval).
//
// Arrays are [batch, channels, spatial axes...], and names, layouts and defaults are PyTorch's.
// Elements are any of Go's numbers, or any type whose arithmetic is registered. Constructors
// never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package conv

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Apply adds to the graph the cross-correlation of x [batch, in, size...] with weight
// [out, in/groups, kernel...], plus bias [out] or nil. The result is [batch, out, size'...], with
//
//	size' = ⌊(size + padding before and after - dilation·(kernel-1) - 1) / stride⌋ + 1
func Apply(x, weight, bias *nn.Node, options ...Option) (_ *nn.Node, err error) {
	defer fail.GuardOp("conv", &err)
	return newConvolution(options).apply(x, weight, bias), nil
}

// ApplyTranspose adds to the graph the transposed convolution of x [batch, in, size...] with weight
// [in, out/groups, kernel...], plus bias [out] or nil. The result is [batch, out, size'...], with
//
//	size' = (size-1)·stride + dilation·(kernel-1) + 1 - padding before and after + output padding
func ApplyTranspose(x, weight, bias *nn.Node, options ...TransposeOption) (_ *nn.Node, err error) {
	defer fail.GuardOp("transposed conv", &err)
	return newTransposed(options).apply(x, weight, bias), nil
}

// Eval is [Apply] on values, which are all on one device. It writes into dst, which may overlap
// them, and returns it; or, if dst is nil, returns a new *tensor.Dense or *device.Array.
func Eval(dst, x, weight, bias nn.Value, options ...Option) (_ nn.Value, err error) {
	defer fail.Guard("conv", &err)
	return newConvolution(options).eval(dst, x, weight, bias), nil
}

// EvalTranspose is [ApplyTranspose] on values, as [Eval] is.
func EvalTranspose(dst, x, weight, bias nn.Value, options ...TransposeOption) (_ nn.Value, err error) {
	defer fail.Guard("transposed conv", &err)
	return newTransposed(options).eval(dst, x, weight, bias), nil
}

// convolution is the settings of a convolution, before it meets operands.
type convolution struct {
	settings
	transposed bool
}

func newConvolution(options []Option) *convolution {
	return &convolution{settings: newSettings([]int{1}, options, Option.setConv)}
}

func newTransposed(options []TransposeOption) *convolution {
	return &convolution{settings: newSettings([]int{1}, options, TransposeOption.setTranspose), transposed: true}
}

func (c *convolution) apply(x, weight, bias *nn.Node) *nn.Node {
	in := []*nn.Node{x, weight, bias}
	graph.Require(x, weight)
	if bias != nil {
		graph.Require(in...)
	}
	ops.Lift(&in[0], &in[1], &in[2])
	op, prepare := c.define(graph.SpecOf(in[0]), graph.SpecOf(in[1]), graph.SpecOf(in[2]))
	for i, first := range prepare {
		if first != nil {
			in[i] = graph.Apply(first, in[i])
		}
	}
	return graph.Apply(op, in...)
}

func (c *convolution) eval(dst, x, weight, bias nn.Value) nn.Value {
	in := []array.Array{dense("x", x), dense("weight", weight), {}}
	if !array.IsNil(bias) {
		in[2] = dense("bias", bias)
	}
	ops.LiftArrays(&in[0], &in[1], &in[2])
	op, prepare := c.define(in[0].Spec, in[1].Spec, in[2].Spec)
	for i, first := range prepare {
		if first != nil {
			in[i] = graph.Eval(first, nil, in[i])
			defer in[i].Free()
		}
	}
	return graph.EvalValue(op, dst, in...)
}

func dense(name string, v nn.Value) array.Array {
	a, err := array.Of(v)
	switch {
	case err != nil:
		fail.With("%s: %w", name, err)
	case a.Classes > 0:
		fail.Type.With("%s is %v, want a dense array", name, a.Spec)
	}
	return a
}

// define checks the operands. It returns the op and, for x and the weight, any op that they pass through first.
func (c *convolution) define(x, w, bias array.Spec) (op graph.Op, prepare [2]graph.Op) {
	size, window := spatial("x", x), spatial("weight", w)
	if len(size) != len(window) {
		fail.Shape.With("x has shape %v and weight has shape %v; their ranks must match", x.Shape, w.Shape)
	}
	p := ops.Convolution{Rank: len(size)}
	p.Batch, p.Groups = x.Shape[0], c.groupsFor(x.Shape[1])
	in, out := c.channels(x, w, p.Groups)
	if !bias.IsZero() && (bias.Rank() != 1 || bias.Shape[0] != out) {
		fail.Shape.With("bias has shape %v, want [%d]", bias.Shape, out)
	}
	if c.flip {
		prepare[1] = resampleOp(w, kernel.Reverse, window, kernel.Spatial{})
	}
	if c.transposed {
		p.InChannels, p.OutChannels, p.Window = out, in, c.onto(size, window)
		return ops.ConvTransposeOp{Convolution: p}, prepare
	}
	p.InChannels, p.OutChannels, p.Window = in, out, c.over(size, window)
	sampling, filled := fillSampling[c.fill]
	if !filled && c.fill != Zeros {
		fail.With("padding fill %d is not Zeros, Reflect, Replicate or Circular", c.fill)
	}
	if none := (kernel.Spatial{}); filled && (p.PadBegin != none || p.PadEnd != none) {
		for a := range p.In {
			p.In[a] += p.PadBegin[a] + p.PadEnd[a]
		}
		prepare[0] = resampleOp(x, sampling, p.In[len(p.In)-p.Rank:], p.PadBegin)
		p.PadBegin, p.PadEnd = none, none
	}
	return ops.ConvOp{Convolution: p}, prepare
}

// channels returns the number of channels in x and in the result.
func (c *convolution) channels(x, w array.Spec, groups int) (in, out int) {
	if groups < 1 || w.Shape[0]%groups != 0 {
		fail.Shape.With("groups is %d; it must be at least 1 and divide axis 0 of the weight, which has shape %v",
			groups, w.Shape)
	}
	if in, out = w.Shape[1]*groups, w.Shape[0]; c.transposed {
		in, out = out, in
	}
	if x.Shape[1] != in {
		fail.Shape.With("x has shape %v, so %d channels, but a weight of shape %v in %d groups takes %d",
			x.Shape, x.Shape[1], w.Shape, groups, in)
	}
	return in, out
}

// spatial returns the axes after the first two.
func spatial(name string, s array.Spec) []int {
	if s.Rank() < 3 || s.Rank() > 5 {
		fail.Shape.With("%s has shape %v, want 2 axes and then 1 to 3 spatial ones", name, s.Shape)
	}
	if slices.Contains(s.Shape[1:], 0) || name != "x" && s.IsEmpty() {
		fail.Shape.With("%s has shape %v, but only a batch may be an axis of length 0", name, s.Shape)
	}
	return s.Shape[2:]
}
