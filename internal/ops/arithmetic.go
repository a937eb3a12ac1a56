package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// BroadcastShape returns the shape of an element-wise result, by NumPy's rule.
func BroadcastShape(a, b []int) []int {
	long, short := a, b
	if len(a) < len(b) {
		long, short = b, a
	}
	shape := slices.Clone(long)
	tail := shape[len(long)-len(short):]
	for i, d := range short {
		if d != tail[i] && d != 1 && tail[i] != 1 {
			fail.Shape.With("shapes %v and %v do not broadcast: an axis has lengths %d and %d", a, b, d, tail[i])
		}
		if d != 1 {
			tail[i] = d
		}
	}
	return shape
}

// BinaryOp applies Fn to two inputs, which it broadcasts to Shape.
type BinaryOp struct {
	Fn    kernel.Operator
	Shape []int
	walk  array.Walk
}

// Binary applies fn element by element, with broadcasting.
func Binary(fn kernel.Operator, x, y *Node) *Node {
	Lift(&x, &y)
	a, b := graph.SpecOf(x), graph.SpecOf(y)
	fail.Must(array.SameDtype(a, b))
	if fn.Row().Extra {
		floatSpec(x)
	}
	shape, walk := broadcastWalk(a, b)
	return graph.Apply(BinaryOp{fn, shape, walk}, x, y)
}

func broadcastWalk(a, b array.Spec) ([]int, array.Walk) {
	shape := BroadcastShape(a.Shape, b.Shape)
	return shape, array.NewWalk(shape, BroadcastStrides(a.Shape, shape), BroadcastStrides(b.Shape, shape))
}

func (op BinaryOp) Name() string                         { return op.Fn.String() }
func (BinaryOp) Memory() graph.Memory                    { return graph.InPlace(0, 1) }
func (op BinaryOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.Shape) }

func (op BinaryOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Binary{Fn: op.Fn, Dst: out[0], A: in[0], B: in[1],
		Shape: op.walk.Shape, AStrides: op.walk.A, BStrides: op.walk.B})
}

func (op BinaryOp) Grad(b graph.Backward) []*Node {
	grads, row := make([]*Node, 2), op.Fn.Row()
	v := variables{formula.DY: b.Grad[0], formula.A: b.In[0], formula.B: b.In[1], formula.Y: b.Out[0]}
	for i, gradient := range []*formula.Expr{row.Gradient, row.GradientB} {
		if b.Need[i] && !gradient.IsZero() {
			grads[i] = SumTo(v.compose(gradient), b.In[i].Shape())
		}
	}
	return grads
}

// Scale multiplies x by a constant.
func Scale(x *Node, factor float64) *Node {
	if factor == 1 {
		return x
	}
	return Binary(kernel.Mul, x, coefficient(x, factor))
}

// coefficient is graph.Scalar for arithmetic, in which -1 wraps in an unsigned type, so that negating does.
func coefficient(like *Node, value float64) *Node {
	if value == -1 && dtype.Is(like.Dtype(), dtype.Unsigned) {
		return Binary(kernel.Sub, graph.Scalar(like, 0), graph.Scalar(like, 1))
	}
	return graph.Scalar(like, value)
}
