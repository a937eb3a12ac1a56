package plan_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// recipe is a random graph, which can be built again in any type and scope.
type recipe struct {
	salt  uint64
	steps []uint64 // a seed for each, so that a shorter recipe keeps the other steps
	// wide has arrays that span tiles and cores. Among so many elements some would lie
	// at a kink, so it has only smooth ops.
	wide bool

	// The first build finds the rest.
	inputs  []array.Array
	scales  []float64 // bring each step's result back to a few units
	listing []string
}

// values runs each step by itself, in memory of its own, with no planner and no rules.
type values map[*graph.Node]array.Array

func (v values) of(roots ...*graph.Node) []array.Array {
	for _, s := range graph.Steps(roots, nil) {
		if _, done := v[s.Out[0]]; done {
			continue
		}
		in, out := make([]kernel.Buffer, len(s.In)), make([]kernel.Buffer, len(s.Out))
		for i, n := range s.In {
			in[i] = v[n].Buffer
		}
		for i, n := range s.Out {
			v[n] = optest.Must(array.Zeros(array.Host, s.Specs[i]))
			out[i] = v[n].Buffer
		}
		optest.Must(0, s.Runs.Run(array.Host, out, in))
	}
	return mapped(roots, func(n *graph.Node) array.Array { return v[n] })
}

func mapped[A, B any](all []A, f func(A) B) []B {
	out := make([]B, len(all))
	for i, a := range all {
		out[i] = f(a)
	}
	return out
}

// builder follows a recipe.
type builder struct {
	*recipe
	*rand.Rand
	graph *gorgonia.ExprGraph
	known values // in the first build only

	in, variables nodes
	used          int // of in
	made          nodes
	fusible       nodes // the parts of patterns that rules replace
	read          map[*graph.Node]bool
	stopsGradient bool
}

func (r *recipe) builder(g *gorgonia.ExprGraph, in nodes) *builder {
	return &builder{recipe: r, Rand: rand.New(rand.NewPCG(r.salt, 0)), graph: g, in: in, read: map[*graph.Node]bool{}}
}

// build adds the steps, and returns the results that no other step reads.
func (b *builder) build() nodes {
	shape := b.sides(1+b.IntN(4), 1, 4)
	if b.wide {
		shape = pick(b, [][]int{{70001}, {3, 9001}, {4099, 5}, {7, 130, 33}, {257, 129}}...)
	} else if b.oneIn(2) {
		shape[b.IntN(len(shape))] = 5 + b.IntN(min(70, 600/array.Product(shape)))
	}
	b.made = nodes{node(b.variable(shape...))}
	for i, seed := range b.steps {
		b.Rand = rand.New(rand.NewPCG(b.salt, seed))
		b.add(i)
	}
	return slices.DeleteFunc(slices.Clone(b.made), func(n *graph.Node) bool { return b.read[n] })
}

func (b *builder) add(i int) {
	x := b.made[len(b.made)-1]
	if b.oneIn(6) || x.Shape().TotalSize() < 3 && b.oneIn(2) {
		x = pick(b, b.made...)
	}
	chosen := b.choose()
	y := node(chosen.apply(b, op.Of(x)))
	if b.known != nil {
		largest := 4.0
		for _, v := range optest.Must(b.known.of(y)[0].Floats()) {
			largest = max(largest, math.Abs(v))
		}
		b.scales = append(b.scales, 4/largest)
		b.listing = append(b.listing,
			fmt.Sprintf("%d: %s of %d is %v", len(b.made), chosen.name, slices.Index(b.made, x), shapeOf(op.Of(y))))
	}
	if b.scales[i] < 0.5 {
		y = node(op.Of(y).Scale(b.scales[i]))
	}
	if y == x { // as a conversion is in one type only
		y = graph.Identity(x)
	}
	if b.wide || y.Shape().TotalSize() <= 1500 {
		b.made, b.read[x] = append(b.made, y), true
	}
}

func node(e op.Expr) *graph.Node { return optest.Must(e.Node()) }
func shapeOf(e op.Expr) []int    { return graph.SpecOf(node(e)).Shape }

func pick[T any](b *builder, among ...T) T { return among[b.IntN(len(among))] }
func (b *builder) oneIn(n int) bool        { return b.IntN(n) == 0 }

func (b *builder) sides(rank, least, most int) []int {
	return mapped(make([]int, rank), func(int) int { return least + b.IntN(most-least+1) })
}

