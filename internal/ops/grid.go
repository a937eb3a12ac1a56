package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// GridSample reads x [batch, channels, size...] at the points of grid [batch, size'..., len(size)].
func GridSample(x, grid *Node, s kernel.Sampler) *Node {
	Lift(&x, &grid)
	fail.Must(array.SameDtype(floatSpec(x), floatSpec(grid)))
	shape, points := graph.SpecOf(x).Shape, graph.SpecOf(grid).Shape
	rank := len(shape) - 2
	if rank < 2 || rank > 3 || len(points) != rank+2 || points[0] != shape[0] || points[rank+1] != rank {
		fail.Shape.With("x has shape %v and grid %v, want [n, c, h, w] and [n, h', w', 2], "+
			"or [n, c, d, h, w] and [n, d', h', w', 3]", shape, points)
	}
	if slices.Contains(shape[2:], 0) || s.How == kernel.FourTaps && rank != 2 {
		fail.Shape.With("x has shape %v; no side may be empty, and bicubic sampling takes only images", shape)
	}
	if array.Product(shape[2:]) > math.MaxInt32 {
		fail.Shape.With("x has shape %v; a channel may have at most %d elements", shape, math.MaxInt32)
	}
	g := &kernel.GridGeometry{Sampler: s, Batch: shape[0], Channels: shape[1], Points: array.Product(points[1 : rank+1]), Rank: rank}
	for axis, n := range shape[2:] {
		g.Axes[axis] = s.Axis(n)
	}
	return graph.Apply(gridSampleOp{g, shape, slices.Concat(shape[:2], points[1:rank+1])}, x, grid)
}

// gridSampleOp maps x and the grid to samples. It is linear in x, and its slope for a coordinate is another
// gridSampleOp, so it and its transpose give derivatives of every order.
type gridSampleOp struct {
	geometry *kernel.GridGeometry
	x, y     []int // shapes
}

func (gridSampleOp) Name() string                            { return "grid sample" }
func (op gridSampleOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.y) }

func (op gridSampleOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.GridSample{GridGeometry: op.geometry, Y: out[0], X: in[0], Grid: in[1]})
}

func (op gridSampleOp) Grad(b graph.Backward) []*Node {
	grads := make([]*Node, 2)
	if b.Need[0] {
		grads[0] = graph.Apply(gridSampleGradOp{forward: op}, b.Grad[0], b.In[1])
	}
	if b.Need[1] {
		grads[1] = op.gridGrad(b.In[0], b.In[1], b.Grad[0])
	}
	return grads
}

// gridGrad returns the gradient, for the grid, of the sum of dy times the samples of x.
func (op gridSampleOp) gridGrad(x, grid, dy *Node) *Node {
	if op.geometry.How == kernel.NearestTap {
		return filledLike(grid, 0)
	}
	var coordinates []*Node
	for axis := op.geometry.Rank - 1; axis >= 0; axis-- {
		g := *op.geometry
		g.Axes[axis] = g.Axes[axis].Derivative()
		slopes := graph.Apply(gridSampleOp{&g, op.x, op.y}, x, grid)
		coordinates = append(coordinates, Unsqueeze(Sum(product(slopes, dy), []int{1}, false), -1))
	}
	return Concat(-1, coordinates...)
}

// gridSampleGradOp maps the gradient of the samples, and the grid, to the gradient of x.
type gridSampleGradOp struct {
	graph.ZeroIfEmpty
	forward gridSampleOp
}

func (gridSampleGradOp) Name() string                            { return "grid sample gradient" }
func (op gridSampleGradOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.forward.x) }

func (op gridSampleGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.GridSampleGrad{GridGeometry: op.forward.geometry, DX: out[0], DY: in[0], Grid: in[1]})
}

func (op gridSampleGradOp) Grad(b graph.Backward) []*Node {
	grads := make([]*Node, 2)
	if b.Need[0] {
		grads[0] = graph.Apply(op.forward, b.Grad[0], b.In[1])
	}
	if b.Need[1] {
		grads[1] = op.forward.gridGrad(b.Grad[0], b.In[1], b.In[0])
	}
	return grads
}
