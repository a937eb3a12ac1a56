package loss

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// KL is the Kullback-Leibler divergence Σ target·(log target - output), in nats, a term for each row.
// output is log-probabilities [..., classes], as from op.LogSoftmax, and target is probabilities of
// the same shape. For a matrix, [Mean] is thus PyTorch's "batchmean".
// A row of target must sum to 1, or be all zeros; any other is an error when the graph runs.
func KL(reduction ...Reduction) Loss {
	return define("kl", func(output, target *ops.Node) *ops.Node {
		ops.RequireSameShape(output, target)
		s := ops.ClassSettings{Reduction: kernel.Reduction(chosen(reduction)), Axis: -1}
		return ops.AsClassLoss(s, chosen(reduction).of(divergence(output, target)), nil, output, target)
	})
}

func divergence(output, target *ops.Node) *ops.Node {
	ops.Lift(&output, &target)
	target = ops.Distributions("kl", target, true)
	positive := ops.Compare(kernel.Less, graph.Scalar(target, 0), target) // rounding may leave a zero just below
	logTarget := ops.Map(kernel.Formula{Fn: kernel.Log}, ops.Where(positive, target, graph.Scalar(target, 1)))
	return expectation(target, ops.Binary(kernel.Sub, logTarget, output))
}

// expectation returns Σ p·x along the last axis, in which an infinite x with p = 0 adds nothing.
func expectation(p, x *ops.Node) *ops.Node {
	largest := float64(math.MaxFloat32)
	if x.Dtype() == tensor.Float64 {
		largest = math.MaxFloat64
	}
	finite := ops.Map(kernel.Formula{Fn: kernel.Clamp, P: -largest, Q: largest}, x)
	return ops.Sum(times(p, ops.Where(p, x, finite)), []int{-1}, false)
}

// soft is cross-entropy, or with a gamma the focal loss, for a target of probabilities. weights may be nil.
// The divisor is nil unless a mean has divided by something else than the number of rows.
func soft(k ops.CrossEntropyOp, gamma float64, logits, target, weights *ops.Node) (cost, divisor *ops.Node) {
	ops.Lift(&logits, &target)
	target = withoutIgnored(k, ops.Distributions("cross-entropy", target, true))
	mass := graph.Scalar(target, 1) // of each row, without the ignored class
	if k.Ignores {
		mass = massOf(target)
	}
	if k.Smoothing != 0 {
		target = ops.Binary(kernel.Add, ops.Scale(target, 1-k.Smoothing), ops.Scale(mass, k.Smoothing/float64(k.Classes)))
	}
	if weights != nil {
		target = times(target, weights)
	}
	logP := ops.Softmax(logits, -1, true)
	if gamma != 0 {
		target = times(target, focusOfLog(logP, gamma))
	}
	terms := ops.Scale(expectation(target, logP), -1)
	if !k.Ignores || k.Reduction != kernel.ReduceMean {
		return Reduction(k.Reduction).of(terms), nil
	}
	total := Sum.of(mass)
	return share(Sum.of(terms), total), total
}

// share returns x/total, or x where total is 0.
func share(x, total *ops.Node) *ops.Node {
	return ops.Binary(kernel.Div, x, ops.Where(total, total, graph.Scalar(total, 1)))
}

// withoutIgnored zeroes the probability of the ignored class in a target [..., classes].
func withoutIgnored(k ops.CrossEntropyOp, target *ops.Node) *ops.Node {
	if !k.Ignores || k.Ignore < 0 || k.Ignore >= k.Classes {
		return target
	}
	counted := slices.Repeat([]float64{1}, k.Classes)
	counted[k.Ignore] = 0
	return times(target, perClass(target, counted))
}

// massOf returns the sum of each row, [..., 1].
func massOf(target *ops.Node) *ops.Node {
	return ops.SumTo(target, array.Append(target.Shape()[:target.Dims()-1], 1))
}

// perClass adds a constant vector with the graph and element type of logits.
func perClass(logits *ops.Node, values []float64) *ops.Node {
	return graph.Constant(logits.Graph(), fail.Must(array.FromFloats(graph.SpecOf(logits).WithShape(len(values)), values)))
}
