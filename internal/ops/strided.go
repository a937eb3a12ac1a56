package ops

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// stridedPiece is the elements that the given strides reach from an offset. None is reached twice.
func stridedPiece(shape, strides []int, offset int) piece {
	return piece{shape, offset, array.NewWalk(shape, array.Strides(shape), strides)}
}

// StridedOp reads the element at Offset + i·Strides for each index i of Shape.
type StridedOp struct {
	Shape, Strides []int
	Offset         int
	piece          piece
}

func newStridedOp(shape, strides []int, offset int) StridedOp {
	return StridedOp{shape, strides, offset, stridedPiece(shape, strides, offset)}
}

func (StridedOp) Name() string                            { return "strided slice" }
func (op StridedOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.Shape) }

func (op StridedOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return op.piece.read(b, out[0], in[0])
}

func (op StridedOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(EmbedOp{At: op, Shape: b.In[0].Shape()}, b.Grad[0])
}

// EmbedOp puts its input where At reads, in an array whose other elements equal Value.
type EmbedOp struct {
	At    StridedOp
	Shape []int
	Value float64
}

func (EmbedOp) Name() string                            { return "pad" }
func (EmbedOp) TakesEmpty()                             {}
func (op EmbedOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.Shape) }
func (op EmbedOp) Grad(b graph.Backward) []*Node        { return graph.ApplyAll(op.At, b.Grad[0]) }

func (op EmbedOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	err := kernel.Run(b, kernel.Fill{Dst: out[0], Value: op.Value})
	if err != nil || in[0].Len == 0 {
		return err
	}
	return op.At.piece.write(b, out[0], in[0])
}

// End stands for the length of an axis in SliceStep.
const End = math.MaxInt

// resolveRange returns bounds counted from the start of the axis. Its errors show them as they were given.
func resolveRange(shape []int, axis, from, to int) (first, end int) {
	n := shape[axis]
	given := func() string {
		return strings.ReplaceAll(fmt.Sprintf("[%d, %d)", from, to), strconv.Itoa(End), "op.End")
	}
	resolve := func(at int) int {
		switch {
		case at == End:
			return n
		case at < -n || at > n:
			fail.Index.With("range %s is outside axis %d of shape %v; want bounds from %d to %d, or op.End", given(), axis, shape, -n, n)
		case at < 0:
			return at + n
		}
		return at
	}
	first, end = resolve(from), resolve(to)
	if first > end {
		fail.Index.With("range %s is reversed: on axis %d of shape %v it starts at %d and ends at %d", given(), axis, shape, first, end)
	}
	return first, end
}

// SliceStep keeps every step-th position of [from, to). A negative bound counts from the end.
func SliceStep(x *Node, axis, from, to, step int) *Node {
	shape, axis := shapeAndAxis(x, axis)
	from, to = resolveRange(shape, axis, from, to)
	if step < 1 {
		fail.Index.With("the step is %d, want at least 1; Flip reverses an axis", step)
	}
	if step == 1 {
		return Slice(x, axis, from, to)
	}
	strides := array.Strides(shape)
	offset := from * strides[axis]
	step = min(step, max(to-from, 1))
	shape[axis] = ints.CeilDiv(to-from, step)
	strides[axis] *= step
	return graph.Apply(newStridedOp(shape, strides, offset), x)
}
