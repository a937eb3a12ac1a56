//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/kernel"
)

// Each backend has its own layout of Saved, so the GPU runs both passes.
func TestCTC(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for i, s := range [][3]int{{1, 1, 1}, {9, 70, 4}, {12, 3, 0}, {7, 5, 6}, {270, 1, 130}} {
			steps, batch, labels := s[0], s[1], s[2]
			a := kernel.Alignment{Transcription: kernel.Transcription{Steps: steps, Batch: batch, Classes: 5, Labels: labels,
				Blank: 4, BatchFirst: i%2 == 0, PerLabel: i%2 == 1, ZeroInfinity: i < 2}}
			a.LogProbs, a.Saved = random(r, dt, steps*batch*5), blank(tensor.Float64, batch*a.SavedPerSample())
			if labels > 0 {
				a.Target = randomIndices(r, tensor.Int32, batch*labels, 4)
			}
			if i%2 == 1 {
				a.StepCounts = randomIndices(r, tensor.Int, batch, steps+1)
				a.LabelCounts = randomIndices(r, tensor.Uint8, batch, labels+1)
			}
			c, forward := comparison{unspecified: []kernel.Buffer{a.Saved}}, kernel.CTC{Alignment: a, Loss: blank(dt, batch)}
			matchesCPUWith(t, c, forward, nil)
			check(t, kernel.Run(cpu.Backend, forward))
			backward := kernel.CTCGrad{Alignment: a, DLogProbs: blank(dt, a.LogProbs.Len), DLoss: random(r, dt, batch)}
			matchesCPUWith(t, c, backward, func(q *queue, k kernel.CTCGrad) {
				q.ctc(kernel.CTC{Alignment: k.Alignment, Loss: q.scratch(dt, batch)})
				q.ctcGrad(k)
			})
		}
	})
}
