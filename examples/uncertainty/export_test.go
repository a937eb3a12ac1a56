package main

import (
	"io"
	"math/rand/v2"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportUncertainty(t *testing.T) {
	model := optest.Must(trained(io.Discard, settings{epochs: 1, seed: 1}, rand.New(rand.NewPCG(1, 1))))
	exporttest.Check(t, model, func(batch, _ int) []nn.Value { return []nn.Value{optest.Random32(1, batch, 1, side, side)} })
}
