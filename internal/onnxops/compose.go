package onnxops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// These keep the translators short. They add no node that would change nothing, since rewrite rules
// would have to look past it.

func shapeOf(x *node) []int { return graph.SpecOf(x).Shape }
func sizeOf(x *node) int    { return graph.SpecOf(x).Len() }
func isFloat(x *node) bool  { return dtype.IsFloat(x.Dtype()) }

func axisOf(axis int, shape []int) int { return fail.Must(array.Axis(axis, shape)) }

// axesOf counts distinct axes from 0. For nil it returns all.
func axesOf(axes, shape []int) []int {
	if axes == nil {
		return span(0, len(shape))
	}
	resolved := make([]int, 0, len(shape))
	for _, axis := range axes {
		if slices.Contains(resolved, axisOf(axis, shape)) {
			fail.Shape.With("axes %v name axis %d twice", axes, axis)
		}
		resolved = append(resolved, axisOf(axis, shape))
	}
	return resolved
}

// span returns from, from+1, ... short of to.
func span(from, to int) (all []int) {
	for i := from; i < to; i++ {
		all = append(all, i)
	}
	return all
}

func ones(n int) []int { return slices.Repeat([]int{1}, n) }

func add(x, y *node) *node { return ops.Binary(kernel.Add, x, y) }
func sub(x, y *node) *node { return ops.Binary(kernel.Sub, x, y) }
func mul(x, y *node) *node { return ops.Binary(kernel.Mul, x, y) }
func div(x, y *node) *node { return ops.Binary(kernel.Div, x, y) }

func maximum(x, y *node) *node { return ops.RealBinary(kernel.Maximum, kernel.IntMaximum, x, y) }
func minimum(x, y *node) *node { return ops.RealBinary(kernel.Minimum, kernel.IntMinimum, x, y) }
func less(x, y *node) *node    { return ops.Compare(kernel.Less, x, y) }
func equal(x, y *node) *node   { return ops.Compare(kernel.Equal, x, y) }
func truth(x *node) *node      { return ops.Convert(x, tensor.Bool) }

func number(like *node, value float64) *node { return graph.Scalar(like, value) }

func plus(x *node, value float64) *node {
	if value == 0 {
		return x
	}
	return add(x, number(x, value))
}

// plusAny adds y unless that is nil.
func plusAny(x, y *node) *node {
	if y == nil {
		return x
	}
	return add(x, y)
}

func apply(fn kernel.Function, x *node, constants ...float64) *node {
	return ops.Map(kernel.NewFormula(fn, constants...), x)
}

// inFloats applies f to x, by way of float64 if x is not of floats.
func inFloats(x *node, f func(*node) *node) *node {
	if isFloat(x) {
		return f(x)
	}
	return ops.Convert(f(ops.Convert(x, tensor.Float64)), x.Dtype())
}

func reshape(x *node, shape ...int) *node {
	shape = fail.Must(array.Resolve(shapeOf(x), shape))
	if _, earlier := graph.MadeBy[graph.ReshapeOp](x); earlier != nil {
		x = earlier.In[0]
	}
	if slices.Equal(shapeOf(x), shape) {
		return x
	}
	return ops.Reshape(x, shape...)
}

func permute(x *node, axes ...int) *node {
	if slices.Equal(axes, span(0, x.Dims())) {
		return x
	}
	return ops.Permute(x, axes...)
}

func sliced(x *node, axis, from, to int) *node {
	if from == 0 && to == shapeOf(x)[axis] {
		return x
	}
	return ops.Slice(x, axis, from, to)
}

// along lays a vector along one axis of an array of the given rank.
func along(v *node, axis, rank int) *node {
	return reshape(v, slices.Concat([]int{sizeOf(v)}, ones(rank-1-axis))...)
}

// padded puts margins, which crop where they are negative, before and after each axis.
func padded(x *node, value float64, before, after []int) *node {
	return ops.PadConstant(x, value, lastAxisFirst(before, after))
}

func lastAxisFirst(before, after []int) (pads []int) {
	for axis := range slices.Backward(before) {
		pads = append(pads, before[axis], after[axis])
	}
	return pads
}

// maxTableLen bounds the constants that a translator fills in itself.
const maxTableLen = 1 << 24

func checkTable(shape ...int) {
	fail.Check(array.CheckShape(shape))
	if array.Product(shape) > maxTableLen {
		fail.Shape.With("it needs a constant of shape %v; the limit is %d elements", shape, maxTableLen)
	}
}

// tabulate adds the constant of type dt whose i-th element is at(i).
func tabulate[T int | int64 | float64 | bool](c *call, dt tensor.Dtype, at func(i int) T, shape ...int) *node {
	checkTable(shape...)
	c.charge(array.Spec{Dtype: dt, Shape: shape})
	elements := make([]T, array.Product(shape))
	for i := range elements {
		elements[i] = at(i)
	}
	return c.constant(fail.Must(array.FromSlice(elements, shape...).Convert(dt)))
}

// counting adds the int64 vector 0, 1, ... short of n.
func counting(c *call, n int) *node {
	return tabulate(c, tensor.Int64, func(i int) int { return i }, n)
}

// maxUnrolled bounds the steps of all the ops of a graph that are written out one step at a time.
const maxUnrolled = 1 << 15

func (t *tracer) chargeSteps(steps int) {
	if steps < 1 || steps > maxUnrolled-t.unrolled {
		fail.Shape.With("it has %d steps, which are written out one by one, after %d of other nodes; want from 1 to %d in all",
			steps, t.unrolled, maxUnrolled)
	}
	t.unrolled += steps
}

// positionOf returns the index along each axis of element i of an array.
func positionOf(i int, shape []int) []int {
	position := make([]int, len(shape))
	for axis, n := range slices.Backward(shape) {
		position[axis], i = i%n, i/n
	}
	return position
}
