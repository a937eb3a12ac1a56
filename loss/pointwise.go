package loss

import (
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// MSE is the squared error (output - target)², a term for each element.
func MSE(reduction ...Reduction) Loss {
	return ofError("mse", reduction, func(miss *ops.Node) *ops.Node { return times(miss, miss) })
}

// MAE is the absolute error |output - target|, a term for each element. Its gradient at 0 is 0.
func MAE(reduction ...Reduction) Loss {
	return ofError("mae", reduction, func(miss *ops.Node) *ops.Node { return ops.Map(kernel.Formula{Fn: kernel.Abs}, miss) })
}

// Huber is e²/2 for an error e of at most delta in size, and delta·(|e| - delta/2) beyond, a term for
// each element. PyTorch's default delta is 1.
func Huber(delta float64, reduction ...Reduction) Loss {
	return ofError("huber", reduction, func(miss *ops.Node) *ops.Node {
		if ops.RequireFinite("delta", delta); delta <= 0 {
			fail.With("delta is %v, want more than 0", delta)
		}
		return ops.Map(kernel.Formula{Fn: kernel.Huber, P: delta}, miss)
	})
}

// BCEWithLogits is the binary cross-entropy -target·log p - (1-target)·log(1-p) for p = sigmoid(output),
// in nats, a term for each element. Large logits lose no precision.
// A target outside 0 to 1 is an error when the graph runs.
func BCEWithLogits(reduction ...Reduction) Loss {
	const name = "bce with logits"
	bce := elementWise(reduction, func(output, target *ops.Node) *ops.Node {
		ops.Lift(&output, &target)
		target = ops.Probabilities(name, target)
		softplus := kernel.Formula{Fn: kernel.Softplus, P: math.Inf(1)}
		ifYes, ifNo := ops.Map(softplus, ops.Scale(output, -1)), ops.Map(softplus, output)
		return ops.Binary(kernel.Add, times(target, ifYes), times(ops.Binary(kernel.Sub, graph.Scalar(target, 1), target), ifNo))
	})
	return define(name, func(output, target *ops.Node) *ops.Node {
		s := ops.ClassSettings{Reduction: kernel.Reduction(chosen(reduction)), Axis: -1, Binary: true}
		return ops.AsClassLoss(s, bce(output, target), nil, output, target)
	})
}

func elementWise(reduction []Reduction, term formula) formula {
	return func(output, target *ops.Node) *ops.Node {
		requireSameShape(output, target)
		return chosen(reduction).of(term(output, target))
	}
}

// ofError returns a loss whose terms depend on output - target alone.
func ofError(name string, reduction []Reduction, term func(miss *ops.Node) *ops.Node) Loss {
	return define(name, elementWise(reduction, func(output, target *ops.Node) *ops.Node {
		return term(ops.Binary(kernel.Sub, output, target))
	}))
}

func times(a, b *ops.Node) *ops.Node { return ops.Binary(kernel.Mul, a, b) }
