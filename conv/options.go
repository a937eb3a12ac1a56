package conv

import (
	"slices"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
)

// Option is a setting of a convolution: [PadWith], a [FilterOption] or a [WindowOption].
type Option interface{ setConv(*settings) }

// TransposeOption is a setting of a transposed convolution: [OutputPadding], a [FilterOption] or a [WindowOption].
type TransposeOption interface{ setTranspose(*settings) }

// PoolOption is a setting of [MaxPool] and [AvgPool]: [Ceil] or a [WindowOption].
type PoolOption interface {
	AvgPoolOption
	setMaxPool(*settings)
}

// AvgPoolOption is a setting of [AvgPool]: [ExcludePadding] or a [PoolOption].
type AvgPoolOption interface{ setAvgPool(*settings) }

// FilterOption suits both kinds of convolution: [Groups], [Depthwise], [NoBias] or [Flip].
type FilterOption interface {
	Option
	TransposeOption
}

// WindowOption suits convolution and pooling: [Stride], [Dilation], [Padding], [PaddingSides],
// [Same] or [Causal]. A list has one number for all spatial axes, or one for each.
type WindowOption interface {
	FilterOption
	PoolOption
}

type setter func(*settings)

func (f setter) setConv(s *settings)      { f(s) }
func (f setter) setTranspose(s *settings) { f(s) }
func (f setter) setMaxPool(s *settings)   { f(s) }
func (f setter) setAvgPool(s *settings)   { f(s) }

type settings struct {
	stride, dilation, before, after, outputPadding []int

	rule   paddingRule
	fill   Fill
	groups int

	depthwise, noBias, flip bool
	ceil, excludePadding    bool
}

// paddingRule says how the amount of padding is found.
type paddingRule int

const (
	explicit paddingRule = iota
	same
	causal
)

func newSettings[O any](stride []int, options []O, set func(O, *settings)) settings {
	s := settings{stride: slices.Clone(stride), dilation: []int{1}, before: []int{0}, after: []int{0}, groups: 1}
	for o := range option.Given(options) {
		set(o, &s)
	}
	return s
}

// Stride sets the step between windows. The default is 1 for a convolution, and the kernel's size for pooling.
func Stride(steps ...int) WindowOption {
	steps = slices.Clone(steps)
	return setter(func(s *settings) { s.stride = steps })
}

// Dilation sets the step between the taps of a kernel. The default is 1.
func Dilation(steps ...int) WindowOption {
	steps = slices.Clone(steps)
	return setter(func(s *settings) { s.dilation = steps })
}

// Padding pads both ends of each spatial axis. The default is 0, and it may exceed the kernel.
// A transposed convolution trims that much from its output.
func Padding(amounts ...int) WindowOption { return PaddingSides(amounts, amounts) }

// PaddingSides is [Padding] with different amounts before and after each axis.
func PaddingSides(before, after []int) WindowOption {
	before, after = slices.Clone(before), slices.Clone(after)
	return setter(func(s *settings) { s.rule, s.before, s.after = explicit, before, after })
}

// Same pads so that an axis of length n gives ⌈n/stride⌉ outputs, or n·stride for a transposed
// convolution. If the padding is odd, the larger half comes after.
func Same() WindowOption { return setter(func(s *settings) { s.rule = same }) }

// Causal gives the lengths of [Same], padded so that no output depends on a later input.
func Causal() WindowOption { return setter(func(s *settings) { s.rule = causal }) }

// Fill is what the padding of a convolution holds.
type Fill int

// The examples pad a b c d by 2. Padding wider than the input repeats the pattern.
const (
	Zeros     Fill = iota // 0 0 | a b c d | 0 0
	Reflect               // c b | a b c d | c b
	Replicate             // a a | a b c d | d d
	Circular              // c d | a b c d | a b
)

var fillSampling = map[Fill]kernel.Sampling{Reflect: kernel.Reflect, Replicate: kernel.Replicate, Circular: kernel.Circular}

// PadWith sets what the padding holds. The default is [Zeros].
func PadWith(fill Fill) Option { return setter(func(s *settings) { s.fill = fill }) }

// Groups splits the input and output channels into n groups that do not mix. The default is 1.
func Groups(n int) FilterOption {
	return setter(func(s *settings) { s.groups, s.depthwise = n, false })
}

// Depthwise is [Groups] with a group for each input channel.
func Depthwise() FilterOption { return setter(func(s *settings) { s.depthwise = true }) }

// NoBias leaves out a layer's bias.
func NoBias() FilterOption { return setter(func(s *settings) { s.noBias = true }) }

// Flip reverses the kernel along every spatial axis, which gives the convolution of mathematics
// in place of PyTorch's cross-correlation.
func Flip() FilterOption { return setter(func(s *settings) { s.flip = true }) }

// OutputPadding lengthens each spatial axis of a transposed convolution's output, at its end, by
// less than the stride or the dilation. The default is 0.
func OutputPadding(amounts ...int) TransposeOption {
	amounts = append([]int{}, amounts...)
	return setter(func(s *settings) { s.outputPadding = amounts })
}

// Ceil keeps a last window that overhangs the end of the padded input, if it starts inside the input.
func Ceil() PoolOption { return setter(func(s *settings) { s.ceil = true }) }

// ExcludePadding averages over the elements of a window that are not padding. By default, as in
// PyTorch, padding counts as zeros.
func ExcludePadding() AvgPoolOption { return setter(func(s *settings) { s.excludePadding = true }) }
