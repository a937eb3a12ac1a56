package main

import (
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// bert is BertForMaskedLM, from tokens and their types, both [batch, steps], and lengths [batch] to logits.
type bert struct {
	Word, TokenType      *layers.Embedding
	Position, Norm, Head nn.Layer
	Layer                []*attention.Block
	Bias                 *nn.Param
}

func newBERT(c config) *bert {
	norm := func(width int) nn.Layer { return layers.NewLayerNorm(width, layers.Epsilon(c.LayerNormEps)) }
	b := &bert{Word: layers.NewEmbedding(c.Tokens, c.Width), TokenType: layers.NewEmbedding(c.Types, c.Width),
		Position: attention.NewPositions(c.Positions, c.Width), Norm: norm(c.Width),
		Head: nn.Chain(layers.NewDense(c.Width, c.Width), layers.GELU(), norm(c.Width)), Bias: nn.NewParam(nil, c.Tokens)}
	for range c.Layers {
		b.Layer = append(b.Layer, attention.NewBlock(c.Width, c.Heads, c.Hidden,
			attention.Separate(), attention.GELU(), attention.Norms(norm)))
	}
	return b
}

func (b *bert) Params() []nn.NamedParam { return nn.ParamsOf(b) }

func (b *bert) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	x := nn.Must(op.Add(nn.Must(b.Word.Forward(s, in[0])), nn.Must(b.TokenType.Forward(s, in[1]))))
	x = nn.Must(nn.Chain(b.Position, b.Norm).Forward(s, x))
	for _, block := range b.Layer {
		x = nn.Must(block.Run(s, x, in[2]))
	}
	return []*nn.Node{nn.Must(op.Linear(nn.Must(b.Head.Forward(s, x)), s.MatrixT(b.Word.Weight), s.Param(b.Bias)))}, nil
}

var bertNames = nn.Rename(strings.NewReplacer("bert.embeddings.LayerNorm", "norm", "bert.embeddings.", "", "_embeddings", "",
	"bert.encoder.", "", "attention.self.query", "self_attn.q_proj", "attention.self.key", "self_attn.k_proj",
	"attention.self.value", "self_attn.v_proj", "attention.output.dense", "self_attn.out_proj", "attention.output.LayerNorm", "norm1",
	"intermediate.dense", "linear1", "output.dense", "linear2", "output.LayerNorm", "norm2",
	"cls.predictions.", "", "transform.dense", "head.0", "transform.LayerNorm", "head.2").Replace)
