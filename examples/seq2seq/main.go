// Seq2seq trains an encoder-decoder transformer to rewrite dates, such as "3 march 1987" or
// "mar 3, 1987", as "1987-03-03". It then writes dates that it has never seen, a character at a time.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/data"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const (
	width, heads = 32, 4
	rate         = 1e-2
	trained      = 4000 // dates
	tested       = 200
	shown        = 5
)

// translator maps sources [batch, steps, kinds], their lengths [batch] and the output so far
// [batch, written, kinds] to the scores of each next character, [batch, written, kinds].
type translator struct {
	Source, Written nn.Layer
	Encoder         *attention.Block
	Decoder         *attention.DecoderBlock
	Head            *layers.Dense
}

func newTranslator(kinds int) *translator {
	embedding := func(steps int) nn.Layer {
		return nn.Chain(layers.NewEmbedding(kinds, width), attention.NewPositions(steps, width))
	}
	return &translator{
		Source: embedding(longestSource), Written: embedding(targetLength),
		Encoder: attention.NewBlock(width, heads, 2*width),
		Decoder: attention.NewDecoderBlock(width, heads, 2*width, attention.Causal()),
		Head:    layers.NewDense(width, kinds),
	}
}

func (t *translator) Params() []nn.NamedParam { return nn.ParamsOf(t) }

func (t *translator) ForwardAll(s *nn.Scope, inputs []*nn.Node) ([]*nn.Node, error) {
	source, lengths, written := inputs[0], inputs[1], nn.Must(s.Apply("written", t.Written, inputs[2]))
	memory := nn.Must(s.Once(func() (*nn.Node, error) { // and not for each character that is written
		return t.Encoder.Run(s, nn.Must(s.Apply("source", t.Source, source)), lengths)
	}))
	features := nn.Must(t.Decoder.Run(s, written, memory, lengths, nil))
	return []*nn.Node{nn.Must(s.Apply("head", t.Head, features))}, nil
}

func main() {
	device, epochs := flag.String("device", "cpu", "cpu or cuda"), flag.Int("epochs", 10, "passes over the dates")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *device, *epochs); err != nil {
		log.Fatal("seq2seq: ", err)
	}
}

func run(ctx context.Context, out io.Writer, device string, epochs int) error {
	alphabet, err := onehot.NewRunes(characters)
	if err != nil {
		return err
	}
	all := dates(trained + tested)
	arrays, err := encode(alphabet, all[:trained])
	if err != nil {
		return err
	}
	samples, err := data.Arrays(arrays...)
	if err != nil {
		return err
	}
	loader, err := data.FromDataset(samples, data.Shuffle(1))
	if err != nil {
		return err
	}

	on, err := devices.Open(device)
	if err != nil {
		return err
	}
	defer func() { _ = on.Close() }()
	model, err := nn.NewNetworkModel(newTranslator(alphabet.Len()), nn.Seed(1), nn.On(on))
	if err != nil {
		return err
	}
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(rate), train.Rates(train.Cosine(rate, 0, epochs*loader.Len())))
	if _, err := trainer.Fit(ctx, loader, train.Epochs(epochs), train.Progress(out)); err != nil {
		return err
	}

	unseen, right := all[trained:], 0
	if arrays, err = encode(alphabet, unseen); err != nil {
		return err
	}
	prompts := slices.Repeat([][]int{{strings.Index(characters, start)}}, tested)
	answers, err := generate.Tokens(ctx, model.NewStream(), prompts, targetLength, generate.Given(arrays[:2]...))
	if err != nil {
		return err
	}
	for i, classes := range answers {
		var answer []byte
		for _, class := range classes {
			answer = append(answer, characters[class])
		}
		if string(answer) == unseen[i].target {
			right++
		}
		if i < shown {
			_, _ = fmt.Fprintf(out, "%20s  %s\n", unseen[i].source, answer)
		}
	}
	_, err = fmt.Fprintf(out, "unseen dates right: %d of %d\n", right, tested)
	return err
}
