// Fashion trains a small convolutional network on Fashion-MNIST, and prints its test accuracy.
//
//	go run ./examples/fashion -data DIR
//	go run -tags gpu ./examples/fashion -data DIR -device cuda
//	go run ./examples/fashion -data DIR -augment -checkpoint run.safetensors
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/data"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const side, classes = 28, 10

func network() nn.Layer {
	return nn.Chain(
		conv.New2D(1, 32, 3, conv.Same()), conv.MaxPool2D(2), layers.ReLU(),
		conv.New2D(32, 64, 3, conv.Same()), conv.MaxPool2D(2), layers.ReLU(),
		layers.Flatten(), layers.NewDense(64*7*7, 128), layers.ReLU(), layers.NewDense(128, classes),
	)
}

type config struct {
	dir, device          string
	checkpoint, save     string
	epochs, batch, every int
	seed                 int64
	augment, mixed, int8 bool
}

func main() {
	var c config
	flag.StringVar(&c.dir, "data", "/usr/share/datasets/fashion-mnist", "the `folder` with the four IDX files, gzipped or not")
	flag.StringVar(&c.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&c.epochs, "epochs", 3, "passes over the training images")
	flag.IntVar(&c.batch, "batch", 64, "images in a step")
	flag.Int64Var(&c.seed, "seed", 1, "fixes the first weights, and the order and changes of the images")
	flag.BoolVar(&c.augment, "augment", false, "shift and mirror the training images at random")
	flag.BoolVar(&c.mixed, "mixed", false, devices.MixedUsage)
	flag.StringVar(&c.checkpoint, "checkpoint", "", "a `file` to save the run to, and to resume it from")
	flag.IntVar(&c.every, "every", 200, "`steps` between checkpoints")
	flag.StringVar(&c.save, "save", "", "a `file` for the trained weights")
	flag.BoolVar(&c.int8, "int8", false, "also test the model in 8 bits")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := c.run(ctx, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "fashion:", err)
		os.Exit(1)
	}
}

func (c config) run(ctx context.Context, out io.Writer) (err error) {
	d, err := devices.Open(c.device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	var changes []data.Transform
	if c.augment {
		changes = []data.Transform{data.RandomCrop(side, side, 2), data.RandomFlip()}
	}
	training, err := load(c.dir, "train", changes, data.BatchSize(c.batch), data.Shuffle(c.seed))
	if err != nil {
		return err
	}
	test, err := load(c.dir, "t10k", nil, data.BatchSize(c.batch))
	if err != nil {
		return err
	}
	model, err := nn.NewModel(network(), nn.Seed(c.seed), nn.On(d), devices.MixedIf(c.mixed))
	if err != nil {
		return err
	}
	if c.mixed {
		_, _ = fmt.Fprintln(out, model.Precision())
	}
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(1e-3), train.Metrics(train.Accuracy()))
	options := []train.FitOption{train.Epochs(c.epochs), train.Progress(out)}
	if c.checkpoint != "" {
		options = append(options, train.Checkpoint(c.checkpoint, c.every))
	}
	if _, err := trainer.Fit(ctx, training, options...); err != nil {
		return err
	}
	if c.save != "" {
		if err := model.Save(c.save); err != nil {
			return err
		}
	}
	scores, err := trainer.Evaluate(ctx, test)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "test accuracy: %.4f\n", scores.Metrics["accuracy"])
	if err != nil || !c.int8 {
		return err
	}
	accuracy, err := accuracyInInt8(model, training, test)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "in 8 bits: %.4f\n", accuracy)
	return err
}
