// Charlm trains a character-level LSTM on a text, prints a sample of what it has learnt,
// and reports its bits per character on the last 5% of the text, which it never trains on.
//
// Built with the tag mpi, it trains on several processes: mpirun -n 2 --bind-to none charlm -mpi
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/dist"
	"github.com/nn/nn/examples/internal/corpus"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const (
	window    = 64
	batchSize = 32
	rate      = 5e-3
)

type settings struct {
	text, device   string
	hidden, epochs int
	seed           int64
	checkpoint     string
	mpi, mixed     bool
}

func main() {
	var s settings
	flag.StringVar(&s.text, "text", "", corpus.Usage)
	flag.StringVar(&s.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&s.hidden, "hidden", 256, "units of the LSTM")
	flag.IntVar(&s.epochs, "epochs", 3, "passes over the text")
	flag.Int64Var(&s.seed, "seed", 1, "fixes the weights, the order of batches and the sample")
	flag.StringVar(&s.checkpoint, "checkpoint", "", "a `file` to save to as it trains, and to resume from")
	flag.BoolVar(&s.mixed, "mixed", false, devices.MixedUsage)
	flag.BoolVar(&s.mpi, "mpi", false, "share each batch among the processes that mpirun has started")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "charlm:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer) (err error) {
	var group *dist.Group
	if s.mpi {
		if group, err = dist.Open(); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, group.Close()) }()
	text, err := corpus.ReadCharacters(ctx, s.text, window, batchSize, data.StepsFirst, s.seed)
	if err != nil {
		return err
	}
	on, err := devices.OpenFor(group, s.device)
	if err != nil {
		return err
	}
	defer func() { _ = on.Close() }()
	kinds := text.Alphabet.Len()
	lstm := rnn.NewLSTM(kinds, s.hidden)
	model, err := nn.NewModel(nn.Chain(lstm, layers.NewDense(s.hidden, kinds)), nn.Seed(s.seed), nn.On(on),
		devices.MixedIf(s.mixed))
	if err != nil {
		return err
	}
	if group.Rank() == 0 {
		_, _ = fmt.Fprintf(out, "%d characters of %d kinds; %v on %v\n", text.Len, kinds, lstm, on)
		if s.mixed {
			_, _ = fmt.Fprintln(out, model.Precision())
		}
	}
	options := []train.FitOption{train.Epochs(s.epochs), train.Validate(text.Validation), train.Progress(out)}
	if s.checkpoint != "" {
		options = append(options, train.Checkpoint(s.checkpoint, 100))
	}
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(rate), dist.Across(group))
	history, err := trainer.Fit(ctx, text.Training, options...)
	if err != nil || group.Rank() > 0 {
		return err
	}

	written, err := text.Sample(ctx, model, generate.OneHot(kinds), generate.StepsFirst())
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s\n\nvalidation bits/char: %.3f\n", written, history[len(history)-1].Validation.Loss/math.Ln2)
	return err
}
