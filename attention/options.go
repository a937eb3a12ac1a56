package attention

import (
	"slices"

	"github.com/nn/nn"
)

type settings struct {
	causal, noBias, separate  bool
	groups, headWidth, window int
	scale, dropout            float64
	rotary                    *Rotary

	preNorm, gelu, gated bool
	newNorm              func(width int) nn.Layer
}

// Option is a setting of [NewMultiHead]. Given to a block, it holds for the whole block.
type Option func(*settings)

// BlockOption is a setting of [NewBlock] and [NewDecoderBlock]. Every [Option] is one.
type BlockOption interface{ set(*settings) }

func (o Option) set(s *settings) { o(s) }

type blockOption func(*settings)

func (o blockOption) set(s *settings) { o(s) }

// Causal lets position i attend only to positions 0 to i. It leaves a decoder's cross attention alone.
func Causal() Option { return func(s *settings) { s.causal = true } }

// Window hides the steps that are so many or more away, so that with [Causal] a step sees itself and the
// steps-1 before it. It leaves a decoder's cross attention alone.
func Window(steps int) Option { return func(s *settings) { s.window = steps } }

// Rotate gives the queries and keys rotary positions. It leaves a decoder's cross attention alone.
func Rotate(r Rotary) Option {
	r.Frequencies = slices.Clone(r.Frequencies)
	return func(s *settings) { s.rotary = &r }
}

// Groups gives the keys and values n heads, each of which serves several heads of the queries. n must divide those.
func Groups(n int) Option { return func(s *settings) { s.groups = n } }

// HeadWidth gives each head n features, instead of width/heads.
func HeadWidth(n int) Option { return func(s *settings) { s.headWidth = n } }

// Scale is the factor of the scores, instead of one over the root of a head's width.
func Scale(factor float64) Option { return func(s *settings) { s.scale = factor } }

// Separate gives queries, keys and values a projection each, where the default is one for all three.
// They still run as one product.
func Separate() Option { return func(s *settings) { s.separate = true } }

// Dropout drops a share of the attention weights in training. A block also applies it after the
// activation and to each residual branch, as PyTorch does. The default is 0, where PyTorch's blocks have 0.1.
func Dropout(rate float64) Option { return func(s *settings) { s.dropout = rate } }

// NoBias leaves out every bias.
func NoBias() Option { return func(s *settings) { s.noBias = true } }

// PreNorm normalises the input of each residual branch instead of its sum: PyTorch's norm_first.
func PreNorm() BlockOption { return blockOption(func(s *settings) { s.preNorm = true }) }

// GELU puts that activation between a block's dense layers, instead of ReLU, or of SiLU under [Gate].
func GELU() BlockOption { return blockOption(func(s *settings) { s.gelu = true }) }

// Gate makes a block's feed-forward layer a [Gated].
func Gate() BlockOption { return blockOption(func(s *settings) { s.gated = true }) }

// Norms has a block call create for each of its norms, instead of making layer norms.
func Norms(create func(width int) nn.Layer) BlockOption {
	return blockOption(func(s *settings) { s.newNorm = create })
}
