package onehot

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Reshape returns the elements of x, in order, under a shape in which one axis may be -1.
// While the class axis stays last the result is an [*Array] that shares x's indices.
// Any other shape of the right size gives the dense form, in float32.
func (x *Array) Reshape(shape ...int) (_ Value, err error) {
	defer fail.Guard("reshape", &err)
	a := stored(x)
	if op, ok := ops.NewReshapeOp(a.Spec, shape).(graph.ReshapeOp); ok {
		return wrap(view(a, op.Shape)), nil
	}
	shape = fail.Must(array.Resolve(a.FullShape(), shape))
	dense := ops.Expanded(a, tensor.Float32, 1, 0)
	dense.Shape = shape
	return graph.Value(dense), nil
}

// view returns a under other batch axes.
func view(a array.Array, shape []int) array.Array {
	checkBatchShape(shape)
	a.Shape = shape
	return a
}

// At returns what lies at a position on the first batch axes, without those axes:
// At(i) of [n, m, classes] is [m, classes], and At(i, j) is the one-hot vector [classes].
func (x *Array) At(position ...int) (_ *Array, err error) {
	defer fail.Guard("at", &err)
	a := stored(x)
	if len(position) > a.Rank() {
		fail.Shape.With("position %v has %d axes but shape %v has %d batch axes; IsHot reads one element",
			position, len(position), a.FullShape(), a.Rank())
	}
	part := view(a, a.Shape[len(position):])
	from := offset(position, a.Shape) * part.Len()
	part.Buffer = a.Buffer.Slice(from, from+part.Len())
	return wrap(fail.Must(part.CopyTo(a.Backend))), nil
}

// Slice keeps positions [from, to) of a batch axis. Here and in the other methods, axes
// count as in Shape, so -1 is the class axis and -2 the last batch axis.
func (x *Array) Slice(axis, from, to int) (_ *Array, err error) {
	defer fail.Guard("slice", &err)
	a := stored(x)
	return alongBatch(ops.NewSliceOp(a.Spec, axis, from, to), a), nil
}

// Take replaces a batch axis by the positions on it that indices lists, in any of the forms
// that [FromIndices] takes. Indices given as Go slices are uploaded to x's device.
func (x *Array) Take(axis int, indices any) (_ *Array, err error) {
	defer fail.Guard("take", &err)
	a, index := stored(x), indexArray(indices)
	op := ops.NewIndexSelectOp(a.Spec, axis)
	if op != nil {
		ops.CheckIndices(index, a.Shape[fail.Must(array.Axis(axis, a.FullShape()))])
	}
	if _, isArray := indices.(Value); !isArray {
		index = fail.Must(index.On(a.Backend))
	}
	return alongBatch(op, a, index), nil
}

// Permute reorders axes: axis i of the result is axis axes[i] of x. The class axis stays
// last, and may be left out of axes.
func (x *Array) Permute(axes ...int) (_ *Array, err error) {
	defer fail.Guard("permute", &err)
	a := stored(x)
	if len(axes) == a.Rank() && !slices.Contains(axes, -1) && !slices.Contains(axes, a.Rank()) {
		axes = array.Append(axes, a.Rank())
	}
	return alongBatch(ops.NewPermuteOp(a.Spec, axes), a), nil
}

// Concat joins arrays that differ only in the length of one batch axis.
// The result has the widest of their index types.
func Concat(axis int, xs ...*Array) (_ *Array, err error) {
	defer fail.Guard("concat", &err)
	return concat(axis, alike(xs)), nil
}

// Stack joins arrays of one shape along a new batch axis, counted as in the result's shape.
func Stack(axis int, xs ...*Array) (_ *Array, err error) {
	defer fail.Guard("stack", &err)
	parts := alike(xs)
	first := parts[0].Spec
	if axis = fail.Must(array.Axis(axis, array.Append(first.FullShape(), len(xs)))); axis > first.Rank() {
		failOnClassAxis()
	}
	shape := slices.Insert(slices.Clone(first.Shape), axis, 1)
	for i, a := range parts {
		if !a.Equal(first) {
			fail.Shape.With("operand %d has shape %v but operand 0 has shape %v; they must match", i, a.FullShape(), first.FullShape())
		}
		parts[i] = view(a, shape)
	}
	return concat(axis, parts), nil
}

// alike returns the arrays with one index type.
func alike(xs []*Array) []array.Array {
	if len(xs) == 0 {
		fail.With("there are no operands")
	}
	parts, widest := make([]array.Array, len(xs)), tensor.Uint8
	for i, x := range xs {
		if parts[i] = stored(x); parts[i].Dtype.Size() > widest.Size() {
			widest = parts[i].Dtype
		}
	}
	for i, a := range parts {
		if a.Dtype != widest {
			parts[i] = fail.Must(a.Convert(widest))
		}
	}
	return parts
}

func concat(axis int, parts []array.Array) *Array {
	return alongBatch(ops.NewConcatOp(axis, array.SpecsOf(parts)), parts...)
}

// alongBatch runs an op on indices. The op is nil if it would have touched the class axis.
func alongBatch(op graph.Op, in ...array.Array) *Array {
	if op == nil {
		failOnClassAxis()
	}
	checkBatchShape(op.Outputs(array.SpecsOf(in))[0].Shape)
	return wrap(graph.Eval(op, nil, in...))
}

func failOnClassAxis() {
	fail.Shape.With("the result would not be one-hot, as this changes or moves the class axis; use Dense() first")
}
