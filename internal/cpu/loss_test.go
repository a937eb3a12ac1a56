package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

func TestCrossEntropy(t *testing.T) {
	forDraws(t, crossEntropyProperty[float32], crossEntropyProperty[float64])
}

// softTargetLoss returns -Σ q·log softmax(x) and its gradient.
func softTargetLoss[T kernel.Float](x []T, q []float64) (loss float64, gradient []float64) {
	peak, total, mass := float64(slices.Max(x)), 0.0, 0.0
	for c, v := range x {
		total, mass = total+math.Exp(float64(v)-peak), mass+q[c]
	}
	for c, v := range x {
		logP := float64(v) - peak - math.Log(total)
		if q[c] != 0 {
			loss -= q[c] * logP
		}
		gradient = append(gradient, mass*math.Exp(logP)-q[c])
	}
	return loss, gradient
}

func crossEntropyProperty[T kernel.Float](s draw) {
	shape, size := s.shape(2)
	rows, classes := shape[0], shape[1]
	target, targets := s.indices(rows, classes)
	logits, weight, upstream := integers[T](s, size, 9), integers[T](s, classes*s.IntN(2), 3), integers[T](s, rows, 3)
	k := kernel.Classification{
		Logits: kernel.HostBuffer(logits), Target: targets, ClassWeight: kernel.HostBuffer(weight), Classes: classes,
		Ignores: s.IntN(2) == 1, Smoothing: 0.25 * float64(s.IntN(2)), Reduction: kernel.Reduction(s.IntN(3)),
		Saved: kernel.HostBuffer(make([]T, 2*rows+1)),
	}
	for i := range logits {
		if logits[i] += 1e4; k.Smoothing == 0 && i%classes != target[i/classes] && s.IntN(9) == 0 {
			logits[i] = T(math.Inf(-1))
		}
	}
	if len(weight) == 0 {
		weight = slices.Repeat([]T{1}, classes)
	}
	var losses, gradients []float64
	total, divisor := 0.0, 0.0
	for r, t := range target {
		q := make([]float64, classes)
		if !k.Ignores || t != k.Ignore {
			for c := range q {
				q[c] = k.Smoothing / float64(classes) * float64(weight[c])
			}
			q[t] += (1 - k.Smoothing) * float64(weight[t])
			divisor += float64(weight[t])
		}
		loss, gradient := softTargetLoss(logits[r*classes:][:classes], q)
		losses, gradients, total = append(losses, loss), append(gradients, gradient...), total+loss
	}
	scale := 1.0
	if k.Reduction == kernel.ReduceMean {
		scale = min(divisor, 1) / max(divisor, 1)
	}
	if k.Reduction != kernel.ReduceNone {
		losses, upstream = []float64{scale * total}, upstream[:1]
	}
	loss := make([]T, len(losses))
	mustRun(s, kernel.CrossEntropy{Classification: k, Loss: kernel.HostBuffer(loss)})
	mustRun(s, kernel.CrossEntropyGrad{Classification: k, DLogits: k.Logits, DLoss: kernel.HostBuffer(upstream)})
	expectEach(s, shape, loss, 10*tolerance[T](), func(i int) float64 { return losses[i] })
	expectEach(s, shape, logits, tolerance[T](), func(i int) float64 {
		return scale * float64(upstream[i/classes%len(upstream)]) * gradients[i]
	})
}
