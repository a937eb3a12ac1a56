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

// shapeAndAxis returns a copy of the shape of x, and the axis counted from 0.
func shapeAndAxis(x *Node, axis int) ([]int, int) {
	shape := graph.SpecOf(x).Shape
	return shape, fail.Must(array.Axis(axis, shape))
}

// withLength returns shape with another length for one axis.
func withLength(shape []int, axis, length int) []int {
	shape = slices.Clone(shape)
	shape[axis] = length
	return shape
}

// permuted is Permute, but adds nothing if no axis moves.
func permuted(x *Node, axes []int) *Node {
	if slices.IsSorted(axes) {
		return x
	}
	return Permute(x, axes...)
}

// Squeeze drops those of the given axes, or of all, that have length 1.
func Squeeze(x *Node, axes []int) *Node {
	shape := graph.SpecOf(x).Shape
	chosen := chosenAxes(shape, axes)
	for axis, length := range shape {
		chosen[axis] = chosen[axis] && length == 1
	}
	return Reshape(x, without(shape, chosen)...)
}

// Unsqueeze inserts an axis of length 1.
func Unsqueeze(x *Node, axis int) *Node {
	shape := graph.SpecOf(x).Shape
	if axis < -len(shape)-1 || axis > len(shape) {
		fail.Shape.With("axis %d is out of range for shape %v, want from %d to %d", axis, shape, -len(shape)-1, len(shape))
	}
	return Reshape(x, slices.Insert(shape, (axis+len(shape)+1)%(len(shape)+1), 1)...)
}

// Transpose swaps two axes.
func Transpose(x *Node, a, b int) *Node {
	_, a = shapeAndAxis(x, a)
	_, b = shapeAndAxis(x, b)
	order := make([]int, x.Dims())
	for axis := range order {
		order[axis] = axis
	}
	order[a], order[b] = b, a
	return permuted(x, order)
}

// Expand broadcasts x to a shape in which -1 keeps a length.
func Expand(x *Node, shape []int) *Node {
	from, to := graph.SpecOf(x).Shape, slices.Clone(shape)
	added := len(to) - len(from)
	if added < 0 {
		fail.Shape.With("shape %v has fewer axes than x, which has shape %v", shape, from)
	}
	for axis, length := range from {
		switch want := to[added+axis]; {
		case want == -1:
			to[added+axis] = length
		case want != length && length != 1:
			fail.Shape.With("shape %v does not expand to %v: axis %d has length %d, not 1", from, shape, axis, length)
		}
	}
	fail.Check(array.CheckShape(to))
	return BroadcastTo(x, to)
}

// Repeat tiles x. If there are more counts than axes, x gains leading ones.
func Repeat(x *Node, times []int) *Node {
	shape := graph.SpecOf(x).Shape
	if len(times) < len(shape) {
		fail.Shape.With("%d counts %v for shape %v, want at least %d", len(times), times, shape, len(shape))
	}
	x = Reshape(x, append(slices.Repeat([]int{1}, len(times)-len(shape)), shape...)...)
	for axis, count := range slices.Backward(times) {
		x = repeatRuns(x, axis, axis, count)
	}
	return x
}

// RepeatInterleave repeats each position of an axis.
func RepeatInterleave(x *Node, axis, times int) *Node {
	_, axis = shapeAndAxis(x, axis)
	return repeatRuns(x, axis, axis+1, times)
}

// repeatRuns lengthens an axis by repeating each run of elements that the axes from first on span.
func repeatRuns(x *Node, axis, first, times int) *Node {
	shape := graph.SpecOf(x).Shape
	if times < 0 || int64(times) > array.MaxLen/int64(max(shape[axis], 1)) {
		fail.Shape.With("axis %d of shape %v cannot repeat %d times", axis, shape, times)
	}
	if times == 1 {
		return x
	}
	outer, run := array.Product(shape[:first]), array.Product(shape[first:])
	result := withLength(shape, axis, shape[axis]*times)
	fail.Check(array.CheckShape(result))
	return graph.Reshape(BroadcastTo(graph.Reshape(x, []int{outer, 1, run}), []int{outer, times, run}), result)
}

