package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportFashion(t *testing.T) {
	exporttest.Check(t, optest.Must(nn.NewModel(network(), nn.Seed(1))), func(batch, _ int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, 1, 28, 28)}
	})
}
