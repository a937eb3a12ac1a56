package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// Block is self-attention and then two dense layers, each a residual branch with a layer norm:
// PyTorch's TransformerEncoderLayer with batch_first. It keeps the shape [batch, steps, width].
// With [Causal], [PreNorm] and [GELU] it is the block of a GPT.
type Block struct {
	SelfAttn         *MultiHead        // of the input to itself
	Linear1, Linear2 *layers.Dense     // width to hidden, and back
	Norm1, Norm2     *layers.LayerNorm // over width, one for each branch

	settings
}

// DecoderBlock is a [Block] that also attends to a memory, such as an encoder's output, between
// its two branches: PyTorch's TransformerDecoderLayer with batch_first. Most want [Causal].
type DecoderBlock struct {
	SelfAttn, MultiheadAttn *MultiHead        // to the input, and to the memory
	Linear1, Linear2        *layers.Dense     // width to hidden, and back
	Norm1, Norm2, Norm3     *layers.LayerNorm // over width, one for each branch

	settings
}

func blockSettings(options []BlockOption) (s settings) {
	for o := range option.Given(options) {
		o.set(&s)
	}
	return s
}

func (c settings) norm(width int) *layers.LayerNorm {
	norm := layers.NewLayerNorm(width)
	if c.noBias {
		norm.Bias = nil
	}
	return norm
}

// NewBlock returns a block whose dense layers have hidden units between them, often 4·width.
// By default it normalises after each branch and uses ReLU.
func NewBlock(width, heads, hidden int, options ...BlockOption) *Block {
	c := blockSettings(options)
	return &Block{c.multiHead(width, heads), c.dense(width, hidden), c.dense(hidden, width), c.norm(width), c.norm(width), c}
}

// NewDecoderBlock is [NewBlock] for a decoder.
func NewDecoderBlock(width, heads, hidden int, options ...BlockOption) *DecoderBlock {
	c := blockSettings(options)
	cross := c
	cross.causal = false
	return &DecoderBlock{c.multiHead(width, heads), cross.multiHead(width, heads), c.dense(width, hidden), c.dense(hidden, width),
		c.norm(width), c.norm(width), c.norm(width), c}
}

// Params implements nn.Layer.
func (b *Block) Params() []nn.NamedParam { return nn.ParamsOf(b) }

// Forward implements nn.Layer.
func (b *Block) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return b.Run(s, x, nil) }

// ForwardAll implements nn.Network. Its inputs are x and, optionally, its lengths.
func (b *Block) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	in, lengths := splitInputs(inputs, 1, 1, 1)
	return []*nn.Node{nn.Must(b.Run(s, in[0], lengths[0]))}, nil
}

// Run is Forward on padded sequences. lengths is nil, or [batch] integers. The padding may be
// anything finite: it affects no earlier output, and its own outputs mean nothing.
func (b *Block) Run(s *nn.Scope, x, lengths *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(b.SelfAttn != nil, "attention.NewBlock")
	checkSequences("input", x, b.SelfAttn.width)
	x = b.residual(s, x, "self_attn", attending{b.SelfAttn, nil, lengths}, "norm1", b.Norm1)
	return b.residual(s, x, "feed_forward", b.feedForward(b.Linear1, b.Linear2), "norm2", b.Norm2), nil
}

// String names the layer in errors and summaries: "Block 128, 4 heads".
func (b *Block) String() string { return b.SelfAttn.describe("Block") }

// Params implements nn.Network.
func (b *DecoderBlock) Params() []nn.NamedParam { return nn.ParamsOf(b) }

// ForwardAll implements nn.Network. Its inputs are x and the memory, then optionally the
// memory's lengths, then optionally those of x.
func (b *DecoderBlock) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	in, lengths := splitInputs(inputs, 2, 2, 2)
	return []*nn.Node{nn.Must(b.Run(s, in[0], in[1], lengths[0], lengths[1]))}, nil
}

// Run maps x [batch, steps, width] to its own shape, given memory [batch, any, width]. Each of
// the lengths is as in [Block.Run]; a causal block needs none for x.
func (b *DecoderBlock) Run(s *nn.Scope, x, memory, memoryLengths, lengths *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(b.SelfAttn != nil && b.MultiheadAttn != nil, "attention.NewDecoderBlock")
	checkSequences("input", x, b.SelfAttn.width)
	checkSequences("memory", memory, b.SelfAttn.width)
	x = b.residual(s, x, "self_attn", attending{b.SelfAttn, nil, lengths}, "norm1", b.Norm1)
	x = b.residual(s, x, "multihead_attn", attending{b.MultiheadAttn, memory, memoryLengths}, "norm2", b.Norm2)
	return b.residual(s, x, "feed_forward", b.feedForward(b.Linear1, b.Linear2), "norm3", b.Norm3), nil
}

// String names the layer in errors and summaries: "DecoderBlock 128, 4 heads".
func (b *DecoderBlock) String() string { return b.SelfAttn.describe("DecoderBlock") }

// attending is attention as a layer, to a memory or else to its input.
type attending struct {
	*MultiHead
	memory, lengths *nn.Node
}

func (a attending) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	if a.memory == nil {
		a.memory = x
	}
	return a.Run(s, x, a.memory, a.memory, a.lengths)
}

func (c settings) feedForward(first, second nn.Layer) nn.Layer {
	activation := layers.ReLU()
	if c.gelu {
		activation = layers.GELU()
	}
	return nn.Chain(first, activation, layers.Dropout(c.dropout), second)
}

// residual adds a branch to x, with the norm before the branch or after the sum.
func (c settings) residual(s *nn.Scope, x *nn.Node, name string, branch nn.Layer, normName string, norm nn.Layer) *nn.Node {
	added := func(in *nn.Node) *nn.Node {
		return nn.Must(op.Add(nn.Must(layers.Dropout(c.dropout).Forward(s, nn.Must(s.Apply(name, branch, in)))), x))
	}
	if c.preNorm {
		return added(nn.Must(s.Apply(normName, norm, x)))
	}
	return nn.Must(s.Apply(normName, norm, added(x)))
}
