// Gpt trains a small character-level GPT on a text, prints a sample of what it has learnt,
// and reports its bits per character on the last 5% of the text, which it never trains on.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/data"
	"github.com/nn/nn/examples/internal/corpus"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const (
	window    = 64
	batchSize = 16
	heads     = 4
	rate      = 5e-3
	seed      = 1
)

type size struct{ width, blocks, epochs int }

// gpt maps characters [batch, steps, kinds] to the scores of each next one.
func gpt(kinds int, s size) nn.Layer {
	characters, positions := layers.NewEmbedding(kinds, s.width), attention.NewPositions(window, s.width)
	characters.Weight.Init, positions.Weight.Init = nn.Normal(0.2), nn.Normal(0.2)
	parts := []nn.Layer{characters, positions}
	for range s.blocks {
		parts = append(parts, attention.NewBlock(s.width, heads, 4*s.width, attention.Causal(), attention.PreNorm(), attention.GELU()))
	}
	return nn.Chain(append(parts, layers.NewLayerNorm(s.width), layers.NewDense(s.width, kinds))...)
}

func main() {
	var s size
	path, device := flag.String("text", "", corpus.Usage), flag.String("device", "cpu", "cpu or cuda")
	flag.IntVar(&s.width, "width", 128, "features of each position, a multiple of 4")
	flag.IntVar(&s.blocks, "blocks", 2, "transformer blocks")
	flag.IntVar(&s.epochs, "epochs", 3, "passes over the text")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *path, *device, s)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "gpt:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, path, device string, s size) error {
	text, err := corpus.ReadCharacters(ctx, path, window, batchSize, data.BatchFirst, seed)
	if err != nil {
		return err
	}
	on, err := devices.Open(device)
	if err != nil {
		return err
	}
	defer func() { _ = on.Close() }()
	kinds := text.Alphabet.Len()
	model, err := nn.NewModel(gpt(kinds, s), nn.Seed(seed), nn.On(on))
	if err != nil {
		return err
	}
	updates := s.epochs * text.Training.Len()
	rates := train.WarmUp(updates/20+1, train.Cosine(rate, rate/20, updates))
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdamW(rate), train.Rates(rates), train.Clip(1))
	history, err := trainer.Fit(ctx, text.Training, train.Epochs(s.epochs), train.Validate(text.Validation), train.Progress(out))
	if err != nil {
		return err
	}

	written, err := text.Sample(ctx, model, generate.Window(window))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s\n\nvalidation bits/char: %.3f\n", written, history[len(history)-1].Validation.Loss/math.Ln2)
	return err
}
