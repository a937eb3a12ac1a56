package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The second derivatives of norms. The saved moments have no gradient, so they are taken from x again.

// standardised returns x with mean 0, if centred, and variance 1 in each of the sets, a shape that broadcasts to
// that of x. It also returns the function from the gradient of that result to the gradient of x.
func standardised(x *Node, sets []int, epsilon float64, centred bool) (unit *Node, back func(*Node) *Node) {
	mean := func(v *Node) *Node {
		sums := SumTo(v, sets)
		return Scale(sums, float64(graph.SpecOf(sums).Len())/float64(graph.SpecOf(v).Len()))
	}
	centre := func(v *Node) *Node {
		if !centred {
			return v
		}
		return Binary(kernel.Sub, v, mean(v))
	}
	x = centre(x)
	scale := Pow(plus(mean(product(x, x)), epsilon), -0.5)
	unit = product(x, scale)
	return unit, func(d *Node) *Node {
		return product(scale, Binary(kernel.Sub, centre(d), product(unit, mean(product(d, unit)))))
	}
}

// affineGrads returns the gradients of x, the weight and the bias in y = unit·weight + bias.
func affineGrads(unit, weight, dy *Node, back func(*Node) *Node) []*Node {
	return []*Node{back(product(dy, weight)), SumTo(product(dy, unit), weight.Shape()), SumTo(dy, weight.Shape())}
}

func (op rowNormGradOp) Grad(b graph.Backward) []*Node {
	n := op.forward
	return gradOfComposed(b, func(in []*Node) []*Node {
		x := Reshape(in[0], -1, n.Width)
		unit, back := standardised(x, []int{x.Shape()[0], 1}, n.Epsilon, !n.RMS)
		return affineGrads(unit, Reshape(in[1], n.Width), Reshape(in[3], -1, n.Width), back)
	})
}

func (op planeNormGradOp) Grad(b graph.Backward) []*Node {
	n := op.forward
	shape, sets := []int{n.Batch, n.Channels, 1, n.Plane}, []int{n.Channels, 1, 1}
	if n.Groups > 0 {
		shape, sets = []int{n.Batch, n.Groups, n.Channels / n.Groups, n.Plane}, []int{n.Batch, n.Groups, 1, 1}
	}
	return gradOfComposed(b, func(in []*Node) []*Node {
		x, weight := Reshape(in[0], shape...), Reshape(in[3], shape[1], shape[2], 1)
		dy := Reshape(ActivateGrad(n.lastFn(), in[4], in[5]), shape...)
		var unit *Node
		var back func(*Node) *Node
		if n.Fixed {
			unit, back = standardisedBy(x, in[1], in[2], sets, n.Epsilon)
		} else {
			unit, back = standardised(x, sets, n.Epsilon, true)
		}
		return append(affineGrads(unit, weight, dy, back), dy)[:len(b.Out)]
	})
}

// standardisedBy is standardised with a constant variance and a constant mean, which may be nil.
func standardisedBy(x, mean, variance *Node, sets []int, epsilon float64) (unit *Node, back func(*Node) *Node) {
	if mean != nil {
		x = Binary(kernel.Sub, x, Reshape(StopGradient(mean), sets...))
	}
	scale := Pow(plus(Reshape(StopGradient(variance), sets...), epsilon), -0.5)
	return product(x, scale), func(d *Node) *Node { return product(d, scale) }
}
