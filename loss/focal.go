package loss

import (
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Focal is [CrossEntropy] with each -log p scaled by (1-p)^gamma, so that rows which are already
// right count for less. A gamma of 2 is usual. It takes every option but [Smoothing].
func Focal(gamma float64, options ...ClassOption) Loss {
	s := classSettingsOf(options)
	s.gamma = gamma
	return define("focal", func(logits, target *ops.Node) *ops.Node {
		s.refuseSmoothing()
		return s.apply(logits, target)
	})
}

func (s *classSettings) refuseSmoothing() {
	if s.smoothing != 0 {
		fail.With("loss.Smoothing is only for loss.CrossEntropy")
	}
}

// focal is the loss for a target of indices. weights may be nil, and the divisor is as that of soft.
func focal(k ops.CrossEntropyOp, gamma float64, rows ops.ClassRows, weights *ops.Node) (cost, divisor *ops.Node) {
	reduction := Reduction(k.Reduction)
	k.Reduction, k.Axis = kernel.ReduceNone, -1
	weighted := graph.Apply(k, rows.Scores, rows.Indices, weights)
	plain := weighted
	if weights != nil {
		plain = graph.Apply(k, rows.Scores, rows.Indices, nil)
	}
	terms := times(weighted, focusOfLog(ops.Scale(plain, -1), gamma))
	described, _ := ops.ClassLossOf(weighted)
	if reduction != Mean || !k.Ignores && weights == nil {
		return reduction.of(terms), nil
	}
	divisor = ops.StopGradient(described.Divisor())
	return share(Sum.of(terms), divisor), divisor
}

// focus returns miss^gamma, with a finite gradient where miss is 0.
func focus(miss *ops.Node, gamma float64) *ops.Node {
	if ops.RequireFinite("gamma", gamma); gamma < 0 {
		fail.With("gamma is %v, want at least 0", gamma)
	}
	if gamma != math.Trunc(gamma) {
		miss = ops.Map(kernel.Formula{Fn: kernel.Clamp, P: 1e-30, Q: math.Inf(1)}, miss)
	}
	return ops.Pow(miss, gamma)
}

// focusOfLog returns (1-p)^gamma.
func focusOfLog(logP *ops.Node, gamma float64) *ops.Node {
	return focus(ops.Scale(ops.Map(kernel.Formula{Fn: kernel.Expm1}, logP), -1), gamma)
}
