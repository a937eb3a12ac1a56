package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportGPT(t *testing.T) {
	model := optest.Must(nn.NewModel(gpt(11, size{width: 16, blocks: 2}), nn.Seed(1)))
	exporttest.Check(t, model, func(batch, steps int) []nn.Value {
		if steps == 5 { // the sample fills the window, as a training batch does
			steps = window
		}
		return []nn.Value{optest.RandomOneHot(1, 11, batch, steps)}
	})
}
