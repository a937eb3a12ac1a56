package onehot

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Dense returns x written out, [..., classes], with elements of type dt.
func (x *Array) Dense(dt tensor.Dtype) (_ gorgonia.Value, err error) {
	defer fail.Guard("dense", &err)
	return graph.Value(ops.Expanded(stored(x), dt, 1, 0)), nil
}

// Smooth returns the smoothed labels (1-amount)·x + amount/classes, for an amount in [0, 1]
// and dt float32 or float64. Cross-entropy can smooth its targets itself, without writing them out.
func (x *Array) Smooth(dt tensor.Dtype, amount float64) (_ gorgonia.Value, err error) {
	defer fail.Guard("smooth", &err)
	if inRange := amount >= 0 && amount <= 1; !inRange {
		fail.With("the amount is %v, want 0 to 1", amount)
	}
	if !dtype.IsFloat(dt) {
		fail.Type.With("the element type is %v, want float32 or float64", dt.Type)
	}
	a := stored(x)
	share := amount / float64(a.Classes)
	return graph.Value(ops.Expanded(a, dt, 1-amount+share, share)), nil
}

// MatMul returns x·W, [..., n], for x [..., k] and W [k, n]. For a one-hot x it gathers rows of W.
// It writes into dst, or into a new array if dst is nil.
func MatMul(dst, x, w Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("matmul", &err)
	if hot, ok := x.(*Array); ok && hot != nil && takeRows(dst, array.Held(hot), w) {
		return dst.(gorgonia.Value), nil
	}
	a, b := operands(x, w)
	return graph.EvalValue(ops.NewLinearOp(a.Spec, b.Spec, array.Spec{}), dst, a, b, array.Array{}), nil
}

// takeRows is MatMul for a one-hot x and a destination that fits as it is. It spares small
// products the making of an op, which takes as long as they do. It reports whether it applies.
func takeRows(dst Value, x *array.Array, table Value) bool {
	if array.IsNil(dst) {
		return false
	}
	y, dstErr := array.Destination(dst)
	w, tableErr := array.Of(table)
	rank := len(x.Shape)
	fits := dstErr == nil && tableErr == nil && y.Classes == 0 && w.Classes == 0 && y.Dtype == w.Dtype &&
		len(w.Shape) == 2 && w.Shape[0] == x.Classes &&
		len(y.Shape) == rank+1 && slices.Equal(y.Shape[:rank], x.Shape) && y.Shape[rank] == w.Shape[1] &&
		y.Backend == x.Backend && w.Backend == x.Backend && !y.Buffer.Overlaps(w.Buffer)
	if fits && !y.IsEmpty() {
		fail.Check(kernel.Run(x.Backend, kernel.TakeRows{Dst: y.Buffer, Src: w.Buffer, Index: x.Buffer, Outer: 1, Rows: x.Classes, Width: w.Shape[1]}))
	}
	return fits
}

// MatMulT returns x·Wᵀ, [..., n], for x [..., k] and W [n, k]. For a one-hot x it gathers
// columns of W, which is slower than gathering rows. dst is as in [MatMul].
func MatMulT(dst, x, w Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("matmul", &err)
	a, b := operands(x, w)
	return graph.EvalValue(ops.NewMatMulTOp(a.Spec, b.Spec), dst, a, b), nil
}

// TMatMul returns xᵀ·A, [m, n], for x [..., m] and A [..., n] with the same leading axes, which
// it sums over. For a one-hot x it adds each row of A to the row of its class. dst is as in [MatMul].
func TMatMul(dst, x, a Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("matmul", &err)
	left, right := operands(x, a)
	return graph.EvalValue(ops.NewTMatMulOp(left.Spec, right.Spec), dst, left, right), nil
}

// operands returns the factors of a product with one element type, the second one dense.
func operands(left, right Value) (a, b array.Array) {
	a, b = stored(left), stored(right)
	if b.Classes > 0 {
		b = ops.DenseLike(b, a.Spec)
	}
	if a.Classes == 0 {
		a, b = ops.Lifted(a, b)
	}
	return a, b
}
