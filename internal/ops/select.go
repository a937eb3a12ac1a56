package ops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// inGraph returns the operands with each stock constant added to the graph of the others.
func inGraph(operands ...*Node) []*Node {
	all := slices.Clone(operands)
	for i, n := range all {
		if n.Graph() == nil {
			all[i] = graph.Constant(graphOf(operands), fail.Must(array.Of(n.Value())))
		}
	}
	return all
}

// broadcastAll repeats the operands to their common shape.
func broadcastAll(operands ...*Node) []*Node {
	var shape []int
	for _, n := range operands {
		shape = BroadcastShape(shape, n.Shape())
	}
	all := inGraph(operands...)
	for i, n := range all {
		all[i] = BroadcastTo(n, shape)
	}
	return all
}

// orderedSpec returns the spec of x, whose elements must have an order.
func orderedSpec(x *Node) array.Spec {
	spec := graph.SpecOf(x)
	if !dtype.Is(spec.Dtype, dtype.Ordered) {
		fail.Type.With("x is %v, want floats, integers or bools", spec)
	}
	return spec
}

// withSigns converts two dense arrays of integers, neither of whose types lifts to the other, to
// the narrowest signed type that holds both. It leaves all others alone.
func withSigns(x, y *Node) (_, _ *Node) {
	_, a := graph.Operand(x)
	_, b := graph.Operand(y)
	if _, err := array.CommonDtype(a, b); err == nil || !dtype.IsInteger(a.Dtype) || !dtype.IsInteger(b.Dtype) {
		return x, y
	}
	for _, dt := range dtype.All(dtype.Signed) {
		if dtype.Holds(dt, a.Dtype) && dtype.Holds(dt, b.Dtype) {
			in := inGraph(x, y)
			return Convert(in[0], dt), Convert(in[1], dt)
		}
	}
	return x, y
}

// Compare returns 1 where the relation holds and 0 elsewhere, as a constant of the operands' common
// type, or of int64 for integers that have none. No integer is rounded first.
func Compare(relation kernel.Relation, x, y *Node) *Node {
	x, y = withSigns(x, y)
	_, a := graph.Operand(x)
	_, b := graph.Operand(y)
	dt, err := array.CommonDtype(a, b)
	if err != nil && dtype.IsInteger(a.Dtype) && dtype.IsInteger(b.Dtype) {
		dt = tensor.Int64
	}
	changes := func(s array.Spec) bool {
		return s.Classes == 0 && dtype.IsInteger(s.Dtype) && !dtype.Holds(dt, s.Dtype)
	}
	if !dtype.IsReal(dt) || !changes(a) && !changes(b) {
		Lift(&x, &y)
		orderedSpec(x)
		return graph.Apply(CompareOp{relation}, broadcastAll(x, y)...)
	}
	in := inGraph(x, y)
	return Convert(graph.Apply(CompareOp{relation}, broadcastAll(widened(in[0]), widened(in[1]))...), dt)
}

// widened converts x to the type of 64 bits that holds it: float64 if that does.
func widened(x *Node) *Node {
	if dt := x.Dtype(); dtype.IsInteger(dt) && !dtype.Holds(tensor.Float64, dt) {
		return Convert(x, dtype.Info(dt).Accumulator)
	}
	return Convert(x, tensor.Float64)
}

// CompareOp is 1 where Relation holds between two arrays of one shape, and 0 elsewhere. The result
// has their element type, or is bools if they differ in type, as kernel.CompareTypes allows.
type CompareOp struct{ Relation kernel.Relation }

func (CompareOp) Outputs(in []array.Spec) []array.Spec {
	if in[0].Dtype != in[1].Dtype {
		return ConvertOp{tensor.Bool}.Outputs(in)
	}
	return in[:1]
}

func (CompareOp) Name() string         { return "compare" }
func (CompareOp) Memory() graph.Memory { return graph.InPlace(0, 1) }

func (op CompareOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Compare{Relation: op.Relation, Dst: out[0], A: in[0], B: in[1]})
}

