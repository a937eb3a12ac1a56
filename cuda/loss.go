//go:build gpu

package cuda

import "github.com/nn/nn/internal/kernel"

func init() {
	implement(floats, (*queue).crossEntropy)
	implement(floats, (*queue).crossEntropyGrad)
	implement(floats, (*queue).copyProbabilities)
}

// classification is Classification in loss.cu.
type classification struct {
	logits                kernel.Buffer
	target                indices
	classWeight, saved    kernel.Buffer
	rows, classes, ignore int
	ignores               bool
	reduction             kernel.Reduction
	smoothing             float64
}

func (q *queue) classification(k kernel.Classification) classification {
	return classification{k.Logits, q.indices(k.Target), k.ClassWeight, k.Saved,
		k.Target.Len, k.Classes, k.Ignore, k.Ignores, k.Reduction, k.Smoothing}
}

func (q *queue) crossEntropy(k kernel.CrossEntropy) {
	c, losses := q.classification(k.Classification), k.Loss
	if k.Reduction != kernel.ReduceNone {
		losses = q.scratch(k.Elem(), c.rows)
	}
	q.launch("loss.cross_entropy_rows", k.Elem(), q.rows(c.rows, c.classes), c, losses)
	q.launch("loss.cross_entropy_total", k.Elem(), q.blocks(1), c, losses, k.Loss)
}

func (q *queue) crossEntropyGrad(k kernel.CrossEntropyGrad) {
	c := q.classification(k.Classification)
	q.launch("loss.cross_entropy_grad", k.Elem(), q.rows(c.rows, c.classes), c, k.DLogits, k.DLoss)
}

func (q *queue) copyProbabilities(k kernel.CopyProbabilities) {
	q.launch("loss.copy_probabilities", k.Elem(), q.flat(k.Src.Len), k.Dst, k.Src, k.Src.Len, kernel.ProbabilitySlack, q.reporting())
	if k.Classes > 0 {
		rows := k.Src.Len / k.Classes
		q.launch("loss.check_distributions", k.Elem(), q.rows(rows, k.Classes),
			k.Dst, rows, k.Classes, k.Padded, kernel.DistributionSlack, q.reporting())
	}
}
