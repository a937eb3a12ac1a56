package main

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportServe(t *testing.T) {
	exporttest.Check(t, optest.Must(trained(t.Context())), func(batch, _ int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, 2)}
	})
}
