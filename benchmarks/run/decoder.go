package main

import (
	"context"
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/layers"
)

func init() { kinds["decoder_lm"] = decoder }

// decoder is causal blocks with RMS norms, rotary positions, grouped keys and values and a gated layer, without biases.
func decoder(w *workload) (step, error) {
	var s struct{ Vocab, Width, Hidden, Heads, Groups, Layers, Steps, Prompt, Batch int }
	if err := w.read(&s, "train", "infer", "generate"); err != nil {
		return nil, err
	}
	norm := func(width int) nn.Layer { return layers.NewRMSNorm(width) }
	parts := []nn.Layer{layers.NewEmbedding(s.Vocab, s.Width)}
	for range s.Layers {
		parts = append(parts, attention.NewBlock(s.Width, s.Heads, s.Hidden, attention.Causal(), attention.PreNorm(),
			attention.Norms(norm), attention.Rotate(attention.Rotary{}), attention.Groups(s.Groups), attention.Gate(), attention.NoBias()))
	}
	net := nn.Chain(append(parts, norm(s.Width), layers.NewDense(s.Width, s.Vocab, layers.NoBias()))...)
	if w.Mode == "generate" {
		return w.generation(net, s.Vocab, s.Batch, s.Prompt, s.Steps)
	}
	tokens, err := w.indices(s.Vocab, s.Batch, s.Steps)
	if err != nil {
		return nil, err
	}
	return w.classifier(net, tokens, s.Vocab, s.Batch, s.Steps)
}

// generation empties a stream, reads random prompts, and takes the best token until there are so many steps in all.
func (w *workload) generation(net nn.Layer, vocab, batch, prompt, steps int) (step, error) {
	if vocab < 1 || batch < 1 || prompt < 1 {
		return nil, fmt.Errorf("vocab, batch and prompt are %d, %d and %d, want at least 1", vocab, batch, prompt)
	}
	model, err := nn.NewModel(net, w.options()...)
	if err != nil {
		return nil, err
	}
	frozen, err := w.freeze(model)
	if err != nil {
		return nil, err
	}
	prompts := make([][]int, batch)
	for i := range batch * prompt {
		prompts[i%batch] = append(prompts[i%batch], w.random.IntN(vocab))
	}
	stream := frozen.NewStream()
	return func() error {
		stream.Reset()
		_, err := generate.Tokens(context.Background(), stream, prompts, steps-prompt)
		return err
	}, nil
}
