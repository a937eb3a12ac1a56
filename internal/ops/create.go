package ops

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// table returns the host array whose i-th element is at(i).
func table[T any](at func(i int) T, shape ...int) array.Array {
	a := fail.Must(array.New(array.Host, array.Spec{Dtype: dtype.Of[T](), Shape: shape}))
	elems := kernel.Elems[T](a.Buffer)
	for i := range elems {
		elems[i] = at(i)
	}
	return a
}

// tabulated adds a table to g as a constant.
func tabulated[T any](g *gorgonia.ExprGraph, at func(i int) T, shape ...int) *Node {
	return graph.ApplyIn(g, graph.ConstantOp{Value: table(at, shape...)})[0]
}

// Full adds an array whose elements all equal value.
func Full(g *gorgonia.ExprGraph, dt kernel.Dtype, value float64, shape []int) *Node {
	fail.Check(array.CheckShape(shape))
	return graph.Full(g, array.Spec{Dtype: dt, Shape: slices.Clone(shape)}, value)
}

// Eye adds a matrix with ones on its diagonal.
func Eye(g *gorgonia.ExprGraph, dt kernel.Dtype, rows, columns int) *Node {
	shape, diagonal := []int{rows, columns}, []int{min(rows, columns)}
	fail.Check(array.CheckShape(shape))
	return graph.Apply(EmbedOp{At: newStridedOp(diagonal, []int{columns + 1}, 0), Shape: shape}, Full(g, dt, 1, diagonal))
}

// Arange adds the vector start, start+step, ... short of end.
func Arange(g *gorgonia.ExprGraph, dt kernel.Dtype, start, end, step float64) *Node {
	RequireFinite("the start", start)
	RequireFinite("the end", end)
	RequireFinite("the step", step)
	if step == 0 {
		fail.With("the step is 0, so it never leads from %v to %v", start, end)
	}
	if (end-start)/step < 0 {
		fail.With("a step of %v does not lead from %v to %v; want one of the other sign", step, start, end)
	}
	count := math.Ceil((end - start) / step)
	if count > float64(min(array.MaxLen, math.MaxInt)) {
		fail.Shape.With("from %v to %v by %v is %v elements; the limit is %d", start, end, step, count, array.MaxLen)
	}
	n, at := int(count), func(i int) float64 { return start + float64(float64(i)*step) } // no fused rounding
	for _, i := range []int{0, min(1, n-1), n - 1} {
		if n > 0 && (dtype.IsInteger(dt) && !dtype.HasInteger(dt, at(i)) || dtype.Overflows(dt, at(i))) {
			fail.Type.With("from %v to %v by %v includes %v, which is not a value of type %v", start, end, step, at(i), dt)
		}
	}
	return graph.ApplyIn(g, graph.ConstantOp{Value: fail.Must(table(at, n).Convert(dt))})[0]
}
