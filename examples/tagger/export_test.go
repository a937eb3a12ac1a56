package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportTagger(t *testing.T) {
	model := optest.Must(nn.NewNetworkModel(newTagger(11, 6), nn.Seed(1)))
	exporttest.Check(t, model, func(batch, steps int) []nn.Value {
		return []nn.Value{optest.RandomOneHot(1, 11, steps, batch), exporttest.Lengths(batch, 1, steps)}
	})
}
