package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportCSV(t *testing.T) {
	inputs := func(batch, _ int) []nn.Value {
		return []nn.Value{optest.RandomOneHot(1, 4, batch), optest.RandomOneHot(2, 3, batch), optest.Random32(3, batch, 2)}
	}
	exporttest.Check(t, optest.Must(nn.NewNetworkModel(newClassifier(inputs(1, 1), 3), nn.Seed(1))), inputs)
}