// Flip reverses the given axes, or all if there are none.
func Flip(x *Node, axes []int) *Node {
	spec := graph.SpecOf(x)
	for axis, chosen := range chosenAxes(spec.Shape, axes) {
		if chosen && spec.Shape[axis] > 1 && !spec.IsEmpty() {
			x = flipAxis(x, axis)
		}
	}
	return x
}

func flipAxis(x *Node, axis int) *Node {
	s := newSlicing(graph.SpecOf(x), axis)
	if s.width == 1 && dtype.IsPlain(x.Dtype()) {
		return graph.Apply(FlipOp{Axis: axis, length: s.rows}, x)
	}
	return IndexSelect(x, axis, tabulated(x.Graph(), func(i int) int64 { return int64(s.rows - 1 - i) }, s.rows))
}

// FlipOp reverses Axis, after which all axes have length 1.
type FlipOp struct {
	graph.LikeFirst
	Axis   int
	length int
}

func (FlipOp) Name() string                     { return "flip" }
func (op FlipOp) Grad(b graph.Backward) []*Node { return graph.ApplyAll(op, b.Grad[0]) }

func (op FlipOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Flip{Dst: out[0], Src: in[0], Len: op.length})
}

// Roll moves each position of an axis on by shift, around the end.
func Roll(x *Node, axis, shift int) *Node {
	shape, axis := shapeAndAxis(x, axis)
	n := shape[axis]
	if n == 0 || shift%n == 0 {
		return x
	}
	return shifted(x, kernel.Circular, shape, withLength(make([]int, len(shape)), axis, (shift%n+n)%n))
}

// Band zeroes the elements of each matrix whose column less their row is below low or above high.
func Band(x *Node, low, high int) *Node {
	spec := graph.SpecOf(x)
	if spec.Rank() < 2 {
		fail.Shape.With("x has shape %v, want [..., rows, columns]", spec.Shape)
	}
	if !dtype.IsPlain(spec.Dtype) {
		fail.Type.With("x is %v, want bools or Go's own numbers", spec)
	}
	rows, columns := spec.Shape[spec.Rank()-2], spec.Shape[spec.Rank()-1]
	near := func(diagonal int) int { return min(max(diagonal, -rows), columns) }
	return graph.Apply(BandOp{rows: rows, columns: columns, low: near(low), high: near(high)}, x)
}

// BandOp is kernel.Band.
type BandOp struct {
	graph.LikeFirst
	rows, columns, low, high int
}

func (BandOp) Name() string                     { return "triangle" }
func (op BandOp) Grad(b graph.Backward) []*Node { return graph.ApplyAll(op, b.Grad[0]) }

func (op BandOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Band{Dst: out[0], Src: in[0], Rows: op.rows, Columns: op.columns, Low: op.low, High: op.high})
}

// images returns the axes of x [..., channels, height, width], whose pixels move in squares of side factor.
func images(x *Node, factor int) (lead []int, channels, height, width int) {
	shape := graph.SpecOf(x).Shape
	n := len(shape) - 3
	if n < 0 {
		fail.Shape.With("x has shape %v, want [..., channels, height, width]", shape)
	}
	if factor < 1 || factor > math.MaxInt16 {
		fail.Shape.With("the factor is %d, want from 1 to %d", factor, math.MaxInt16)
	}
	return shape[:n], shape[n], shape[n+1], shape[n+2]
}

// PixelShuffle maps [..., c·r², h, w] to [..., c, h·r, w·r].
func PixelShuffle(x *Node, r int) *Node {
	lead, c, h, w := images(x, r)
	if c%(r*r) != 0 {
		fail.Shape.With("x has shape %v, so %d channels, want a multiple of %d²", []int(x.Shape()), c, r)
	}
	c /= r * r
	x = Permute(Reshape(x, array.Product(lead)*c, r, r, h, w), 0, 3, 1, 4, 2)
	return Reshape(x, array.Append(lead, c, h*r, w*r)...)
}

// PixelUnshuffle undoes PixelShuffle.
func PixelUnshuffle(x *Node, r int) *Node {
	lead, c, h, w := images(x, r)
	if h%r != 0 || w%r != 0 {
		fail.Shape.With("x has shape %v, want a height and width that are multiples of %d", []int(x.Shape()), r)
	}
	x = Permute(Reshape(x, array.Product(lead)*c, h/r, r, w/r, r), 0, 2, 4, 1, 3)
	return Reshape(x, array.Append(lead, c*r*r, h/r, w/r)...)
}
