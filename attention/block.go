package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// Block is self-attention and then a feed-forward layer, each a residual branch with a norm. By default it is
// PyTorch's TransformerEncoderLayer with batch_first. It keeps the shape [batch, steps, width].
// With [Causal], [PreNorm] and [GELU] it is the block of a GPT. Any layer of the same sizes may replace or wrap a part.
type Block struct {
	SelfAttn                     *MultiHead // of the input to itself
	Linear1, Activation, Linear2 nn.Layer   // width to hidden, and back
	FeedForward                  nn.Layer   // if it is set, it takes the place of those three
	Norm1, Norm2                 nn.Layer   // over width, one for each branch

	settings
}

// DecoderBlock is a [Block] that also attends to a memory, such as an encoder's output, between
// its two branches: PyTorch's TransformerDecoderLayer with batch_first. Most want [Causal].
type DecoderBlock struct {
	SelfAttn, MultiheadAttn      *MultiHead // to the input, and to the memory
	Linear1, Activation, Linear2 nn.Layer   // width to hidden, and back
	FeedForward                  nn.Layer   // if it is set, it takes the place of those three
	Norm1, Norm2, Norm3          nn.Layer   // over width, one for each branch

	settings
}

func (c settings) norm(width int) nn.Layer {
	if c.newNorm != nil {
		return c.newNorm(width)
	}
	norm := layers.NewLayerNorm(width)
	if c.noBias {
		norm.Bias = nil
	}
	return norm
}

// NewBlock returns a block whose feed-forward layer has hidden units, often 4·width.
// By default it has a layer norm after each branch, and two dense layers with ReLU between them.
func NewBlock(width, heads, hidden int, options ...BlockOption) *Block {
	var c settings
	for o := range option.Given(options) {
		o.set(&c)
	}
	b := &Block{SelfAttn: c.multiHead(width, heads), Norm1: c.norm(width), Norm2: c.norm(width), settings: c}
	activation := layers.ReLU()
	if c.gelu {
		activation = layers.GELU()
	} else if c.gated {
		activation = layers.SiLU()
	}
	if c.gated {
		b.FeedForward = &Gated{c.dense(width, hidden), c.dense(width, hidden), c.dense(hidden, width), activation}
	} else {
		b.Linear1, b.Activation, b.Linear2 = c.dense(width, hidden), activation, c.dense(hidden, width)
	}
	return b
}

// NewDecoderBlock is [NewBlock] for a decoder.
func NewDecoderBlock(width, heads, hidden int, options ...BlockOption) *DecoderBlock {
	b := NewBlock(width, heads, hidden, options...)
	cross := b.settings
	cross.causal, cross.window, cross.rotary = false, 0, nil
	return &DecoderBlock{b.SelfAttn, cross.multiHead(width, heads), b.Linear1, b.Activation, b.Linear2, b.FeedForward,
		b.Norm1, b.Norm2, b.norm(width), b.settings}
}

// Params implements nn.Layer.
func (b *Block) Params() []nn.NamedParam {
	used := *b
	if b.FeedForward != nil {
		used.Linear1, used.Activation, used.Linear2 = nil, nil, nil
	}
	return nn.ParamsOf(&used)
}

// Forward implements nn.Layer.
func (b *Block) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return b.Run(s, x, nil) }

// ForwardAll implements nn.Network. Its inputs are x and, optionally, its lengths.
func (b *Block) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	in, lengths := splitInputs(inputs, 1, 1, 1)
	return []*nn.Node{nn.Must(b.Run(s, in[0], lengths[0]))}, nil
}

// Run is Forward on padded sequences. lengths is nil, or [batch] integers. The padding may be
// anything finite: it affects no other output, and its own outputs mean nothing.
func (b *Block) Run(s *nn.Scope, x, lengths *nn.Node) (*nn.Node, error) {
	return b.RunMasked(s, x, Mask{Lengths: lengths})
}

