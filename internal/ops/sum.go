package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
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

func (r Reduction) arguments(out, in []kernel.Buffer) kernel.Max {
	return kernel.Max{Dst: out[0], X: in[0], Outer: r.outer, Len: r.length, Inner: r.inner}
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
	spec := graph.SpecOf(x)
	chosen := chosenAxes(spec.Shape, axes)
	if spec.Rank() == 0 { // it may be a batch of one that was squeezed, so it too gets a pass
		return Sum(graph.Reshape(x, []int{1}), nil, mean)
	}
	switch isBool := dtype.Is(spec.Dtype, dtype.Bool); {
	case isBool && mean:
		fail.Type.With("x is %v, which has no mean; convert it to floats first", spec)
	case isBool:
		x = count(x, chosen)
	case mean && dtype.IsInteger(spec.Dtype):
		x = integerMean(x, chosen)
	default:
		x = sumAlong(x, chosen, mean)
	}
	return graph.Reshape(x, without(spec.Shape, chosen))
}

// count returns how many are true along the chosen axes.
func count(x *Node, chosen []bool) *Node {
	dt, first := dtype.Info(x.Dtype()).Accumulator, true
	return Convert(reduce(x, chosen, func(r Reduction) graph.Op {
		if first {
			first = false
			return CountOp{SumOp{Reduction: r}, dt}
		}
		return SumOp{Reduction: r}
	}), dt)
}

// CountOp is a SumOp from bools to integers.
type CountOp struct {
	SumOp
	To kernel.Dtype
}

func (CountOp) Memory() graph.Memory { return graph.Memory{} }

func (op CountOp) Outputs(in []array.Spec) []array.Spec {
	return ConvertOp{op.To}.Outputs(op.SumOp.Outputs(in))
}

func (op CountOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error { return op.add(b, out, in) }

// integerMean brings the chosen axes together, since a mean of means would truncate twice.
func integerMean(x *Node, chosen []bool) *Node {
	first := max(slices.Index(chosen, true), 0)
	var order, after []int
	for axis, reduced := range chosen {
		if reduced || axis < first {
			order = append(order, axis)
		} else {
			after = append(after, axis)
		}
	}
	together := make([]bool, len(chosen))
	for axis := first; axis < len(order); axis++ {
		together[axis] = true
	}
	return sumAlong(Permute(x, append(order, after...)...), together, true)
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

func (op SumOp) Name() string {
	if op.Mean {
		return "mean"
	}
	return "sum"
}

func (op SumOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.length == 1 {
		return graph.CopyOp{}.Run(b, out, in)
	}
	if op.Mean && dtype.IsInteger(out[0].Dtype) {
		return kernel.Run(b, kernel.Mean(op.arguments(out, in)))
	}
	return op.add(b, out, in)
}

func (op SumOp) RunEmpty(b *kernel.Backend, out, _ []kernel.Buffer) error {
	switch dt := out[0].Dtype; {
	case !op.Mean:
		return kernel.Run(b, kernel.Fill{Dst: out[0]})
	case !dtype.Is(dt, dtype.Float|dtype.Complex):
		return fail.Type.Errorf("the mean of no elements is NaN, which type %v lacks", dt.Type)
	}
	return kernel.Run(b, kernel.Fill{Dst: out[0], Value: math.NaN()})
}

func (op SumOp) add(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Sum{Dst: out[0], X: in[0], Outer: op.outer, Len: op.length, Inner: op.inner, Divisor: op.divisor()})
}

func (op SumOp) divisor() float64 {
	if op.Mean {
		return float64(op.length)
	}
	return 1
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

func (sumSquaresOp) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error {
	err := kernel.Run(b, kernel.Fill{Dst: out[0]})
	for i, x := range in {
		if err == nil && x.Len > 0 {
			err = kernel.Run(b, kernel.SumSquares{Dst: out[0].Slice(i, i+1), X: in[i : i+1]})
		}
	}
	return err
}
