package attend

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// lowest starts a maximum. It is finite, so that a score of -Inf has weight 0 wherever it comes.
func lowest[T kernel.Float]() T {
	largest := math.MaxFloat64
	if isa.Lanes[T]() == isa.Lanes[float32]() {
		largest = math.MaxFloat32
	}
	return T(-largest)
}

func exp[T kernel.Float](x T) T { return T(math.Exp(float64(x))) }

// visible returns how many keys of the tile its query i sees.
func (t tile) visible(i int) int { return max(0, min(t.keys, i+t.diagonal+1)) }

// weigh is a step of an online softmax. It raises each query's top to its largest score, turns
// the scores into exp(scale·(score - top)), or 0 where hidden, and adds these to total.
// What was summed under the old top, total and the first `earlier` rows of mixed, shrinks to match.
func weigh[T kernel.Float](scores, top, total, mixed []T, earlier int, t tile, scale T) {
	n := t.queries
	if isa.Vector {
		weighVector(scores[:t.keys*n], top[:n], total[:n], mixed[:earlier*n], earlier, t.keys, n, T(t.diagonal), scale)
		return
	}
	for i, old := range top {
		visible := t.visible(i)
		for j := range visible {
			top[i] = max(top[i], scores[j*n+i])
		}
		shrink := exp((old - top[i]) * scale)
		total[i] *= shrink
		for d := range earlier {
			mixed[d*n+i] *= shrink
		}
		for j := range t.keys {
			var weight T
			if j < visible {
				weight = exp((scores[j*n+i] - top[i]) * scale)
			}
			scores[j*n+i] = weight
			total[i] += weight
		}
	}
}

// weighGrad turns scores into their softmax, and the gradients of that into those of the scores.
// An inverse of 0 gives weights of 0, and a weight of 0 a gradient of 0, whatever has overflowed.
func weighGrad[T kernel.Float](scores, grads, top, inverse, mean []T, t tile, scale T) {
	n := t.queries
	if isa.Vector {
		weighGradVector(scores[:t.keys*n], grads[:t.keys*n], top[:n], inverse[:n], mean[:n], t.keys, n, T(t.diagonal), scale)
		return
	}
	for j := range t.keys {
		for i := range n {
			var weight, grad T
			if j < t.visible(i) && inverse[i] != 0 {
				weight = exp((scores[j*n+i]-top[i])*scale) * inverse[i]
			}
			if weight != 0 {
				grad = (grads[j*n+i] - mean[i]) * scale * weight
			}
			scores[j*n+i], grads[j*n+i] = weight, grad
		}
	}
}
