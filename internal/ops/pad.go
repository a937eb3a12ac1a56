package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// margins returns what goes before and after each axis of shape, given pairs from the last axis backwards.
func margins(shape, pads []int) (before, after []int) {
	if len(pads)%2 != 0 || len(pads) > 2*len(shape) {
		fail.Shape.With("%d pads %v for shape %v, want a pair for each of up to %d axes", len(pads), pads, shape, len(shape))
	}
	before, after = make([]int, len(shape)), make([]int, len(shape))
	for i := range len(pads) / 2 {
		axis, a, b := len(shape)-1-i, pads[2*i], pads[2*i+1]
		if int64(max(a, b)) > array.MaxLen {
			fail.Shape.With("pads %v add more than %d elements, which is the limit", pads, array.MaxLen)
		}
		if n := shape[axis]; min(a, b) < -n || min(a, 0)+min(b, 0) < -n {
			fail.Shape.With("pads %v remove more than axis %d of shape %v has", pads, axis, shape)
		}
		before[axis], after[axis] = a, b
	}
	return before, after
}

// crop removes what the negative margins say.
func crop(x *Node, before, after []int) *Node {
	for axis, n := range graph.SpecOf(x).Shape {
		if before[axis] < 0 || after[axis] < 0 {
			x = Slice(x, axis, max(-before[axis], 0), n+min(after[axis], 0))
		}
	}
	return x
}

// PadConstant surrounds x with a value.
func PadConstant(x *Node, value float64, pads []int) *Node {
	before, after := margins(x.Shape(), pads)
	x = crop(x, before, after)
	inner, whole := graph.SpecOf(x).Shape, graph.SpecOf(x).Shape
	for axis := range whole {
		whole[axis] += max(before[axis], 0) + max(after[axis], 0)
	}
	fail.Check(array.CheckShape(whole))
	strides, offset := array.Strides(whole), 0
	for axis, stride := range strides {
		offset += max(before[axis], 0) * stride
	}
	return graph.Apply(EmbedOp{newStridedOp(inner, strides, offset), whole, value}, x)
}

// PadFromEdges surrounds x with its own elements, by kernel.Reflect, Replicate or Circular.
// As in PyTorch, only the last crops before it pads.
func PadFromEdges(x *Node, how kernel.Sampling, pads []int) *Node {
	before, after := margins(x.Shape(), pads)
	if how == kernel.Circular {
		return extend(crop(x, before, after), how, before, after)
	}
	return crop(extend(x, how, before, after), before, after)
}

// extend adds what the positive margins say.
func extend(x *Node, how kernel.Sampling, before, after []int) *Node {
	shape := graph.SpecOf(x).Shape
	for axis, n := range slices.Backward(shape) {
		a, b := max(before[axis], 0), max(after[axis], 0)
		widest := max(a, b)
		if widest == 0 {
			continue
		}
		if n == 0 || how == kernel.Reflect && widest >= n || how == kernel.Circular && widest > n {
			fail.Shape.With("axis %d of shape %v is too short to give a margin of %d", axis, shape, widest)
		}
		var first, last *Node
		switch how {
		case kernel.Reflect:
			first, last = Flip(Slice(x, axis, 1, 1+a), []int{axis}), Flip(Slice(x, axis, n-1-b, n-1), []int{axis})
		case kernel.Circular:
			first, last = Slice(x, axis, n-a, n), Slice(x, axis, 0, b)
		default:
			first, last = RepeatInterleave(Slice(x, axis, 0, 1), axis, a), RepeatInterleave(Slice(x, axis, n-1, n), axis, b)
		}
		x = Concat(axis, first, x, last)
	}
	return x
}
