package layers

import (
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// startAtZero clears the first values of a table's padding row, if it has one.
func startAtZero(table *nn.Param, padding *int) {
	if padding == nil || checkPadding(padding, table.Shape()[0]) != nil { // Forward reports it
		return
	}
	init := table.Init
	table.Init = func(values []float64, shape []int, r *rand.Rand) {
		init(values, shape, r)
		clear(values[*padding*shape[1]:][:shape[1]])
	}
}

func checkPadding(padding *int, classes int) error {
	if padding != nil && (*padding < 0 || *padding >= classes) {
		return fail.Index.Errorf("the padding class is %d, want one from 0 to %d", *padding, classes-1)
	}
	return nil
}

// isNot returns 1 where index is not class, and otherwise 0, in type dt.
func isNot(index *nn.Node, class int, dt tensor.Dtype) *nn.Node {
	exact := ops.Convert(index, tensor.Float64)
	return ops.Convert(ops.Compare(kernel.NotEqual, exact, graph.Scalar(exact, float64(class))), dt)
}

// withoutGradient returns rows [..., width], with no gradient for those whose index [...] is class.
func withoutGradient(rows, index *nn.Node, class int) *nn.Node {
	return ops.Where(ops.Unsqueeze(isNot(index, class, rows.Dtype()), -1), rows, ops.StopGradient(rows))
}
