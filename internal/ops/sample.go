package ops

import (
	"cmp"
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

func plus(x *Node, value float64) *Node { return Binary(kernel.Add, x, graph.Scalar(x, value)) }

// product and sum take nil for their identity.
func product(a, b *Node) *Node { return combined(kernel.Mul, a, b) }
func sum(a, b *Node) *Node     { return combined(kernel.Add, a, b) }

func combined(fn kernel.Operator, a, b *Node) *Node {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return Binary(fn, a, b)
}

func clamped(x *Node, low, high float64) *Node {
	return Map(kernel.Formula{Fn: kernel.Clamp, P: low, Q: high}, x)
}

// ResizeBicubic resizes the last two axes of x, one after the other.
func ResizeBicubic(x *Node, height, width int, alignCorners bool) *Node {
	shape := floatSpec(x).Shape
	if len(shape) != 4 || min(shape[2], shape[3], height, width) < 1 {
		fail.Shape.With("cannot resize shape %v to %dx%d; want [batch, channels, height, width] and sides of at least 1",
			shape, height, width)
	}
	fail.Check(array.CheckShape([]int{shape[0], shape[1], height, width}))
	if width > shape[3] { // the last axis is the slow one, so it goes while the array is small
		return resizeAxis(resizeAxis(x, 3, width, alignCorners), 2, height, alignCorners)
	}
	return resizeAxis(resizeAxis(x, 2, height, alignCorners), 3, width, alignCorners)
}

func resizeAxis(x *Node, axis, length int, alignCorners bool) (y *Node) {
	n := x.Shape()[axis]
	if length == n {
		return x
	}
	position := func(i int) float64 {
		if alignCorners {
			return float64(i) * float64(n-1) / float64(max(length-1, 1))
		}
		return (float64(i)+0.5)*float64(n)/float64(length) - 0.5
	}
	for tap, c := range kernel.Cubic {
		at := tabulated(x.Graph(), func(i int) int64 { return int64(min(max(int(math.Floor(position(i)))+tap-1, 0), n-1)) }, length)
		weights := table(func(i int) float64 {
			t := position(i) - math.Floor(position(i))
			return ((c[3]*t+c[2])*t+c[1])*t + c[0]
		}, withLength([]int{1, 1, 1, 1}, axis, length)...)
		y = sum(y, product(IndexSelect(x, axis, at), graph.Constant(x.Graph(), fail.Must(weights.Convert(x.Dtype())))))
	}
	return y
}