// fixed returns a new input of normal values that has no gradient.
func (b *builder) fixed(shape ...int) op.Expr {
	if b.known != nil {
		a := optest.Must(array.Of(optest.Random(b.salt+uint64(b.used), shape...)))
		b.in, b.inputs = append(b.in, graph.Leaf(b.graph, "x", a.Spec)), append(b.inputs, a)
		b.known[b.in[b.used]] = a
	}
	b.used++
	return op.Of(b.in[b.used-1])
}

// variable is fixed with a gradient.
func (b *builder) variable(shape ...int) op.Expr {
	x := b.fixed(shape...)
	b.variables = append(b.variables, node(x))
	return x
}

// earlier returns a result whose shape suits, or as often a new variable of the given shape.
func (b *builder) earlier(suits func(shape []int) bool, shape []int) op.Expr {
	found := slices.DeleteFunc(slices.Clone(b.made), func(n *graph.Node) bool { return !suits(n.Shape()) })
	if len(found) == 0 || b.oneIn(2) {
		return b.variable(shape...)
	}
	n := pick(b, found...)
	b.read[n] = b.read[n] || !b.oneIn(4)
	return op.Of(n)
}

// operand returns an array of the given shape.
func (b *builder) operand(shape ...int) op.Expr {
	return b.earlier(func(other []int) bool { return slices.Equal(other, shape) }, shape)
}

// optional is operand or nil.
func (b *builder) optional(shape ...int) *graph.Node {
	if b.oneIn(3) {
		return nil
	}
	return node(b.operand(shape...))
}

// partner returns an array that broadcasts with x, either way.
func (b *builder) partner(x op.Expr) op.Expr {
	shape := shapeOf(x)
	fresh := slices.Clone(shape)
	if b.oneIn(2) {
		fresh = mapped(shape[b.IntN(len(shape)+1):], func(n int) int { return pick(b, n, n, 1) })
	}
	if at := slices.Index(shape, 1); at >= 0 && !b.wide && b.oneIn(3) {
		fresh = mapped(shape, func(n int) int { return pick(b, n, 1) })
		fresh[at] = 3
	}
	return b.earlier(func(other []int) bool {
		size := array.Product(shape)
		for i := range other {
			theirs, ours := other[len(other)-1-i], 1
			if i < len(shape) {
				ours = shape[len(shape)-1-i]
			}
			if theirs != ours && theirs != 1 && ours != 1 {
				return false
			}
			size *= max(theirs/ours, 1)
		}
		return size <= max(600, array.Product(shape), array.Product(other))
	}, fresh)
}

// apart adds noise to x, so that no element ties with another or lies on a jump.
func (b *builder) apart(x op.Expr) op.Expr { return x.Add(b.fixed(shapeOf(x)...)) }

// ranked gives x the rank, by merging or adding leading axes, and its last axes at least the given lengths.
func (b *builder) ranked(x op.Expr, rank int, least ...int) op.Expr {
	if shape := shapeOf(x); len(shape) != rank {
		shape = append(slices.Repeat([]int{1}, rank), shape...)
		x = x.Reshape(append([]int{-1}, shape[len(shape)-rank+1:]...)...)
	}
	for i, want := range least {
		shape, axis := shapeOf(x), rank-len(least)+i
		if shape[axis] < want {
			shape[axis] = want - shape[axis]
			x = x.Concat(axis, b.variable(shape...))
		}
	}
	return x
}

// indices returns a constant of positions below limit.
func (b *builder) indices(limit int, shape ...int) op.Expr {
	return op.From(op.Constant(b.graph, optest.Of(b.sides(array.Product(shape), 0, limit-1), shape...)))
}

// axes returns some axes of x, or none for all, and perhaps KeepAxes.
func (b *builder) axes(x op.Expr) []int {
	rank := len(shapeOf(x))
	axes := b.Perm(rank)[:b.IntN(rank+1)]
	if rank > 0 && b.oneIn(2) {
		axes = []int{-1}
	}
	if !b.oneIn(3) {
		axes = append(axes, op.KeepAxes)
	}
	return axes
}

// weighted returns the sum of each node times a fixed input, and those inputs.
func (b *builder) weighted(all nodes) (total *graph.Node, weights nodes) {
	sum := op.Of(all[0]).Scalar(0)
	for _, n := range all {
		weight := b.fixed(n.Shape()...)
		sum, weights = sum.Add(weight.Mul(n).Sum()), append(weights, node(weight))
	}
	return node(sum), weights
}

func converted(all []array.Array, dt tensor.Dtype) []array.Array {
	return mapped(all, func(a array.Array) array.Array { return optest.Must(a.Convert(dt)) })
}
