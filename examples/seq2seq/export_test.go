package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportSeq2Seq(t *testing.T) {
	model := optest.Must(nn.NewNetworkModel(newTranslator(11), nn.Seed(1)))
	exporttest.Check(t, model, func(batch, steps int) []nn.Value {
		return []nn.Value{optest.RandomOneHot(1, 11, batch, steps+8), exporttest.Lengths(batch, 1, steps+8),
			optest.RandomOneHot(2, 11, batch, steps)}
	})
}
