package ops

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// IntegerBinaryOp is BinaryOp for a kernel.IntegerOperator. It has no gradient.
type IntegerBinaryOp struct {
	Fn    kernel.IntegerOperator
	Shape []int
	walk  array.Walk
}

// IntegerBinary applies fn to integers, or to bools if it takes them, with broadcasting.
func IntegerBinary(fn kernel.IntegerOperator, x, y *Node) *Node {
	x, y = liftOrdered(x, y)
	kinds, want := dtype.Integer, "integers"
	if fn.TakesBools() {
		kinds, want = dtype.Integer|dtype.Bool, "integers or bools"
	}
	if !dtype.Is(x.Dtype(), kinds) {
		fail.Type.With("the operands are of type %v, want %s", x.Dtype(), want)
	}
	shape, walk := broadcastWalk(graph.SpecOf(x), graph.SpecOf(y))
	return graph.Apply(IntegerBinaryOp{fn, shape, walk}, x, y)
}

func (IntegerBinaryOp) Name() string                            { return "integer arithmetic" }
func (IntegerBinaryOp) Memory() graph.Memory                    { return graph.InPlace(0, 1) }
func (op IntegerBinaryOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.Shape) }

func (op IntegerBinaryOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.IntegerBinary{Fn: op.Fn, Dst: out[0], A: in[0], B: in[1],
		Shape: op.walk.Shape, AStrides: op.walk.A, BStrides: op.walk.B})
}

// liftOrdered converts floats, integers or bools to their common type.
func liftOrdered(x, y *Node) (_, _ *Node) {
	in := inGraph(x, y)
	x, y = withSigns(in[0], in[1])
	Lift(&x, &y)
	orderedSpec(x)
	return x, y
}

// RealBinary applies onFloats or onIntegers, by the common type of the operands.
func RealBinary(onFloats kernel.Operator, onIntegers kernel.IntegerOperator, x, y *Node) *Node {
	x, y = liftOrdered(x, y)
	if dtype.IsFloat(x.Dtype()) {
		return Binary(onFloats, x, y)
	}
	return IntegerBinary(onIntegers, x, y)
}

// Logical is RealBinary for a function of truth values. The result has the operands' common type.
func Logical(onFloats kernel.Operator, onBools kernel.IntegerOperator, x, y *Node) *Node {
	x, y = liftOrdered(x, y)
	if dtype.IsFloat(x.Dtype()) {
		return Binary(onFloats, x, y)
	}
	return Convert(IntegerBinary(onBools, Convert(x, tensor.Bool), Convert(y, tensor.Bool)), x.Dtype())
}

// Step applies fn to floats, and onIntegers to integers and bools.
func Step(fn kernel.Function, x *Node, onIntegers func(*Node) *Node) *Node {
	if dtype.IsFloat(orderedSpec(x).Dtype) {
		return Map(kernel.Formula{Fn: fn}, x)
	}
	return onIntegers(x)
}

// Abs returns |x| for floats, integers and bools.
func Abs(x *Node) *Node {
	return Step(kernel.Abs, x, func(x *Node) *Node {
		if dtype.Is(x.Dtype(), dtype.Signed) {
			return IntegerBinary(kernel.IntMaximum, x, Scale(x, -1))
		}
		return StopGradient(x)
	})
}

// Clamp limits floats or integers to a range.
func Clamp(x *Node, low, high float64) *Node {
	if ordered := low <= high; !ordered {
		fail.With("the range is [%v, %v], want low at most high", low, high)
	}
	if !dtype.IsInteger(graph.SpecOf(x).Dtype) {
		return clamped(x, low, high)
	}
	if !math.IsInf(low, -1) {
		x = IntegerBinary(kernel.IntMaximum, x, graph.Scalar(x, low))
	}
	if !math.IsInf(high, 1) {
		x = IntegerBinary(kernel.IntMinimum, x, graph.Scalar(x, high))
	}
	return x
}
