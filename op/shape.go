package op

import "github.com/nn/nn/internal/ops"

// The ops in this file keep a one-hot operand one-hot while its class axis stays whole and last.

// Reshape returns the elements of x, in order, under a shape in which one axis may be -1.
func Reshape(x *Node, shape ...int) (*Node, error) {
	return build("reshape", func() *Node { return ops.Reshape(x, shape...) }, x)
}

// Permute reorders axes: axis i of the result is axis axes[i] of x.
func Permute(x *Node, axes ...int) (*Node, error) {
	return build("permute", func() *Node { return ops.Permute(x, axes...) }, x)
}

// Transpose swaps two axes.
func Transpose(x *Node, a, b int) (*Node, error) {
	return build("transpose", func() *Node { return ops.Transpose(x, a, b) }, x)
}

// Squeeze drops those of the given axes, or of all if there are none, that have length 1.
func Squeeze(x *Node, axes ...int) (*Node, error) {
	return build("squeeze", func() *Node { return ops.Squeeze(x, axes) }, x)
}

// Unsqueeze inserts an axis of length 1, which becomes the given axis of the result.
func Unsqueeze(x *Node, axis int) (*Node, error) {
	return build("unsqueeze", func() *Node { return ops.Unsqueeze(x, axis) }, x)
}

// End stands for the length of the axis in [Slice] and [SliceStep].
const End = ops.End

// Slice keeps positions [from, to) of one axis. A negative bound counts from the end, so Python's
// x[-3:] is from -3 to [End]. A range that is reversed or outside the axis is an error.
func Slice(x *Node, axis, from, to int) (*Node, error) { return SliceStep(x, axis, from, to, 1) }

// SliceStep is [Slice] for every step-th position. step is positive; above 1 it expands a one-hot x.
func SliceStep(x *Node, axis, from, to, step int) (*Node, error) {
	return build("slice", func() *Node { return ops.SliceStep(x, axis, from, to, step) }, x)
}

// Select takes one position of an axis, counted from the end if negative, and drops the axis.
func Select(x *Node, axis, at int) (*Node, error) {
	return build("select", func() *Node { return ops.Select(x, axis, at) }, x)
}

// Split divides an axis into parts of the given lengths, which add up to its own.
func Split(x *Node, axis int, lengths ...int) ([]*Node, error) {
	return build("split", func() []*Node { return ops.Split(x, axis, lengths...) }, x)
}

// Concat joins arrays that differ only in the length of axis.
func Concat(axis int, xs ...*Node) (*Node, error) {
	return build("concat", func() *Node { return ops.Concat(axis, xs...) }, xs...)
}

// Stack joins arrays of one shape along a new axis.
func Stack(axis int, xs ...*Node) (*Node, error) {
	return build("stack", func() *Node { return ops.Stack(axis, xs...) }, xs...)
}

// Unstack undoes [Stack]: it returns each position of an axis, without that axis.
func Unstack(x *Node, axis int) ([]*Node, error) {
	return build("unstack", func() []*Node { return ops.Unstack(x, axis) }, x)
}
