package main

import (
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/examples/notebooks/digits"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestExportVAE(t *testing.T) {
	net := newVAE()
	model := optest.Must(nn.NewNetworkModel(net, nn.Seed(1)))
	// Another runtime draws other numbers, so the codes get next to no variance.
	optest.NoError(t, net.LogVariance.(*layers.Dense).Bias.Set(optest.Of(slices.Repeat([]float32{-40}, latent), latent)))
	exporttest.Check(t, model, func(batch, _ int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, 1, digits.Side, digits.Side)}
	})
}

func TestExportVAEDecoder(t *testing.T) {
	exporttest.Check(t, optest.Must(nn.NewModel(newVAE().Decoder, nn.Seed(1))), func(batch, _ int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, latent)}
	})
}
