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

// broadcastAll repeats the operands to their common shape.
func broadcastAll(operands ...*Node) []*Node {
	var shape []int
	for _, n := range operands {
		shape = BroadcastShape(shape, n.Shape())
	}
	all := slices.Clone(operands)
	for i, n := range all {
		if n.Graph() == nil { // a stock constant
			n = graph.Constant(graphOf(operands), fail.Must(array.Of(n.Value())))
		}
		all[i] = BroadcastTo(n, shape)
	}
	return all
}

// Compare returns 1 where the relation holds and 0 elsewhere, as a constant of the operands' type.
// Integers are compared as float64.
func Compare(relation kernel.Relation, x, y *Node) *Node {
	Lift(&x, &y)
	dt := fail.Must(array.SameDtype(graph.SpecOf(x), graph.SpecOf(y)))
	in := broadcastAll(x, y)
	if dtype.IsInteger(dt) {
		return Convert(Compare(relation, Convert(in[0], tensor.Float64), Convert(in[1], tensor.Float64)), dt)
	}
	floatSpec(in[0])
	return graph.Apply(CompareOp{Relation: relation}, in...)
}

// CompareOp is 1 where Relation holds between two floats of one spec, and 0 elsewhere.
type CompareOp struct {
	graph.LikeFirst
	Relation kernel.Relation
}

func (CompareOp) Name() string         { return "compare" }
func (CompareOp) Memory() graph.Memory { return graph.InPlace(0, 1) }

func (op CompareOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Compare{Relation: op.Relation, Dst: out[0], A: in[0], B: in[1]})
}

// boolsToOp converts bools to 0 and 1 of another type.
type boolsToOp struct{ to kernel.Dtype }

func (boolsToOp) Name() string                            { return "convert" }
func (op boolsToOp) Outputs(in []array.Spec) []array.Spec { return ConvertOp{op.to}.Outputs(in) }

func (boolsToOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Convert{Dst: out[0], Src: in[0].View(0, tensor.Uint8, in[0].Len)})
}

// asMask returns an array of type dt that is 0 where condition is 0 or false.
func asMask(condition *Node, dt kernel.Dtype) *Node {
	switch spec := graph.SpecOf(condition); {
	case spec.Dtype == tensor.Bool:
		return graph.Apply(boolsToOp{dt}, condition)
	case !dtype.IsReal(spec.Dtype):
		fail.Type.With("the condition is %v, want bools, integers or floats", spec)
	case spec.Dtype == tensor.Float64 && dt != spec.Dtype: // a tiny value would round to 0
		condition = Compare(kernel.NotEqual, condition, graph.Scalar(condition, 0))
	}
	return Convert(condition, dt)
}

// Where takes no where condition is 0 or false, and yes elsewhere, with broadcasting.
func Where(condition, yes, no *Node) *Node {
	Lift(&yes, &no)
	dt := fail.Must(array.SameDtype(floatSpec(yes), floatSpec(no)))
	in := broadcastAll(condition, yes, no)
	return graph.Apply(WhereOp{}, asMask(in[0], dt), in[1], in[2])
}

// WhereOp takes input 2 where input 0 is zero, and input 1 elsewhere. All have one spec.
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
	shape := floatSpec(x).Shape
	chosen := chosenAxes(shape, axes)
	largest := reduce(x, chosen, func(r Reduction) graph.Op { return MaxOp{r} })
	return graph.Reshape(graph.Apply(shareTiesOp{}, largest, x), without(shape, chosen))
}

// MaxOp takes the largest along Axes. It has no gradient; a shareTiesOp follows it.
type MaxOp struct{ Reduction }

func (MaxOp) Name() string { return "max" }

func (op MaxOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Max{Dst: out[0], X: in[0], Outer: op.outer, Len: op.length, Inner: op.inner})
}

// shareTiesOp passes on input 0, the maxima of input 1, and gives input 1 their gradient.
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
