package op

import "github.com/nn/nn/internal/ops"

// ArgMax returns, as int64, the position of the largest float, integer or bool along an axis, and drops it.
// Several axes, or all if there are none, count as one in row-major order. The first wins a tie,
// NaN beats every number, and an axis of length 0 is an error.
func ArgMax(x *Node, axes ...int) (*Node, error) { return reduction("argmax", x, axes, ops.ArgMax) }

// ArgMin is [ArgMax] for the smallest. NaN wins here too.
func ArgMin(x *Node, axes ...int) (*Node, error) { return reduction("argmin", x, axes, ops.ArgMin) }

// Sort orders floats, integers or bools along axis, the smallest first, and returns with them the int64
// position that each came from. Equal elements keep their order, and NaN counts as largest.
func Sort(x *Node, axis int) (values, indices *Node, err error) {
	return ordered("sort", x, func() (_, _ *Node) { return ops.Sort(x, axis, false) })
}

// SortDescending is [Sort] with the largest first.
func SortDescending(x *Node, axis int) (values, indices *Node, err error) {
	return ordered("sort", x, func() (_, _ *Node) { return ops.Sort(x, axis, true) })
}

// TopK returns the k largest along axis: the first k results of [SortDescending].
func TopK(x *Node, axis, k int) (values, indices *Node, err error) {
	return ordered("top-k", x, func() (_, _ *Node) { return ops.SortFirst(x, axis, k, true) })
}

// BottomK returns the k smallest along axis: the first k results of [Sort].
func BottomK(x *Node, axis, k int) (values, indices *Node, err error) {
	return ordered("bottom-k", x, func() (_, _ *Node) { return ops.SortFirst(x, axis, k, false) })
}

func ordered(name string, x *Node, f func() (values, indices *Node)) (values, indices *Node, err error) {
	values, err = build(name, func() (sorted *Node) {
		sorted, indices = f()
		return sorted
	}, x)
	return values, indices, err
}
