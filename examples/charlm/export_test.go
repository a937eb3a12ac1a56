package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/rnn"
)

func TestExportCharLM(t *testing.T) {
	model := optest.Must(nn.NewModel(nn.Chain(rnn.NewLSTM(11, 8), layers.NewDense(8, 11)), nn.Seed(1)))
	exporttest.Check(t, model, func(batch, steps int) []nn.Value {
		return []nn.Value{optest.RandomOneHot(1, 11, steps, batch)}
	})
}
