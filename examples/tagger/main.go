// Tagger puts the spaces back into text that has lost them. A bidirectional GRU tags each
// letter of a clause as the start of a word or not, and trains on batches of unequal lengths.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/nn/nn"
	"github.com/nn/nn/examples/internal/corpus"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const (
	batchSize = 32
	rate      = 1e-2
	heldOut   = 10 // one part in this many
	shown     = 5
)

// tagger maps letters [steps, batch, kinds] and their lengths [batch] to scores [steps, batch, tags].
type tagger struct {
	GRU  *rnn.Layer
	Head *layers.Dense
}

func newTagger(kinds, hidden int) *tagger {
	return &tagger{rnn.NewGRU(kinds, hidden, rnn.Bidirectional()), layers.NewDense(2*hidden, tagCount)}
}

func (t *tagger) Params() []nn.NamedParam { return nn.ParamsOf(t) }

func (t *tagger) ForwardAll(s *nn.Scope, inputs []*nn.Node) ([]*nn.Node, error) {
	features, _, err := t.GRU.Run(s, inputs[0], nil, inputs[1])
	if err != nil {
		return nil, err
	}
	scores, err := t.Head.Forward(s, features)
	return []*nn.Node{scores}, err
}

func main() {
	text := flag.String("text", "", corpus.Usage)
	device := flag.String("device", "cpu", "cpu or cuda")
	epochs := flag.Int("epochs", 3, "passes over the text")
	hidden := flag.Int("hidden", 64, "units of each direction of the GRU")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *text, *device, *hidden, *epochs)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tagger:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, path, device string, hidden, epochs int) error {
	text, err := corpus.Read(ctx, path)
	if err != nil {
		return err
	}
	clauses, alphabet, err := clausesOf(string(text))
	if err != nil {
		return err
	}
	split := len(clauses) - len(clauses)/heldOut
	training, err := batches(alphabet, clauses[:split])
	if err != nil {
		return err
	}
	validation, err := batches(alphabet, clauses[split:])
	if err != nil {
		return err
	}

	on, err := devices.Open(device)
	if err != nil {
		return err
	}
	defer func() { _ = on.Close() }()
	model, err := nn.NewNetworkModel(newTagger(alphabet.Len(), hidden), nn.Seed(1), nn.On(on))
	if err != nil {
		return err
	}
	trainer := train.New(model, loss.CrossEntropy(loss.Ignore(padding)), solver.NewAdam(rate), train.Metrics(train.Accuracy()))
	history, err := trainer.Fit(ctx, training, train.Epochs(epochs), train.Validate(validation), train.Progress(out))
	if err != nil {
		return err
	}

	for _, c := range clauses[split:][:shown] {
		spaced, err := respace(model, alphabet, c.letters)
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(out, "\n%s\n%s\n", string(c.letters), spaced)
	}
	_, err = fmt.Fprintf(out, "\nvalidation accuracy: %.4f\n", history[len(history)-1].Validation.Metrics["accuracy"])
	return err
}

// respace puts a space before each letter that the model tags as the start of a word.
func respace(model *nn.Model, alphabet *onehot.Runes, letters []rune) (string, error) {
	encoded, err := alphabet.Encode(letters)
	if err != nil {
		return "", err
	}
	batch, err := encoded.Reshape(len(letters), 1, alphabet.Len())
	if err != nil {
		return "", err
	}
	scores, err := model.Run(nil, batch, ints(len(letters)))
	if err != nil {
		return "", err
	}
	tagSet, err := onehot.NewInts([]int{inside, start, padding})
	if err != nil {
		return "", err
	}
	tags, err := tagSet.Decode(scores[0])
	var spaced []rune
	for i, tag := range tags {
		if tag == start && i > 0 {
			spaced = append(spaced, ' ')
		}
		spaced = append(spaced, letters[i])
	}
	return string(spaced), err
}
