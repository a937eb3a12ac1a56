package quantise

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

type node = graph.Node

// The ops of this package come after differentiation and are never exported.

// quantiseOp maps floats to bytes and the ranges of so many parts. Without parts it uses a given range.
type quantiseOp struct {
	parts int
	given kernel.Range
	exact bool
}

func (quantiseOp) Name() string { return "quantise" }

func (op quantiseOp) Outputs(in []array.Spec) []array.Spec {
	out := graph.Specs(array.Spec{Dtype: tensor.Uint8, Shape: in[0].Shape})
	if op.parts > 0 {
		out = append(out, in[0].WithShape(op.parts, 2))
	}
	return out
}

func (op quantiseOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.Quantise{Y: out[0], X: in[0], Range: op.given, Exact: op.exact}
	if op.parts > 0 {
		k.Ranges = out[1]
	}
	return kernel.Run(b, k)
}

// convOp maps bytes, their ranges, the weights, their totals, the arrays of a channels end to end, and an optional residual to y.
type convOp struct {
	settings kernel.ByteConv // without buffers
	y        array.Spec
}

func (op convOp) Name() string {
	if op.settings.In.Volume() == 1 {
		return "int8 product"
	}
	return "int8 conv"
}

func (op convOp) Outputs([]array.Spec) []array.Spec { return graph.Specs(op.y) }

func (op convOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := op.settings
	k.Y, k.X, k.Ranges, k.W, k.Totals, k.Residual = out[0], in[0], in[1], in[2], in[3], in[5]
	numbers, n := in[4], k.Totals.Len
	if k.Scale, k.Bias = numbers.Slice(0, n), numbers.Slice(n, 2*n); numbers.Len > 2*n {
		k.Gain, k.Shift = numbers.Slice(2*n, 3*n), numbers.Slice(3*n, 4*n)
	}
	return kernel.Run(b, k)
}

// channels is the numbers of kernel.ByteConv's epilogue. gain and shift may both be nil.
type channels struct{ scale, bias, gain, shift []float32 }

func repeated(value float32, n int) []float32 { return slices.Repeat([]float32{value}, n) }

func (op convOp) apply(s *engine.Scope, x *bytes, w *panels, c channels, residual *node) *node {
	var numbers []float32
	for _, values := range [][]float32{c.scale, c.bias, c.gain, c.shift} {
		if values != nil {
			numbers = slices.Concat(numbers, values, make([]float32, kernel.PanelColumns))
		}
	}
	op.settings.Span = w.span
	return graph.Apply(op, x.data, x.ranges, leafOf(s, w.values), leafOf(s, w.totals), constant(x.data, numbers, len(numbers)), residual)
}

// maxPoolOp pools bytes whose channels are last.
type maxPoolOp struct {
	kernel.Window
	batch, channels int
}

func (maxPoolOp) Name() string { return "int8 max pool" }

func (op maxPoolOp) Outputs(in []array.Spec) []array.Spec {
	x := in[0]
	return graph.Specs(x.WithShape(imageShape(x.Shape[0], op.Out, x.Rank()-2, x.Shape[x.Rank()-1])...))
}

func (op maxPoolOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ByteMaxPool{Window: op.Window, Batch: op.batch, Channels: op.channels, Y: out[0], X: in[0]})
}

// imageShape returns [batch, size..., channels], with the last rank axes of size.
func imageShape(batch int, size kernel.Spatial, rank, channels int) []int {
	return append(array.Append([]int{batch}, size[len(size)-rank:]...), channels)
}

// denseGeometry returns a product of an [m, k] and a [k, n] matrix as a convolution.
func denseGeometry(m, k, n int) kernel.ConvGeometry {
	one := kernel.Spatial{1, 1, 1}
	return kernel.ConvGeometry{Window: kernel.Window{In: one, Out: one, Kernel: one, Stride: one, Dilation: one},
		Batch: m, InChannels: k, OutChannels: n, Groups: 1}
}

// channelsLast moves axis 1 to the end, and channelsFirst moves it back.
func channelsLast(x *node) *node {
	return ops.Permute(x, append(array.Append([]int{0}, []int{2, 3, 4}[:x.Dims()-2]...), 1)...)
}

func channelsFirst(x *node) *node {
	return ops.Permute(x, array.Append([]int{0, x.Dims() - 1}, []int{1, 2, 3}[:x.Dims()-2]...)...)
}

// bytes is a quantised value. Its ranges are those of equal parts of it.
type bytes struct {
	data, ranges *node
	fixed        bool // whether there is one range that no run changes
	kernel.Range
	factors []float32 // if not nil, the value of each channel is that many times what its bytes stand for
}

func constant(like *node, values []float32, shape ...int) *node {
	return graph.ApplyIn(like.Graph(), graph.ConstantOp{Value: array.FromSlice(values, shape...)})[0]
}

// bytesIn returns data with its one range.
func bytesIn(data *node, r kernel.Range) *bytes {
	return &bytes{data, constant(data, []float32{r.Scale, r.Zero}, 1, 2), true, r, nil}
}

// measured quantises each of so many parts of x by the range that it has in the run.
func measured(x *node, parts int) *bytes {
	out := graph.ApplyAll(quantiseOp{parts: parts}, x)
	return &bytes{data: out[0], ranges: out[1]}
}

func (b *bytes) floats() *node {
	parts, shape := b.ranges.Shape()[0], b.data.Shape()
	x := ops.Reshape(ops.Convert(b.data, tensor.Float32), parts, -1)
	x = ops.Binary(kernel.Mul, ops.Binary(kernel.Sub, x, ops.Slice(b.ranges, 1, 1, 2)), ops.Slice(b.ranges, 1, 0, 1))
	if x = ops.Reshape(x, shape...); b.factors != nil {
		x = ops.Binary(kernel.Mul, x, constant(x, b.factors, len(b.factors)))
	}
	return x
}

func (b *bytes) pooled(w kernel.Window) *bytes {
	shape, y := b.data.Shape(), *b
	y.data = graph.Apply(maxPoolOp{w, shape[0], shape[len(shape)-1]}, b.data)
	return &y
}
