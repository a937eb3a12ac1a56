package ops

import (
	"cmp"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Interpolation is how a value is found between the elements of an array.
type Interpolation int

const (
	Bilinear Interpolation = iota
	Nearest
	Bicubic
)

// Outside is what a GridSample finds beyond the edges.
type Outside int

const (
	OutsideZeros Outside = iota
	OutsideReflect
	OutsideBorder
)

// tap is the whole positions that samples read along one axis, as floats, and their weights.
type tap struct{ at, weight *Node }

func plus(x *Node, value float64) *Node { return Binary(kernel.Add, x, graph.Scalar(x, value)) }

// product and sum take nil for their identity.
func product(a, b *Node) *Node { return combined(kernel.Mul, a, b) }
func sum(a, b *Node) *Node     { return combined(kernel.Add, a, b) }

func combined(fn kernel.Operator, a, b *Node) *Node {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return Binary(fn, a, b)
}

func clamped(x *Node, low, high float64) *Node {
	return Map(kernel.Formula{Fn: kernel.Clamp, P: low, Q: high}, x)
}

// floor rounds positions down, as constants.
func floor(x *Node) *Node { return Activate(kernel.Floor, StopGradient(x)) }

// taps returns what samples at the positions u read.
func taps(u *Node, how Interpolation) []tap {
	if how == Nearest {
		return []tap{{Activate(kernel.Round, StopGradient(u)), Pow(u, 0)}} // a weight of 1, which gives u a gradient of 0
	}
	left := floor(u)
	t := Binary(kernel.Sub, u, left)
	rest := Binary(kernel.Sub, graph.Scalar(t, 1), t)
	if how == Bilinear {
		return []tap{{left, rest}, {plus(left, 1), t}}
	}
	const a = -0.75 // of Keys' cubic, as in PyTorch
	near := func(d *Node) *Node { return plus(product(plus(Scale(d, a+2), -a-3), Pow(d, 2)), 1) }
	far := func(d, rest *Node) *Node { return Scale(product(d, Pow(rest, 2)), a) } // at distance 1+d
	return []tap{{plus(left, -1), far(t, rest)}, {left, near(t)}, {plus(left, 1), near(rest)}, {plus(left, 2), far(rest, t)}}
}

// ResizeBicubic resizes the last two axes of x, one after the other.
func ResizeBicubic(x *Node, height, width int, alignCorners bool) *Node {
	shape := floatSpec(x).Shape
	if len(shape) != 4 || min(shape[2], shape[3], height, width) < 1 {
		fail.Shape.With("cannot resize shape %v to %dx%d; want [batch, channels, height, width] and sides of at least 1",
			shape, height, width)
	}
	fail.Check(array.CheckShape([]int{shape[0], shape[1], height, width}))
	if width > shape[3] { // the last axis is the slow one, so it goes while the array is small
		return resizeAxis(resizeAxis(x, 3, width, alignCorners), 2, height, alignCorners)
	}
	return resizeAxis(resizeAxis(x, 2, height, alignCorners), 3, width, alignCorners)
}

func resizeAxis(x *Node, axis, length int, alignCorners bool) (y *Node) {
	n := float64(x.Shape()[axis])
	if length == x.Shape()[axis] {
		return x
	}
	u := tabulated(x.Graph(), func(i int) float64 {
		if alignCorners {
			return float64(i) * (n - 1) / float64(max(length-1, 1))
		}
		return (float64(i)+0.5)*n/float64(length) - 0.5
	}, length)
	along := withLength([]int{1, 1, 1, 1}, axis, length)
	for _, t := range taps(u, Bicubic) {
		read := IndexSelect(x, axis, Convert(clamped(t.at, 0, n-1), tensor.Int64))
		y = sum(y, product(read, Reshape(Convert(t.weight, x.Dtype()), along...)))
	}
	return y
}

// Sampler is the settings of a grid sample.
type Sampler struct {
	How          Interpolation
	Outside      Outside
	AlignCorners bool
}

// edges returns the positions that coordinates -1 and 1 have along an axis of length n.
func (s Sampler) edges(n int) (low, high float64) {
	if s.AlignCorners {
		return 0, float64(n - 1)
	}
	return -0.5, float64(n) - 0.5
}

// fold brings positions inside an axis of length n, unless zeros lie outside.
func (s Sampler) fold(u *Node, n int) *Node {
	if s.Outside == OutsideZeros {
		return u
	}
	if low, high := s.edges(n); s.Outside == OutsideReflect && high > low {
		period := 2 * (high - low)
		turns := floor(Binary(kernel.Div, plus(u, -low), graph.Scalar(u, period)))
		beyond := Activate(kernel.Abs, plus(Binary(kernel.Sub, u, Scale(turns, period)), -high))
		u = Binary(kernel.Sub, graph.Scalar(u, high), beyond)
	}
	last := float64(n - 1)
	return Where(between(kernel.Less, u, 0, last), u, clamped(StopGradient(u), 0, last)) // an edge has no slope
}

func between(relation kernel.Relation, u *Node, low, high float64) *Node {
	return product(Compare(relation, graph.Scalar(u, low), u), Compare(relation, u, graph.Scalar(u, high)))
}

// read returns the taps for coordinates along an axis of length n, with int64 positions. Position n stands for outside.
func (s Sampler) read(coordinates *Node, n int) []tap {
	low, high := s.edges(n)
	u := plus(Scale(plus(coordinates, 1), (high-low)/2), low)
	if s.How != Bicubic {
		u = s.fold(u, n)
	}
	all := taps(u, s.How)
	for i, t := range all {
		if s.How == Bicubic {
			t.at = s.fold(t.at, n)
		}
		inside := between(kernel.LessOrEqual, t.at, 0, float64(n-1))
		all[i].at = Convert(Where(inside, t.at, graph.Scalar(u, float64(n))), tensor.Int64)
	}
	return all
}

// GridSample reads x [batch, channels, size...] at the points of grid [batch, size'..., len(size)].
func GridSample(x, grid *Node, s Sampler) *Node {
	Lift(&x, &grid)
	fail.Must(array.SameDtype(floatSpec(x), floatSpec(grid)))
	shape, points := graph.SpecOf(x).Shape, graph.SpecOf(grid).Shape
	rank := len(shape) - 2
	if rank < 2 || rank > 3 || len(points) != rank+2 || points[0] != shape[0] || points[rank+1] != rank {
		fail.Shape.With("x has shape %v and grid %v, want [n, c, h, w] and [n, h', w', 2], "+
			"or [n, c, d, h, w] and [n, d', h', w', 3]", shape, points)
	}
	if slices.Contains(shape[2:], 0) || s.How == Bicubic && rank != 2 {
		fail.Shape.With("x has shape %v; no side may be empty, and bicubic sampling takes only images", shape)
	}
	batch, channels, count := shape[0], shape[1], array.Product(points[1:rank+1])

	// Each pixel becomes a row of channels, and each side gains a zero for the taps that fall outside.
	x = PadConstant(x, 0, slices.Repeat([]int{0, 1}, rank))
	pixels, strides := array.Product(x.Shape()[2:]), array.Strides(x.Shape()[2:])
	rows := Reshape(Permute(Reshape(x, batch, channels, pixels), 0, 2, 1), batch*pixels, channels)

	coordinates := Unstack(Reshape(grid, batch, count, rank), -1)
	corners := []tap{{at: tabulated(x.Graph(), func(i int) int64 { return int64(i * pixels) }, batch, 1)}}
	for axis, n := range shape[2:] {
		var next []tap
		for _, t := range s.read(coordinates[rank-1-axis], n) {
			offset := Scale(t.at, float64(strides[axis]))
			for _, c := range corners {
				next = append(next, tap{sum(c.at, offset), product(c.weight, t.weight)})
			}
		}
		corners = next
	}
	var y *Node
	for _, c := range corners {
		y = sum(y, product(IndexSelect(rows, 0, c.at), Unsqueeze(c.weight, -1)))
	}
	return Reshape(Permute(y, 0, 2, 1), slices.Concat(shape[:2], points[1:rank+1])...)
}
