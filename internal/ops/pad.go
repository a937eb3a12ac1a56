package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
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
	whole, shifts := slices.Clone(shape), make([]int, len(shape))
	for axis, n := range slices.Backward(shape) {
		a, b := max(before[axis], 0), max(after[axis], 0)
		widest := max(a, b)
		if widest > 0 && (n == 0 || how == kernel.Reflect && widest >= n || how == kernel.Circular && widest > n) {
			fail.Shape.With("axis %d of shape %v is too short to give a margin of %d", axis, shape, widest)
		}
		whole[axis], shifts[axis] = a+n+b, a
	}
	fail.Check(array.CheckShape(whole))
	return shifted(x, how, whole, shifts)
}

// shifted returns the array of a given shape that has x from the shifts on, and around it what how says.
func shifted(x *Node, how kernel.Sampling, shape, shifts []int) *Node {
	for axis := len(shape) - 1; axis >= 0; axis-- {
		from := graph.SpecOf(x).Shape
		if from[axis] == shape[axis] && shifts[axis] == 0 {
			continue
		}
		s, to := newSlicing(graph.SpecOf(x), axis), withLength(from, axis, shape[axis])
		g := kernel.ResampleGeometry{Sampling: how, Planes: s.outer, Shift: kernel.Spatial{0, shifts[axis], 0},
			In: kernel.Spatial{1, s.rows, s.width}, Out: kernel.Spatial{1, shape[axis], s.width}}
		if !dtype.IsFloat(x.Dtype()) || array.Product(shape[max(axis-1, 0):]) > math.MaxInt32 || array.Product(from) == 0 {
			x = IndexSelect(x, axis, tabulated(x.Graph(), func(i int) int64 {
				at, _ := g.Source(1, i)
				return int64(at)
			}, shape[axis]))
			continue
		}
		if axis == len(shape)-1 { // it takes the axis before it along
			g.In, g.Out = kernel.SpatialOf(1, from[max(axis-1, 0):]), kernel.SpatialOf(1, shape[max(axis-1, 0):])
			axis = max(axis-1, 0)
			g.Planes, g.Shift, to[axis] = array.Product(from[:axis]), kernel.SpatialOf(0, shifts[axis:]), shape[axis]
		}
		x = Reshape(graph.Apply(ResampleOp{g}, Reshape(x, g.Planes, 1, g.In[1], g.In[2])), to...)
	}
	return x
}
