// Vae trains a variational autoencoder on drawn digits, with no download, and saves samples from its prior.
//
//	go run ./examples/vae -out samples.png
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/examples/internal/devices"
	"github.com/nn/nn/examples/notebooks/digits"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/plot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const pixels, hidden, latent = digits.Side * digits.Side, 256, 12

// vae maps images to the logits of their reconstruction, and the divergence of their codes from the prior.
type vae struct{ Encoder, Mean, LogVariance, Decoder nn.Layer }

func newVAE() *vae {
	return &vae{
		Encoder: nn.Chain(layers.Flatten(), layers.NewDense(pixels, hidden), layers.ReLU()),
		Mean:    layers.NewDense(hidden, latent), LogVariance: layers.NewDense(hidden, latent),
		Decoder: nn.Chain(layers.NewDense(latent, hidden), layers.ReLU(), layers.NewDense(hidden, pixels), layers.Reshape(1, digits.Side, digits.Side)),
	}
}

func (v *vae) Params() []nn.NamedParam { return nn.ParamsOf(v) }

func (v *vae) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	h := nn.Must(s.Apply("encoder", v.Encoder, in[0]))
	mean, logVariance := op.From(s.Apply("mean", v.Mean, h)), op.From(s.Apply("log_variance", v.LogVariance, h))
	code := mean.RandnLike(s.Key()).Mul(logVariance.Div(2).Exp()).Add(mean)
	kl := mean.Square().Add(logVariance.Exp()).Sub(logVariance).Sub(1).Sum(1).Div(2)
	return []*nn.Node{nn.Must(s.Apply("decoder", v.Decoder, nn.Must(code.Node()))), nn.Must(kl.Node())}, nil
}

// negativeELBO is in nats for each image.
func negativeELBO(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
	out, err := s.Forward(batch[0])
	if err != nil {
		return train.Observation{}, err
	}
	cost, err := op.From(loss.BCEWithLogits(loss.None)(out[0], batch[0])).Sum(1, 2, 3).Add(out[1]).Mean().Node()
	return train.Observation{Loss: cost}, err
}

// sample decodes 64 codes from the prior.
func (v *vae) sample(s *nn.Scope, _ []*nn.Node) ([]*nn.Node, error) {
	images, err := op.From(s.Apply("decoder", v.Decoder, nn.Must(op.Randn(s.Key(), s.Dtype(), 64, latent)))).Sigmoid().Node()
	return []*nn.Node{images}, err
}

type config struct {
	out, device    string
	images, epochs int
}

func main() {
	var c config
	flag.StringVar(&c.out, "out", "samples.png", "the `file` for the new digits")
	flag.StringVar(&c.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&c.images, "images", 10_000, "digits to train on")
	flag.IntVar(&c.epochs, "epochs", 20, "passes over them")
	flag.Parse()
	if _, err := c.run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "vae:", err)
		os.Exit(1)
	}
}

func (c config) run(ctx context.Context, out io.Writer) (_ train.History, err error) {
	d, err := devices.Open(c.device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	images, labels, err := digits.Draw(c.images, 0, 1)
	if err != nil {
		return nil, err
	}
	loader, err := data.NewLoader(images, labels, data.BatchSize(64), data.Shuffle(1))
	if err != nil {
		return nil, err
	}
	net := newVAE()
	model, err := nn.NewNetworkModel(net, nn.Seed(1), nn.On(d))
	if err != nil {
		return nil, err
	}
	history, err := train.NewCustom(model, negativeELBO, solver.NewAdam(2e-3)).Fit(ctx, loader, train.Epochs(c.epochs), train.Progress(out))
	if err != nil {
		return nil, err
	}
	samples, err := model.Program(nn.Evaluation, net.sample).Run(nil)
	if err != nil {
		return nil, err
	}
	figure, err := plot.Images(samples[0], plot.Columns(8))
	if err != nil {
		return nil, err
	}
	return history, figure.Save(c.out)
}
