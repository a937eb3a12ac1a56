//go:build gpu

package cuda_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func decoder() nn.Layer {
	return nn.Chain(attention.NewBlock(8, 4, 8, attention.Causal(), attention.Groups(2), attention.GELU(),
		attention.Rotate(attention.Rotary{})), layers.NewDense(8, 3))
}

// The cache outgrows its memory several times, and between those the same graph meets every length.
func TestAReplayedStepFollowsItsCache(t *testing.T) {
	const steps = 140
	gpu := open(t)
	here := optest.Must(nn.NewModel(decoder(), nn.Seed(1))).NewStream()
	there := optest.Must(nn.NewModel(decoder(), nn.Seed(1), nn.On(gpu))).NewStream()
	replays := 0
	for step := range uint64(steps) {
		x := optest.Random32(step, 2, 1, 8)
		c := during(gpu, func() {
			optest.Close(t, "a step", optest.Must(there.Predict(x)), optest.Must(here.Predict(x)), 1e-4)
		})
		if c.Launches <= 2 {
			replays++
		}
	}
	if replays < steps*3/4 {
		t.Errorf("only %d of %d steps were replayed", replays, steps)
	}
}
