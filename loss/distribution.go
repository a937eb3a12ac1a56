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
func KL(reduction ...Reduction) Loss {
	return define("kl", func(output, target *ops.Node) *ops.Node {
		requireSameShape(output, target)
		ops.Lift(&output, &target)
		logTarget := ops.Map(kernel.Formula{Fn: kernel.Log}, ops.Where(target, target, graph.Scalar(target, 1)))
		return chosen(reduction).of(expectation(target, ops.Binary(kernel.Sub, logTarget, output)))
	})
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

// soft is cross-entropy for a target of probabilities. weights may be nil.
func soft(k ops.CrossEntropyOp, logits, target, weights *ops.Node) *ops.Node {
	ops.Lift(&logits, &target)
	given := target
	mass := graph.Scalar(target, 1) // of each row, without the ignored class
	if k.Ignore >= 0 {
		counted := slices.Repeat([]float64{1}, k.Classes)
		counted[k.Ignore] = 0
		target = times(target, perClass(logits, counted))
		mass = ops.SumTo(target, array.Append(target.Shape()[:target.Dims()-1], 1))
	}
	if k.Smoothing != 0 {
		target = ops.Binary(kernel.Add, ops.Scale(target, 1-k.Smoothing), ops.Scale(mass, k.Smoothing/float64(k.Classes)))
	}
	if weights != nil {
		target = times(target, weights)
	}
	terms := ops.Scale(expectation(target, ops.Softmax(logits, -1, true)), -1)
	switch {
	case k.Ignore < 0:
		return Reduction(k.Reduction).of(terms)
	case k.Reduction != kernel.ReduceMean:
		return ops.Ignoring(Reduction(k.Reduction).of(terms), nil, logits, given, k.Reduction, k.Ignore)
	}
	total := Sum.of(mass)
	return ops.Ignoring(ops.Binary(kernel.Div, Sum.of(terms), ops.Where(total, total, graph.Scalar(total, 1))), total, logits, given, k.Reduction, k.Ignore)
}

// perClass adds a constant vector with the graph and element type of logits.
func perClass(logits *ops.Node, values []float64) *ops.Node {
	return graph.Constant(logits.Graph(), fail.Must(array.FromFloats(graph.SpecOf(logits).WithShape(len(values)), values)))
}
