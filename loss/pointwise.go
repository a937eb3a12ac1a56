package loss

import (
	"github.com/nn/nn/internal/fail"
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

// ofError returns a loss whose terms depend on output - target alone.
func ofError(name string, reduction []Reduction, term func(miss *ops.Node) *ops.Node) Loss {
	return define(name, func(output, target *ops.Node) *ops.Node {
		ops.RequireSameShape(output, target)
		return chosen(reduction).of(term(ops.Binary(kernel.Sub, output, target)))
	})
}

func times(a, b *ops.Node) *ops.Node { return ops.Binary(kernel.Mul, a, b) }
