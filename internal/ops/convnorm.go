package ops

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ConvNormOp is a convolution and the batch normalisation after it, whose statistics are fixed. That only
// scales and shifts each channel, so it is folded into the weight and bias. The inputs are x, the weight,
// the bias and then the normalisation's others.
//
// With a residual nothing is folded, since the pass that adds can normalise as well.
type ConvNormOp struct {
	Convolution
	Norm PlaneNormOp
}

func (op ConvNormOp) Name() string { return "conv and " + op.Norm.Name() }

// Outputs has the folded weight and bias as scratch.
func (op ConvNormOp) Outputs(in []array.Spec) []array.Spec {
	if op.Norm.Residual {
		return graph.Specs(op.y(in[0]))
	}
	return graph.Specs(op.y(in[0]), in[1], in[0].WithShape(op.OutChannels))
}

func (op ConvNormOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.Norm.Residual {
		return op.runInTurn(b, out, in)
	}
	return op.runFolded(b, out, in)
}

func (op ConvNormOp) runInTurn(b *kernel.Backend, out, in []kernel.Buffer) error {
	if err := (ConvOp{Convolution: op.Convolution}).Run(b, out, in); err != nil {
		return err
	}
	return op.Norm.normalise(b, out[0], out[0], in[3:]...)
}

// filters is a folded weight and bias, or why there are none.
type filters struct {
	weight, bias kernel.Buffer
	err          error
}

func (op ConvNormOp) runFolded(b *kernel.Backend, out, in []kernel.Buffer) error {
	var w filters
	changes := func(a kernel.Buffer) bool { return !a.IsZero() && a.Memo == nil }
	others := [5]kernel.Buffer(in[2:])
	if op.Norm.Affine {
		others[2] = kernel.Buffer{} // the spread
	}
	if b.OnHost && !changes(in[1]) && !slices.ContainsFunc(others[:], changes) {
		w = op.foldOnce(b, in, others)
	} else {
		w = op.fold(b, out[1], out[2], in)
	}
	if w.err != nil {
		return w.err
	}
	return kernel.Run(b, kernel.Conv{ConvGeometry: op.ConvGeometry, Y: out[0], X: in[0],
		W: w.weight, Bias: w.bias, Fn: op.Norm.lastFn()})
}

// foldOnce is for parameters that never change.
func (op ConvNormOp) foldOnce(b *kernel.Backend, in []kernel.Buffer, others [5]kernel.Buffer) filters {
	key := struct {
		others  [5]unsafe.Pointer
		epsilon float64
	}{epsilon: op.Norm.Epsilon}
	for i := range key.others {
		key.others[i] = others[i].Host
	}
	return kernel.Derived(in[1], key, func() filters {
		weight, bias := fail.Must(b.Alloc(in[0].Dtype, in[1].Len)), fail.Must(b.Alloc(in[0].Dtype, op.OutChannels))
		w := op.fold(b, weight, bias, in)
		if in[1].IsBFloat16() {
			w.weight = fail.Must(b.Alloc(in[1].Dtype, in[1].Len))
			w.err = errors.Join(w.err, kernel.Run(b, kernel.Convert{Dst: w.weight, Src: weight}))
		}
		w.weight.Memo = new(kernel.Memo)
		return w
	})
}

// over returns the bare normalisation of an array with size elements for each output channel.
func (op ConvNormOp) over(size int) PlaneNormOp {
	planes := kernel.Planes{Batch: 1, Channels: op.OutChannels, Plane: size / op.OutChannels}
	return PlaneNormOp{Planes: planes, Epsilon: op.Norm.Epsilon, Fixed: true}
}

// fold normalises the bias, and scales the weight alike.
func (op ConvNormOp) fold(b *kernel.Backend, weight, bias kernel.Buffer, in []kernel.Buffer) filters {
	var none kernel.Buffer
	var err error
	plain := in[2]
	if plain.IsZero() {
		plain, err = bias, kernel.Run(b, kernel.Fill{Dst: bias})
	}
	unscaled := in[1]
	if unscaled.IsBFloat16() {
		unscaled, err = weight, errors.Join(err, kernel.Run(b, kernel.Convert{Dst: weight, Src: in[1]}))
	}
	return filters{weight, bias, errors.Join(err,
		op.over(bias.Len).normalise(b, bias, plain, in[3:]...),
		op.over(weight.Len).normalise(b, weight, unscaled, none, in[4], in[5], none))}
}

// Grad spells the folding out in ops and differentiates those, which does not convolve x again.
func (op ConvNormOp) Grad(b graph.Backward) []*Node {
	dy := ActivateGrad(op.Norm.lastFn(), b.Grad[0], b.Out[0])
	b.Grad = []*Node{dy}
	grads := gradOfComposed(b, func(in []*Node) []*Node {
		weight := graph.Apply(op.over(graph.SpecOf(in[1]).Len()), in[1], nil, in[4], in[5], nil)
		bias := graph.Apply(op.over(op.OutChannels), OrZeros(in[2], in[4]), in[3], in[4], in[5], in[6])
		return graph.ApplyAll(ConvOp{Convolution: op.Convolution}, in[0], weight, bias)
	})
	if op.Norm.Residual {
		grads[7] = dy
	}
	return grads
}
