package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Expanded writes out a one-hot array with elements of type dt.
func Expanded(x array.Array, dt kernel.Dtype, on, off float64) array.Array {
	if dt.Type == nil {
		fail.Type.With("the element type is missing; use tensor.Float32, say")
	}
	dense := fail.Must(array.New(x.Backend, array.Spec{Dtype: dt, Shape: x.FullShape()}))
	if !x.IsEmpty() {
		fail.Check(kernel.Run(x.Backend, kernel.Expand{Dst: dense.Buffer, Index: x.Buffer, Classes: x.Classes, On: on, Off: off}))
	}
	return dense
}

// DenseLike returns x if it is dense, and otherwise its dense form with the element type
// of like, or float32 if like is absent or one-hot too.
func DenseLike(x array.Array, like array.Spec) array.Array {
	switch {
	case x.Classes == 0:
		return x
	case like.IsZero() || like.Classes > 0:
		return Expanded(x, tensor.Float32, 1, 0)
	}
	return Expanded(x, like.Dtype, 1, 0)
}

// Lifted is LiftArrays for two dense operands.
func Lifted(a, b array.Array) (_, _ array.Array) {
	if a.Dtype == b.Dtype {
		return a, b
	}
	x, y := a, b // only these escape
	LiftArrays(&x, &y)
	return x, y
}

// IndexArray returns an array of any integer type with one that kernels take as indices.
func IndexArray(index array.Array) array.Array {
	checkIntegers(index.Spec)
	if dtype.IsIndex(index.Dtype) {
		return index
	}
	return fail.Must(index.Convert(tensor.Int64))
}

// Indices is IndexArray for a node.
func Indices(index *Node) *Node {
	_, spec := graph.Operand(index)
	checkIntegers(spec)
	if dtype.IsIndex(spec.Dtype) {
		return index
	}
	return Convert(index, tensor.Int64)
}

func checkIntegers(index array.Spec) {
	if index.Classes > 0 || !dtype.IsInteger(index.Dtype) {
		fail.Type.With("the index is %v, want integers", index)
	}
}

// CheckIndices fails unless every index is in [0, limit). It waits for a device's answer.
func CheckIndices(index array.Array, limit int) {
	if index.IsEmpty() {
		return
	}
	fail.Check(kernel.Run(index.Backend, kernel.CheckIndex{Index: index.Buffer, Limit: limit}))
	fail.Check(index.Backend.Sync())
}
