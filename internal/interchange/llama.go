package main

import (
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/layers"
)

// llama is LlamaForCausalLM, from tokens [batch, steps] to logits.
type llama struct {
	EmbedTokens nn.Layer
	Layers      *nn.Sequential
	Norm        nn.Layer
	LMHead      nn.Layer
}

func newLlama(c config) *llama {
	norm := func(width int) nn.Layer { return layers.NewRMSNorm(width, layers.Epsilon(c.RMSNormEps)) }
	l := &llama{layers.NewEmbedding(c.Tokens, c.Width), nn.Chain(), norm(c.Width), layers.NewDense(c.Width, c.Tokens, layers.NoBias())}
	for range c.Layers {
		l.Layers.Layers = append(l.Layers.Layers, attention.NewBlock(c.Width, c.Heads, c.Hidden,
			attention.Causal(), attention.Groups(c.Groups), attention.HeadWidth(c.HeadWidth), attention.Separate(), attention.NoBias(),
			attention.Rotate(attention.Rotary{Base: c.Rope.Theta}), attention.PreNorm(), attention.Norms(norm), attention.Gate()))
	}
	return l
}

func (l *llama) Params() []nn.NamedParam { return nn.ParamsOf(l) }

func (l *llama) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return nn.Chain(l.EmbedTokens, l.Layers, l.Norm, l.LMHead).Forward(s, x)
}

var llamaNames = nn.Rename(strings.NewReplacer("model.", "", "o_proj", "out_proj", "mlp", "feed_forward",
	"input_layernorm", "norm1", "post_attention_layernorm", "norm2").Replace)
