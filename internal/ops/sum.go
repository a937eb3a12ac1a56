package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Reduced returns shape with the given axes, or all if there are none, set to 1,
// and shape without them.
func Reduced(shape, axes []int) (kept, dropped []int) {
	chosen := slices.Repeat([]bool{len(axes) == 0}, len(shape))
	for _, axis := range axes {
		if axis = fail.Must(array.Axis(axis, shape)); chosen[axis] {
			fail.With("axes %v name axis %d twice", axes, axis)
		}
		chosen[axis] = true
	}
	kept = slices.Clone(shape)
	for i, d := range shape {
		if chosen[i] {
			kept[i] = 1
		} else {
			dropped = append(dropped, d)
		}
	}
	return kept, dropped
}

// Sum adds along axes, or all if there are none, and drops them. With mean it averages.
func Sum(x *Node, axes []int, mean bool) *Node {
	kept, dropped := Reduced(x.Shape(), axes)
	return graph.Reshape(sumTo(x, kept, mean), dropped)
}

// SumTo adds x along the axes that broadcasting an array of the given shape would fill.
func SumTo(x *Node, shape []int) *Node {
	if slices.Equal([]int(x.Shape()), shape) {
		return x
	}
	kept := slices.Concat(slices.Repeat([]int{1}, x.Dims()-len(shape)), shape)
	return graph.Reshape(sumTo(x, kept, false), shape)
}

func sumTo(x *Node, kept []int, mean bool) *Node {
	return reduceTo(x, kept, func(x *Node, shape []int, outer, length, inner int) *Node {
		return sumAxes(x, shape, kernel.Sum{Outer: outer, Len: length, Inner: inner, Scale: 1}, mean)
	})
}

// reduceTo takes one pass for each run of neighbouring axes that have length 1 in kept.
// A pass sees x as [outer, length, inner], and its result has the given shape.
func reduceTo(x *Node, kept []int, pass func(x *Node, shape []int, outer, length, inner int) *Node) *Node {
	for from := 0; from < len(kept); from++ {
		to := from
		for to < len(kept) && kept[to] == 1 {
			to++
		}
		if was := x.Shape(); array.Product(was[from:to]) > 1 {
			x = pass(x, slices.Concat(kept[:to], was[to:]), array.Product(was[:from]), array.Product(was[from:to]), array.Product(was[to:]))
		}
		from = to
	}
	return x
}

func sumAxes(x *Node, shape []int, k kernel.Sum, mean bool) *Node {
	spec := graph.SpecOf(x)
	if mean {
		k.Scale /= float64(k.Len)
	}
	return graph.Apply(&graph.Op{Name: "sum", Out: graph.Specs(spec.WithShape(shape...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := k
			k.Dst, k.X = out[0], in[0]
			return kernel.Run(b, k)
		},
		Grad: func(b graph.Backward) []*Node {
			grad := b.Grad[0]
			if mean { // dividing is exact for fractions, which multiplying by k.Scale is not
				grad = Binary(kernel.Div, grad, graph.Scalar(grad, float64(k.Len)))
			}
			return []*Node{BroadcastTo(grad, spec.Shape)}
		}}, x)
}

// SumSquares returns the vector of each float operand's sum of squares. It has no gradient.
func SumSquares(xs ...*Node) *Node {
	return graph.Apply(&graph.Op{Name: "sums of squares", Out: graph.Specs(graph.SpecOf(xs[0]).WithShape(len(xs))),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.SumSquares{Dst: out[0], X: in})
		}}, xs...)
}
