package ops

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Lift converts the operands of one op to their common element type, by the rule of
// array.Lifts. Every op that combines arrays calls it first, so kernels see one type.
// Absent operands stay nil, and one-hot ones stay one-hot.
func Lift(operands ...**Node) {
	stored, specs := make([]*Node, len(operands)), make([]array.Spec, len(operands))
	for i, n := range operands {
		stored[i], specs[i] = graph.Operand(*n)
	}
	dt := fail.Must(array.CommonDtype(specs...))
	for i, n := range operands {
		switch {
		case *n == nil || dt.Type == nil || (*n).Dtype() == dt:
		case specs[i].Classes > 0:
			*n = graph.OneHot(stored[i], specs[i].Classes, dt)
		case (*n).Graph() == nil: // a stock constant
			*n = Convert(graph.Constant(graphOf(stored), fail.Must(array.Of((*n).Value()))), dt)
		default:
			*n = Convert(*n, dt)
		}
	}
}

func graphOf(nodes []*Node) *gorgonia.ExprGraph {
	for _, n := range nodes {
		if n != nil && n.Graph() != nil {
			return n.Graph()
		}
	}
	return nil
}

// LiftArrays is Lift for a call on values, where float32 also lifts to float64: no model is
// there to be slowed by it.
func LiftArrays(operands ...*array.Array) {
	specs := make([]array.Spec, len(operands))
	double := slices.ContainsFunc(operands, func(a *array.Array) bool { return a.Dtype == tensor.Float64 })
	for i, a := range operands {
		if specs[i] = a.Spec; double && a.Dtype == tensor.Float32 {
			specs[i].Dtype = tensor.Float64
		}
	}
	dt := fail.Must(array.CommonDtype(specs...))
	for _, a := range operands {
		if !a.IsZero() && a.Classes == 0 && a.Dtype != dt {
			*a = fail.Must(a.Convert(dt))
		}
	}
}
