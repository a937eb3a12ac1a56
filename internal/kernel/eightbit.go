package kernel

import (
	"math"

	"github.com/nn/nn/internal/ints"
)

// Range gives the bytes of an activation their meaning: a byte q stands for (q - Zero)·Scale.
// Zero is a whole number from 0 to 255. In a buffer, a Range is two float32.
type Range struct{ Scale, Zero float32 }

// leastScale keeps the reciprocal of a scale finite.
const leastScale = 0x1p-120

// RangeOf returns the Range that covers low ≤ 0 to high ≥ 0. Its Scale is NaN unless both are finite.
func RangeOf(low, high float32) Range {
	scale := max(high/math.MaxUint8-low/math.MaxUint8, leastScale)
	if !(scale <= math.MaxFloat32) {
		return Range{Scale: float32(math.NaN())}
	}
	return Range{scale, float32(math.RoundToEven(float64(-low / scale)))}
}

// ExactRangeOf is RangeOf with the roundings of ONNX's DynamicQuantizeLinear.
func ExactRangeOf(low, high float32) Range {
	scale := (high - low) / math.MaxUint8
	switch {
	case !(scale <= math.MaxFloat32):
		return Range{Scale: float32(math.NaN())}
	case scale == 0:
		return Range{Scale: 1}
	}
	return Range{scale, min(float32(math.RoundToEven(float64(-low/scale))), math.MaxUint8)}
}

// Quantise sets each byte of Y to x·(1/Scale) + Zero for the float32 of X, rounded to even and saturated.
// NaN gives 0. If Ranges [rows, 2] is there, it is set to the RangeOf each of so many equal parts
// of X, which that part then uses. Otherwise all use Range.
// Exact needs Ranges. It takes ExactRangeOf, and rounds x/Scale before it adds Zero, as ONNX does.
type Quantise struct {
	Y, Ranges, X Buffer
	Range        Range
	Exact        bool
}

// The layout of 8-bit weights.
const (
	PanelColumns = 16 // output channels in a panel
	QuadTerms    = 4  // terms of one channel that lie side by side
	BlockTerms   = 16 // terms in a block, which is four quads
)

// Panels is how a convolution's weights lie for [ByteConv]. The terms of an output are Runs runs of RunLen bytes that
// are neighbours in X, in the order [taps..., channels]. Zeros pad each run to whole blocks, and each group's channels to
// whole panels. The weights are int8 [Groups, panels, quads, PanelColumns, QuadTerms].
//
// Those of a Depthwise convolution are instead int32 [taps, channels], with the channels padded to whole panels.
type Panels struct {
	Runs, RunLen    int
	Groups, Columns int // Columns in a group
	Depthwise       bool
}

// Panels returns the layout of the weights.
func (g *ConvGeometry) Panels() Panels {
	taps := g.Kernel.Volume()
	switch {
	case g.Groups > 1 && g.Groups == g.InChannels && g.Groups == g.OutChannels:
		return Panels{Runs: taps, RunLen: 1, Groups: 1, Columns: g.OutChannels, Depthwise: true}
	case g.Groups == 1 && g.Dilation[2] == 1:
		return Panels{Runs: taps / g.Kernel[2], RunLen: g.Kernel[2] * g.InChannels, Groups: 1, Columns: g.OutChannels}
	}
	return Panels{Runs: taps, RunLen: g.GroupIn(), Groups: g.Groups, Columns: g.GroupOut()}
}

// Terms returns the number of weights of an output channel, with the padding.
func (p Panels) Terms() int {
	if p.Depthwise {
		return p.Runs
	}
	return p.Runs * ints.RoundUp(p.RunLen, BlockTerms)
}

// Width returns the number of output channels of a group, with the padding.
func (p Panels) Width() int { return ints.RoundUp(p.Columns, PanelColumns) }

// MaxSpan is the largest Span of a [ByteConv], and SpanLimit the bound that it promises.
const (
	MaxSpan   = BlockTerms / QuadTerms
	SpanLimit = 128
)

// ByteConv is a convolution of bytes with 8-bit weights, and so also a matrix product. Channels are last:
// X is uint8 [Batch, In..., InChannels], and Y and Residual are [Batch, Out..., OutChannels].
//
// Ranges [n, 2] has the Range of each of n equal parts of X. A part is whole images, unless the window is
// one element with no stride or padding. Padding stands for 0. With
//
//	sum = Σ (x - Zero)·w, exactly, as an int32
//	v   = Fn(sum·Scale[channel]·Range.Scale + Bias[channel] + Residual·ResidualGain)·Gain[channel] + Shift[channel]
//
// a Y of int32 gets sum, one of float32 gets v, and one of uint8 gets v rounded to even and saturated.
// The optional Residual is float32 or uint8. Gain and Shift may both be left out. GELU may be off by 1.5e-4.
type ByteConv struct {
	ConvGeometry
	Y, X, Ranges, Residual Buffer
	W                      Buffer // as Panels has it
	// Totals is the int32 sum of each channel's weights. These five have PanelColumns more elements than there are channels.
	Totals, Scale, Bias, Gain, Shift Buffer
	// Span is 0, or else 1, 2 or 4, and then promises that sums fit 16 bits. Cut each block into sets of Span quads, and
	// each set into the first and the second pairs of its quads. In each of those, the positive weights of a channel add
	// up to SpanLimit at most, and so do the negative ones.
	Span         int
	Fn           Formula
	ResidualGain float32
}

// ByteMaxPool sets Y [Batch, Out..., Channels] to the largest byte of each window of X [Batch, In..., Channels].
// Padding holds 0.
type ByteMaxPool struct {
	Window
	Batch, Channels int
	Y, X            Buffer
}

// Bounds returns the interval that f limits its argument to, if that is all it does.
func (f Formula) Bounds() (low, high float64, ok bool) {
	switch f.Fn {
	case Identity:
		return math.Inf(-1), math.Inf(1), true
	case ReLU:
		return 0, math.Inf(1), true
	case Clamp:
		return f.P, f.Q, f.P <= f.Q
	default:
		return 0, 0, false
	}
}

func (k Quantise) Elem() Dtype    { return k.X.Dtype }
func (k ByteConv) Elem() Dtype    { return k.X.Dtype }
func (k ByteMaxPool) Elem() Dtype { return k.X.Dtype }
