package conv

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// folded is a convolution and the batch normalisation after it, whose statistics are fixed. That only
// scales and shifts each channel, which the weight and bias can do instead. The inputs are x,
// the weight, the bias and then the normalisation's others.
type folded struct {
	passes
	norm ops.PlaneNorm
}

// absorbNorm returns one op for the convolution, fn and reader, if that can be folded; or nil.
func (p passes) absorbNorm(fn kernel.Activation, reader *graph.Op, at int) *graph.Op {
	norm, ok := reader.Trait.(ops.PlaneNorm)
	if !ok || !norm.Fixed || at != 0 || fn != kernel.Identity {
		return nil
	}
	return folded{p, norm}.op()
}

// op has the folded weight and bias as scratch. With a residual it folds nothing, since the pass
// that adds can normalise as well.
func (f folded) op() *graph.Op {
	y := f.spec(f.Batch, f.OutChannels, f.Out)
	op := &graph.Op{Name: "conv and " + f.norm.Op(y).Name, Out: graph.Specs(y), Run: f.runInTurn, Grad: f.gradients,
		Absorb: func(reader *graph.Op, _ int) *graph.Op {
			if norm, ok := f.norm.Absorbing(reader); ok {
				return folded{f.passes, norm}.op()
			}
			return nil
		}}
	if !f.norm.Residual {
		op.Out, op.Run = append(op.Out, f.spec(f.OutChannels, f.GroupIn(), f.Kernel), y.WithShape(f.OutChannels)), f.runFolded
	}
	return op
}

func (f folded) runInTurn(b *kernel.Backend, out, in []kernel.Buffer) error {
	if err := kernel.Run(b, kernel.Conv{ConvGeometry: f.ConvGeometry, Y: out[0], X: in[0], W: in[1], Bias: in[2]}); err != nil {
		return err
	}
	return f.norm.Run(b, out[0], out[0], in[3:]...)
}

// filters is a folded weight and bias, or why there are none.
type filters struct {
	weight, bias kernel.Buffer
	err          error
}

func (f folded) runFolded(b *kernel.Backend, out, in []kernel.Buffer) error {
	var w filters
	if changes := func(a kernel.Buffer) bool { return !a.IsZero() && a.Memo == nil }; b.OnHost && !slices.ContainsFunc(in[1:], changes) {
		w = f.foldOnce(b, in)
	} else {
		w = f.fold(b, out[1], out[2], in)
	}
	if w.err != nil {
		return w.err
	}
	return kernel.Run(b, kernel.Conv{ConvGeometry: f.ConvGeometry, Y: out[0], X: in[0], W: w.weight, Bias: w.bias, Fn: f.norm.Activation()})
}

// foldOnce is for parameters that never change.
func (f folded) foldOnce(b *kernel.Backend, in []kernel.Buffer) filters {
	key := struct {
		others  [5]unsafe.Pointer
		epsilon float64
	}{epsilon: f.norm.Epsilon}
	for i := range key.others {
		key.others[i] = in[2+i].Host
	}
	return kernel.Derived(in[1], key, func() filters {
		weight, bias := fail.Must(b.Alloc(f.dtype, in[1].Len)), fail.Must(b.Alloc(f.dtype, f.OutChannels))
		w := f.fold(b, weight, bias, in)
		w.weight.Memo = new(kernel.Memo)
		return w
	})
}

// over returns the bare normalisation of an array with size elements for each output channel.
func (f folded) over(size int) ops.PlaneNorm {
	return ops.PlaneNorm{Planes: kernel.Planes{Batch: 1, Channels: f.OutChannels, Plane: size / f.OutChannels}, Epsilon: f.norm.Epsilon, Fixed: true}
}

// fold normalises the bias, and scales the weight alike.
func (f folded) fold(b *kernel.Backend, weight, bias kernel.Buffer, in []kernel.Buffer) filters {
	var none kernel.Buffer
	var err error
	plain := in[2]
	if plain.IsZero() {
		plain, err = bias, kernel.Run(b, kernel.Fill{Dst: bias})
	}
	return filters{weight, bias, errors.Join(err,
		f.over(bias.Len).Run(b, bias, plain, in[3:]...),
		f.over(weight.Len).Run(b, weight, in[1], none, in[4], in[5], none))}
}

// gradients spells the folding out in ops and differentiates those, which does not convolve x again.
func (f folded) gradients(b graph.Backward) []*nn.Node {
	dy := ops.ActivateGrad(f.norm.Activation(), b.Grad[0], b.Out[0])
	in, wanted := make([]*nn.Node, 7), make([]*nn.Node, 7)
	for i := range in {
		if b.In[i] != nil {
			in[i] = graph.Identity(b.In[i]) // or one node in two places would count twice
		}
		if b.Need[i] {
			wanted[i] = in[i]
		}
	}
	channels := array.Spec{Dtype: f.dtype, Shape: []int{f.OutChannels}}
	weight := graph.Apply(f.over(graph.SpecOf(in[1]).Len()).Op(graph.SpecOf(in[1])), in[1], nil, in[4], in[5], nil)
	bias := graph.Apply(f.over(f.OutChannels).Op(channels), ops.OrZeros(in[2], in[3]), in[3], in[4], in[5], in[6])
	y := graph.Apply(f.forwardOp(kernel.Identity), in[0], weight, bias)
	return append(graph.Backpropagate([]*nn.Node{y}, []*nn.Node{dy}, wanted), dy)[:len(b.In)]
}
