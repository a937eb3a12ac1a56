// Finetune puts a new head on an imported image classifier, and trains it on a folder with a subfolder for each class.
//
//	go run ./examples/finetune -model resnet18.onnx -data DIR
//	go run ./examples/finetune -model resnet18.onnx -data DIR -cut VALUE -unfreeze -save tuned.safetensors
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
	"github.com/nn/nn/data"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

type config struct {
	model, dir, cut, save, device string
	side, epochs, batch           int
	rate                          float64
	unfreeze                      bool
	seed                          int64
}

func main() {
	var c config
	flag.StringVar(&c.model, "model", "", "the ONNX `file` of a network on images, with a dynamic batch axis")
	flag.StringVar(&c.dir, "data", "", "the `folder` of images")
	flag.StringVar(&c.cut, "cut", "", "the `value` that feeds the new head; by default, the input of the last product")
	flag.StringVar(&c.save, "save", "", "write the weights and the classes to this `file`")
	flag.StringVar(&c.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&c.side, "side", 224, "the height and width of the images, where the model does not fix them")
	flag.IntVar(&c.epochs, "epochs", 5, "passes over the training images")
	flag.IntVar(&c.batch, "batch", 16, "images in a step")
	flag.Float64Var(&c.rate, "rate", 3e-3, "the head's learning rate")
	flag.BoolVar(&c.unfreeze, "unfreeze", false, "train the imported weights too, at a hundredth of that rate")
	flag.Int64Var(&c.seed, "seed", 1, "fixes the head's first weights and the order of the images")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := c.run(ctx, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "finetune:", err)
		os.Exit(1)
	}
}

func (c config) run(ctx context.Context, out io.Writer) (err error) {
	if c.model == "" || c.dir == "" {
		return errors.New("usage: finetune -model FILE -data DIR")
	}
	d, err := devices.Open(c.device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	body, err := loadBody(c.model, c.cut)
	if err != nil {
		return err
	}
	format, err := formatOf(body, c.side)
	if err != nil {
		return err
	}
	images, classes, err := data.ImageFolder(c.dir, format)
	if err != nil {
		return err
	}
	training, heldOut, err := c.loaders(images)
	if err != nil {
		return err
	}
	model, err := withHead(body, format, classes.Len(), nn.Seed(c.seed), nn.On(d))
	if err != nil {
		return err
	}
	body.SetFrozen(!c.unfreeze)
	adam := solver.NewAdam(c.rate)
	if err := adam.AddGroup(body.Params(), solver.RateFactor(0.01)); err != nil {
		return err
	}
	trainer := train.New(model, loss.CrossEntropy(), adam, train.Metrics(train.Accuracy()))
	if _, err := trainer.Fit(ctx, training, train.Epochs(c.epochs), train.Progress(out)); err != nil {
		return err
	}
	scores, err := trainer.Evaluate(ctx, heldOut)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(out, "held-out accuracy: %.4f\n", scores.Metrics["accuracy"]); err != nil || c.save == "" {
		return err
	}
	if err := model.Attach("classes", classes); err != nil {
		return err
	}
	return model.Save(c.save)
}

// loaders holds a fifth of the images out.
func (c config) loaders(images data.Dataset) (training, heldOut *data.Loader, err error) {
	parts, err := data.Split(images, c.seed, 0.8, 0.2)
	if err != nil {
		return nil, nil, err
	}
	if training, err = data.FromDataset(parts[0], data.BatchSize(c.batch), data.Shuffle(c.seed)); err != nil {
		return nil, nil, err
	}
	heldOut, err = data.FromDataset(parts[1], data.BatchSize(c.batch))
	return training, heldOut, err
}
