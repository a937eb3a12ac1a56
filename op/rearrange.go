package op

import (
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Expand broadcasts x to a shape, in which -1 keeps the length that x has. Only axes of length 1 grow.
func Expand(x *Node, shape ...int) (*Node, error) {
	return build("expand", func() *Node { return ops.Expand(x, shape) }, x)
}

// Repeat tiles x the given number of times along each axis. Further counts, at the front, add axes.
func Repeat(x *Node, times ...int) (*Node, error) {
	return build("repeat", func() *Node { return ops.Repeat(x, times) }, x)
}

// RepeatInterleave repeats each position of an axis: twice makes [a b] into [a a b b].
func RepeatInterleave(x *Node, axis, times int) (*Node, error) {
	return build("repeat interleave", func() *Node { return ops.RepeatInterleave(x, axis, times) }, x)
}

// Flip reverses the given axes, or all if there are none.
func Flip(x *Node, axes ...int) (*Node, error) {
	return build("flip", func() *Node { return ops.Flip(x, axes) }, x)
}

// Roll moves position i of an axis to i+shift, modulo its length.
func Roll(x *Node, axis, shift int) (*Node, error) {
	return build("roll", func() *Node { return ops.Roll(x, axis, shift) }, x)
}

// Tril zeroes what lies above a diagonal in each matrix of x [..., rows, columns]. Diagonal 0 is the main
// one, and positive ones lie above it.
func Tril(x *Node, diagonal int) (*Node, error) {
	return build("tril", func() *Node { return ops.Band(x, math.MinInt, diagonal) }, x)
}

// Triu is [Tril] for what lies below the diagonal.
func Triu(x *Node, diagonal int) (*Node, error) {
	return build("triu", func() *Node { return ops.Band(x, diagonal, math.MaxInt) }, x)
}

// PixelShuffle maps x [..., c·factor², h, w] to [..., c, h·factor, w·factor]: each run of factor²
// channels fills a square of pixels, row by row.
func PixelShuffle(x *Node, factor int) (*Node, error) {
	return build("pixel shuffle", func() *Node { return ops.PixelShuffle(x, factor) }, x)
}

// PixelUnshuffle undoes [PixelShuffle].
func PixelUnshuffle(x *Node, factor int) (*Node, error) {
	return build("pixel unshuffle", func() *Node { return ops.PixelUnshuffle(x, factor) }, x)
}

// Padding is what lies beyond the edges of an array.
type Padding int

// The kinds of padding, with what each puts on both sides of a b c.
const (
	PadZeros     Padding = iota // 0 0 | a b c | 0 0
	PadReflect                  // c b | a b c | b a; a margin is shorter than its axis
	PadReplicate                // a a | a b c | c c
	PadCircular                 // b c | a b c | a b; a margin is no longer than its axis
)

var paddingSampling = map[Padding]kernel.Sampling{
	PadReflect: kernel.Reflect, PadReplicate: kernel.Replicate, PadCircular: kernel.Circular,
}

// Pad adds margins to x. As in PyTorch, pads has a pair for each axis from the last backwards: left, right,
// top, bottom and so on. A negative margin crops.
func Pad(x *Node, with Padding, pads ...int) (*Node, error) {
	if with == PadZeros {
		return PadConstant(x, 0, pads...)
	}
	return build("pad", func() *Node {
		sampling, known := paddingSampling[with]
		if !known {
			fail.With("padding %d is not PadZeros, PadReflect, PadReplicate or PadCircular", with)
		}
		return ops.PadFromEdges(x, sampling, pads)
	}, x)
}

// PadConstant is [Pad] with margins that hold a value.
func PadConstant(x *Node, value float64, pads ...int) (*Node, error) {
	return build("pad", func() *Node {
		checkFill(value, x.Dtype())
		return ops.PadConstant(x, value, pads)
	}, x)
}

// GatherND returns the slices of x that the tuples in the last axis of index name. For x [a, b, c] and
// index [n, 2], y[i] = x[index[i][0]][index[i][1]] is [n, c]. Each position must lie within its own axis.
func GatherND(x, index *Node) (*Node, error) {
	return build("gather-nd", func() *Node { return ops.GatherND(x, index) }, x, index)
}

// ScatterND returns x with each slice of src merged, as in [Scatter], into the one that a tuple of index
// names. src has the shape that [GatherND] would return, or rank 0.
func ScatterND(x, index, src *Node, reduce Reduction) (*Node, error) {
	return build("scatter-nd", func() *Node { return ops.ScatterND(x, index, src, kernel.Combine(reduce)) }, x, index, src)
}
