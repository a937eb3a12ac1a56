package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// GLUOp is [GLU] on floats. It reads both halves where they are.
type GLUOp struct {
	Axis   int
	shape  []int
	walk   array.Walk
	offset int // of the second half
}

// GLU returns a·sigmoid(b), where a and b are the two halves of x along an axis.
func GLU(x *Node, axis int) *Node {
	spec := graph.SpecOf(x)
	if dtype.Is(spec.Dtype, dtype.Integer|dtype.Bool) {
		fail.Type.With("the operand is %v, want float32 or float64", spec)
	}
	at := fail.Must(array.Axis(axis, spec.Shape))
	length := spec.Shape[at]
	if length%2 != 0 {
		fail.Shape.With("axis %d of shape %v has length %d, want an even one", axis, spec.Shape, length)
	}
	run := array.Product(spec.Shape[at:]) / 2
	if run < 2 || !dtype.IsFloat(spec.Dtype) { // kernel.Binary needs neighbouring elements
		halves := Split(x, at, length/2, length/2)
		return Binary(kernel.Mul, halves[0], Activate(kernel.Sigmoid, halves[1]))
	}
	shape, strides := withLength(spec.Shape, at, length/2), array.Strides(spec.Shape)
	return graph.Apply(GLUOp{at, shape, array.NewWalk(shape, strides, strides), run}, x)
}

func (GLUOp) Name() string                            { return "glu" }
func (op GLUOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.shape) }

func (op GLUOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Binary{Fn: kernel.GLU, Dst: out[0], A: in[0], B: in[0].Slice(op.offset, in[0].Len),
		Shape: op.walk.Shape, AStrides: op.walk.A, BStrides: op.walk.B})
}

func (op GLUOp) Grad(b graph.Backward) []*Node {
	half, dy := op.shape[op.Axis], b.Grad[0]
	gate := Activate(kernel.Sigmoid, Slice(b.In[0], op.Axis, half, 2*half))
	closed := Binary(kernel.Sub, graph.Scalar(gate, 1), gate)
	return []*Node{Concat(op.Axis, product(dy, gate), product(product(dy, b.Out[0]), closed))}
}
