package op

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// LogicalAnd returns 1 where a and b are both true and 0 elsewhere, broadcast as in [Add]. Every number but 0
// is true, even NaN. As [Equal] does, it takes floats, integers or bools, gives their type, and has no gradient.
func LogicalAnd(a, b *Node) (*Node, error) { return logical(kernel.LogicalAnd, kernel.IntAnd, a, b) }

// LogicalOr returns 1 where a or b is true; see [LogicalAnd].
func LogicalOr(a, b *Node) (*Node, error) { return logical(kernel.LogicalOr, kernel.IntOr, a, b) }

// LogicalXor returns 1 where just one of a and b is true; see [LogicalAnd].
func LogicalXor(a, b *Node) (*Node, error) { return logical(kernel.LogicalXor, kernel.IntXor, a, b) }

// LogicalNot returns 1 where x is 0 or false; see [LogicalAnd].
func LogicalNot(x *Node) (*Node, error) {
	return build("logical not", func() *Node {
		return ops.Logical(kernel.LogicalXor, kernel.IntXor, x, graph.Scalar(x, 1))
	}, x)
}

func logical(onFloats kernel.Operator, onBools kernel.IntegerOperator, a, b *Node) (*Node, error) {
	return build(onFloats.String(), func() *Node { return ops.Logical(onFloats, onBools, a, b) }, a, b)
}

// BitwiseAnd returns a & b, of integers or bools, broadcast as in [Add].
func BitwiseAnd(a, b *Node) (*Node, error) { return bitwise("bitwise and", kernel.IntAnd, a, b) }

// BitwiseOr returns a | b; see [BitwiseAnd].
func BitwiseOr(a, b *Node) (*Node, error) { return bitwise("bitwise or", kernel.IntOr, a, b) }

// BitwiseXor returns a ^ b; see [BitwiseAnd].
func BitwiseXor(a, b *Node) (*Node, error) { return bitwise("bitwise xor", kernel.IntXor, a, b) }

// BitwiseNot flips every bit of an integer, and negates a bool.
func BitwiseNot(x *Node) (*Node, error) {
	return build("bitwise not", func() *Node {
		if !dtype.Is(x.Dtype(), dtype.Integer|dtype.Bool) {
			fail.Type.With("the operand is %v, want integers or bools", graph.SpecOf(x))
		}
		ones := fail.Must(array.FromSlice([]int64{-1}).Convert(x.Dtype()))
		return ops.IntegerBinary(kernel.IntXor, x, graph.Constant(x.Graph(), ones))
	}, x)
}

// BitwiseLeftShift returns a << b, of integers, broadcast as in [Add]. A negative b shifts every bit out.
func BitwiseLeftShift(a, b *Node) (*Node, error) {
	return bitwise("bitwise left shift", kernel.IntShiftLeft, a, b)
}

// BitwiseRightShift returns a >> b, which keeps the sign of a; see [BitwiseLeftShift].
func BitwiseRightShift(a, b *Node) (*Node, error) {
	return bitwise("bitwise right shift", kernel.IntShiftRight, a, b)
}

func bitwise(name string, fn kernel.IntegerOperator, a, b *Node) (*Node, error) {
	return build(name, func() *Node { return ops.IntegerBinary(fn, a, b) }, a, b)
}
