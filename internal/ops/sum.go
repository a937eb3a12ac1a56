package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// chosenAxes marks the given axes of shape, or all if there are none.
func chosenAxes(shape, axes []int) []bool {
	chosen := slices.Repeat([]bool{len(axes) == 0}, len(shape))
	for _, axis := range axes {
		axis = fail.Must(array.Axis(axis, shape))
		if chosen[axis] {
			fail.Shape.With("axes %v name axis %d twice", axes, axis)
		}
		chosen[axis] = true
	}
	return chosen
}

// without returns shape without the chosen axes.
func without(shape []int, chosen []bool) (rest []int) {
	for axis, d := range shape {
		if !chosen[axis] {
			rest = append(rest, d)
		}
	}
	return rest
}

// Reduced returns shape with the given axes, or all if there are none, set to 1,
// and shape without them.
func Reduced(shape, axes []int) (kept, dropped []int) {
	chosen := chosenAxes(shape, axes)
	kept = slices.Clone(shape)
	for axis := range kept {
		if chosen[axis] {
			kept[axis] = 1
		}
	}
	return kept, without(shape, chosen)
}

// Reduction is one pass that leaves Axes with length 1. Only axes of length 1 lie between them,
// so it sees its input as [outer, length, inner].
type Reduction struct {
	Axes                 []int
	outer, length, inner int
}

// Memory makes a pass over one element a view. The graph has it all the same, so that a sum
// can be told from a mean at any batch size.
func (r Reduction) Memory() graph.Memory { return graph.Memory{View: r.length == 1} }

func (r Reduction) Outputs(in []array.Spec) []array.Spec {
	shape := slices.Clone(in[0].Shape)
	for _, axis := range r.Axes {
		shape[axis] = 1
	}
	return shaped(in[0], shape)
}

// reduce applies one pass for each run of neighbouring chosen axes.
func reduce(x *Node, chosen []bool, pass func(Reduction) graph.Op) *Node {
	for from := 0; from < len(chosen); from++ {
		if !chosen[from] {
			continue
		}
		shape, to := x.Shape(), from
		var axes []int
		for ; to < len(shape) && (chosen[to] || shape[to] == 1); to++ {
			if chosen[to] {
				axes = append(axes, to)
			}
		}
		r := Reduction{axes, array.Product(shape[:from]), array.Product(shape[from:to]), array.Product(shape[to:])}
		x, from = graph.Apply(pass(r), x), to
	}
	return x
}

// SumOp adds along Axes or, with Mean, averages.
type SumOp struct {
	Reduction
	Mean bool
}

// Sum adds along axes, or all if there are none, and drops them. With mean it averages.
func Sum(x *Node, axes []int, mean bool) *Node {
	chosen := chosenAxes(x.Shape(), axes)
	return graph.Reshape(sumAlong(x, chosen, mean), without(x.Shape(), chosen))
}

// SumTo adds x along the axes that broadcasting an array of the given shape would fill.
func SumTo(x *Node, shape []int) *Node {
	from := []int(x.Shape())
	if slices.Equal(from, shape) {
		return x
	}
	chosen, missing := make([]bool, len(from)), len(from)-len(shape)
	for axis, d := range from {
		chosen[axis] = d != 1 && (axis < missing || shape[axis-missing] == 1)
	}
	return graph.Reshape(sumAlong(x, chosen, false), shape)
}

func sumAlong(x *Node, chosen []bool, mean bool) *Node {
	return reduce(x, chosen, func(r Reduction) graph.Op { return SumOp{r, mean} })
}

func (SumOp) Name() string { return "sum" }

func (op SumOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.length == 1 {
		return graph.CopyOp{}.Run(b, out, in)
	}
	k := kernel.Sum{Dst: out[0], X: in[0], Outer: op.outer, Len: op.length, Inner: op.inner, Scale: 1}
	if op.Mean {
		k.Scale /= float64(op.length)
	}
	return kernel.Run(b, k)
}

func (op SumOp) Grad(b graph.Backward) []*Node {
	grad := b.Grad[0]
	if op.Mean && op.length > 1 { // dividing is exact for fractions, which multiplying by 1/length is not
		grad = Binary(kernel.Div, grad, graph.Scalar(grad, float64(op.length)))
	}
	return []*Node{BroadcastTo(grad, b.In[0].Shape())}
}

// sumSquaresOp maps float inputs to the vector of their sums of squares. It has no gradient.
type sumSquaresOp struct{}

// SumSquares applies a sumSquaresOp.
func SumSquares(xs ...*Node) *Node { return graph.Apply(sumSquaresOp{}, xs...) }

func (sumSquaresOp) Name() string                         { return "sums of squares" }
func (sumSquaresOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], []int{len(in)}) }

func (sumSquaresOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.SumSquares{Dst: out[0], X: in})
}
