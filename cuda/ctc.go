//go:build gpu

package cuda

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).ctc)
	implement(floats, (*queue).ctcGrad)
}

// blankFault is BLANK_FAULT in ctc.cu.
const blankFault = -math.MaxInt64

// ctcAlignment is Alignment in ctc.cu.
type ctcAlignment struct {
	logProbs                              kernel.Buffer
	target, stepCounts, labelCounts       indices
	saved                                 kernel.Buffer
	steps, batch, classes, labels, blank  int
	stepStride, sampleStride, savedStride int
	perLabel, zeroInfinity                bool
}

func (q *queue) alignment(k kernel.Alignment) ctcAlignment {
	stepStride, sampleStride := k.Strides()
	return ctcAlignment{k.LogProbs, q.indices(k.Target), q.indices(k.StepCounts), q.indices(k.LabelCounts), k.Saved,
		k.Steps, k.Batch, k.Classes, k.Labels, k.Blank, stepStride, sampleStride, k.SavedPerSample(),
		k.PerLabel, k.ZeroInfinity}
}

func (q *queue) ctc(k kernel.CTC) {
	q.launch("ctc.ctc_forward", k.Elem(), q.blocks(k.Batch), q.alignment(k.Alignment), k.Loss)
}

func (q *queue) ctcGrad(k kernel.CTCGrad) {
	after := q.scratch(tensor.Float64, k.Saved.Len)
	q.fill(kernel.Fill{Dst: k.DLogProbs})
	q.launch("ctc.ctc_backward", k.Elem(), q.blocks(k.Batch), q.alignment(k.Alignment), after, k.DLogProbs, k.DLoss)
}
