package corpus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/onehot"
)

const heldOut = 0.05

// Characters is a text, ready for a model that predicts each next character.
type Characters struct {
	Len      int
	Alphabet *onehot.Runes
	// Training and Validation give windows of one-hot characters, and of those that follow.
	// Validation has the last 5% of the text, and Training the rest.
	Training, Validation *data.Loader

	prompt []rune
	seed   int64
}

// ReadCharacters reads a file as Read does. seed fixes the order of batches, and the sample.
func ReadCharacters(ctx context.Context, path string, window, batch int, layout data.Layout, seed int64) (*Characters, error) {
	text, err := Read(ctx, path)
	if err != nil {
		return nil, err
	}
	split := len(text) - int(heldOut*float64(len(text)))
	if len(text)-split <= window {
		return nil, fmt.Errorf("the text has %d characters; it needs at least %d", len(text), int(float64(window+1)/heldOut)+1)
	}
	c := &Characters{Len: len(text), prompt: text[split:][:window], seed: seed}
	if c.Alphabet, err = onehot.VocabularyOf(text); err != nil {
		return nil, err
	}
	windows := func(part []rune, options ...data.Option) (*data.Loader, error) {
		encoded, err := c.Alphabet.Encode(part)
		if err != nil {
			return nil, err
		}
		samples, err := data.Windows(encoded, window, window, layout)
		if err != nil {
			return nil, err
		}
		return data.FromDataset(samples, append(options, data.BatchSize(batch))...)
	}
	if c.Training, err = windows(text[:split], data.Shuffle(seed)); err != nil {
		return nil, err
	}
	c.Validation, err = windows(text[split:])
	return c, err
}

// Sample has a model continue the first window of the validation text. The options say how it takes its input.
func (c *Characters) Sample(ctx context.Context, model *nn.Model, options ...generate.Option) (string, error) {
	const length = 400
	labels, text, prompt := c.Alphabet.Labels(), slices.Clone(c.prompt), make([]int, len(c.prompt))
	for i, character := range c.prompt {
		prompt[i] = slices.Index(labels, character)
	}
	options = append(options, generate.Temperature(0.7), generate.TopP(0.95), generate.Seed(c.seed))
	written, err := generate.Tokens(ctx, model.NewStream(), [][]int{prompt}, length-len(prompt), options...)
	for _, class := range slices.Concat(written...) {
		text = append(text, labels[class])
	}
	return strings.Map(printable, string(text)), err
}

// printable keeps a text's control characters from acting on the terminal.
func printable(c rune) rune {
	if unicode.IsControl(c) && c != '\n' && c != '\t' {
		return unicode.ReplacementChar
	}
	return c
}