// RunMasked is Run with any mask, as [MultiHead.RunMasked] takes it.
func (b *Block) RunMasked(s *nn.Scope, x *nn.Node, mask Mask) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(b.SelfAttn != nil, "attention.NewBlock")
	x = b.residual(s, tamed(s, "input", x, b.SelfAttn.width, mask), "self_attn", attending{b.SelfAttn, nil, mask}, "norm1", b.Norm1)
	return b.residual(s, x, "feed_forward", b.feedForward(b.FeedForward, b.Linear1, b.Activation, b.Linear2), "norm2", b.Norm2), nil
}

// String names the layer in errors and summaries: "Block 128, 4 heads".
func (b *Block) String() string { return b.SelfAttn.describe("Block") }

// Params implements nn.Network.
func (b *DecoderBlock) Params() []nn.NamedParam {
	used := *b
	if b.FeedForward != nil {
		used.Linear1, used.Activation, used.Linear2 = nil, nil, nil
	}
	return nn.ParamsOf(&used)
}

// ForwardAll implements nn.Network. Its inputs are x and the memory, then optionally the
// memory's lengths, then optionally those of x.
func (b *DecoderBlock) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	in, lengths := splitInputs(inputs, 2, 2, 2)
	return []*nn.Node{nn.Must(b.Run(s, in[0], in[1], lengths[0], lengths[1]))}, nil
}

// Run maps x [batch, steps, width] to its own shape, given memory [batch, any, width]. Each of
// the lengths is as in [Block.Run]; a causal block needs none for x.
func (b *DecoderBlock) Run(s *nn.Scope, x, memory, memoryLengths, lengths *nn.Node) (*nn.Node, error) {
	return b.RunMasked(s, x, memory, Mask{Lengths: memoryLengths}, Mask{Lengths: lengths})
}

// RunMasked is Run with any masks, as [MultiHead.RunMasked] takes them.
func (b *DecoderBlock) RunMasked(s *nn.Scope, x, memory *nn.Node, memoryMask, mask Mask) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(b.SelfAttn != nil && b.MultiheadAttn != nil, "attention.NewDecoderBlock")
	x = tamed(s, "input", x, b.SelfAttn.width, mask)
	checkSequences("memory", memory, b.SelfAttn.width)
	x = b.residual(s, x, "self_attn", attending{b.SelfAttn, nil, mask}, "norm1", b.Norm1)
	x = b.residual(s, x, "multihead_attn", attending{b.MultiheadAttn, memory, memoryMask}, "norm2", b.Norm2)
	return b.residual(s, x, "feed_forward", b.feedForward(b.FeedForward, b.Linear1, b.Activation, b.Linear2), "norm3", b.Norm3), nil
}

// String names the layer in errors and summaries: "DecoderBlock 128, 4 heads".
func (b *DecoderBlock) String() string { return b.SelfAttn.describe("DecoderBlock") }

// attending is attention as a layer, to a memory or else to its input.
type attending struct {
	*MultiHead
	memory *nn.Node
	mask   Mask
}

func (a attending) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	if a.memory == nil {
		return a.toItself(s, x, a.mask), nil
	}
	return a.toMemory(s, x, a.memory, a.memory, a.mask), nil
}

func (c settings) feedForward(whole, first, activation, second nn.Layer) nn.Layer {
	if whole != nil {
		return whole
	}
	return nn.Chain(first, activation, layers.Dropout(c.dropout), second)
}

// residual adds a branch to x, with the norm before the branch or after the sum.
func (c settings) residual(s *nn.Scope, x *nn.Node, name string, branch nn.Layer, normName string, norm nn.Layer) *nn.Node {
	added := func(in *nn.Node) *nn.Node {
		return nn.Must(op.Add(nn.Must(layers.Dropout(c.dropout).Forward(s, apply(s, name, branch, in))), x))
	}
	if c.preNorm {
		return added(apply(s, normName, norm, x))
	}
	return apply(s, normName, norm, added(x))
}
