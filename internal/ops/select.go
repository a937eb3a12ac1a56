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
	return graph.Apply(&graph.Op{Name: "compare", Out: graph.Specs(floatSpec(in[0])), InPlace: []int{0, 1},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Compare{Relation: relation, Dst: out[0], A: in[0], B: in[1]})
		}}, in...)
}

// asMask returns an array of type dt that is 0 where condition is 0 or false.
func asMask(condition *Node, dt kernel.Dtype) *Node {
	switch spec := graph.SpecOf(condition); {
	case spec.Dtype == tensor.Bool:
		return graph.Apply(&graph.Op{Name: "convert", Out: graph.Specs(array.Spec{Dtype: dt, Shape: spec.Shape}),
			Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
				return kernel.Run(b, kernel.Convert{Dst: out[0], Src: in[0].View(0, tensor.Uint8, in[0].Len)})
			}}, condition)
	case !dtype.IsReal(spec.Dtype):
		fail.With("the condition is %v, want bools, integers or floats", spec)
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
	return graph.Apply(&graph.Op{Name: "where", Out: graph.Specs(graph.SpecOf(in[1])), InPlace: []int{1, 2, 0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Where{Dst: out[0], Condition: in[0], Yes: in[1], No: in[2]})
		},
		Grad: func(b graph.Backward) []*Node {
			zero := graph.Scalar(b.Grad[0], 0)
			return []*Node{nil, Where(b.In[0], b.Grad[0], zero), Where(b.In[0], zero, b.Grad[0])}
		}}, asMask(in[0], dt), in[1], in[2])
}

// Max takes the largest along axes, or all if there are none, and drops them. Ties share the gradient.
func Max(x *Node, axes []int) *Node {
	spec := floatSpec(x)
	kept, dropped := Reduced(spec.Shape, axes)
	// The passes have no gradient. This op adds it, so that ties are counted over all axes at once.
	op := graph.ViewOp("max", spec.WithShape(kept...), 0)
	op.Grad = func(b graph.Backward) []*Node {
		winners := Compare(kernel.Equal, b.In[1], b.In[0])
		return []*Node{nil, Binary(kernel.Mul, winners, Binary(kernel.Div, b.Grad[0], SumTo(winners, kept)))}
	}
	return graph.Reshape(graph.Apply(op, reduceTo(x, kept, maxAxes), x), dropped)
}

func maxAxes(x *Node, shape []int, outer, length, inner int) *Node {
	return graph.Apply(&graph.Op{Name: "max", Out: graph.Specs(graph.SpecOf(x).WithShape(shape...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Max{Dst: out[0], X: in[0], Outer: outer, Len: length, Inner: inner})
		}}, x)
}