// asMask returns the condition as a Where of elements of type dt takes it: of that type for floats, and otherwise as bools.
func asMask(condition *Node, dt kernel.Dtype) *Node {
	switch spec := graph.SpecOf(condition); {
	case !dtype.Is(spec.Dtype, dtype.Ordered):
		fail.Type.With("the condition is %v, want bools, integers or floats", spec)
	case !dtype.IsFloat(dt):
		return Convert(condition, tensor.Bool)
	case spec.Dtype == tensor.Float64 && dt != spec.Dtype: // a tiny value would round to 0
		condition = Convert(condition, tensor.Bool)
	}
	return Convert(condition, dt)
}

// Where takes no where condition is 0 or false, and yes elsewhere, with broadcasting.
func Where(condition, yes, no *Node) *Node {
	yes, no = withSigns(yes, no)
	Lift(&yes, &no)
	if !dtype.IsPlain(yes.Dtype()) {
		fail.Type.With("the choices are %v, want bools or Go's own numbers", graph.SpecOf(yes))
	}
	in := inGraph(condition, yes, no)
	return graph.Apply(WhereOp{}, broadcastAll(asMask(in[0], yes.Dtype()), in[1], in[2])...)
}

// WhereOp takes input 2 where input 0 is zero, and input 1 elsewhere. All have one shape.
type WhereOp struct{}

func (WhereOp) Name() string                         { return "where" }
func (WhereOp) Memory() graph.Memory                 { return graph.InPlace(1, 2, 0) }
func (WhereOp) Outputs(in []array.Spec) []array.Spec { return in[1:2] }

func (WhereOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Where{Dst: out[0], Condition: in[0], Yes: in[1], No: in[2]})
}

func (WhereOp) Grad(b graph.Backward) []*Node {
	zero := graph.Scalar(b.Grad[0], 0)
	return []*Node{nil, Where(b.In[0], b.Grad[0], zero), Where(b.In[0], zero, b.Grad[0])}
}

// Max takes the largest along axes, or all if there are none, and drops them. Ties share the gradient.
func Max(x *Node, axes []int) *Node {
	return extreme(x, axes, func(r Reduction) graph.Op { return MaxOp{r} })
}

// Min is Max for the smallest.
func Min(x *Node, axes []int) *Node {
	if dtype.IsFloat(x.Dtype()) {
		return Scale(Max(Scale(x, -1), axes), -1)
	}
	return extreme(x, axes, func(r Reduction) graph.Op { return MinOp{r} })
}

func extreme(x *Node, axes []int, pass func(Reduction) graph.Op) *Node {
	shape := orderedSpec(x).Shape
	chosen := chosenAxes(shape, axes)
	for axis, length := range shape {
		if chosen[axis] && length == 0 {
			fail.Shape.With("axis %d of shape %v is empty, so it has no largest or smallest element", axis, shape)
		}
	}
	return graph.Reshape(graph.Apply(shareTiesOp{}, reduce(x, chosen, pass), x), without(shape, chosen))
}

// MaxOp takes the largest along Axes. It has no gradient; a shareTiesOp follows it.
type MaxOp struct{ Reduction }

func (MaxOp) Name() string { return "max" }

func (op MaxOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, op.arguments(out, in))
}

// MinOp is MaxOp for the smallest of bools or integers.
type MinOp struct{ Reduction }

func (MinOp) Name() string { return "min" }

func (op MinOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Min(op.arguments(out, in)))
}

// shareTiesOp passes on input 0, the extremes of input 1, and gives input 1 their gradient.
// It follows all the passes, so that ties are counted over all axes at once.
type shareTiesOp struct {
	graph.LikeFirst
	graph.Alias
}

func (shareTiesOp) Name() string { return "max" }

func (shareTiesOp) Grad(b graph.Backward) []*Node {
	winners := Compare(kernel.Equal, b.In[1], b.In[0])
	share := Binary(kernel.Div, b.Grad[0], SumTo(winners, b.In[0].Shape()))
	return []*Node{nil, Binary(kernel.Mul, winners, share)}
}
