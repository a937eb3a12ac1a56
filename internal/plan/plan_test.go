package plan_test

import (
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
)

type nodes = []*graph.Node

func compile(inputs nodes, outputs ...*graph.Node) *plan.Plan {
	return plan.Compile(inputs, plan.Rewrite{}.Fuse(outputs, nil), plan.Options{Backend: array.Host})
}

func square(side int) *graph.Node {
	return graph.Leaf(gorgonia.NewGraph(), "x", array.Spec{Dtype: tensor.Float32, Shape: []int{side, side}})
}

func TestActivationFusesOnlyIntoItsSoleReader(t *testing.T) {
	x := square(4)
	z := ops.Linear(x, x, nil)
	y := ops.Linear(ops.Activate(kernel.ReLU, z), x, nil)
	if got := compile(nodes{x}, ops.Activate(kernel.Tanh, y)).Ops(); !slices.Equal(got, []string{"linear", "linear"}) {
		t.Errorf("a chain runs %q", got)
	}
	if got := compile(nodes{x}, y, z).Ops(); !slices.Equal(got, []string{"linear", "relu", "linear"}) {
		t.Errorf("with a second reader it runs %q", got)
	}
}

func TestArenaIsSharedByLifetime(t *testing.T) {
	x := square(64)
	y := x
	for range 50 {
		y = ops.Reshape(ops.Linear(ops.Binary(kernel.Add, y, x), x, nil), 64, 64)
	}
	if got, want := compile(nodes{x}, y).ArenaBytes(), 2*64*64*4; got != want {
		t.Errorf("the arena has %d bytes, want %d", got, want)
	}
}

// A tape shares and fuses nothing, so it is the reference for views, overwriting and the arena.
func TestRandomGraphsMatchTheTape(t *testing.T) {
	steps := []func(a, b *graph.Node) *graph.Node{
		func(a, b *graph.Node) *graph.Node { return ops.Binary(kernel.Add, a, b) },
		func(a, b *graph.Node) *graph.Node { return ops.Activate(kernel.Tanh, ops.Binary(kernel.Mul, a, b)) },
		func(a, b *graph.Node) *graph.Node { return ops.Binary(kernel.Sub, a, ops.Select(b, 0, 1)) },
		func(a, b *graph.Node) *graph.Node { return ops.Linear(a, ops.Scale(b, 0.1), nil) },
		func(a, b *graph.Node) *graph.Node { return ops.Slice(ops.Concat(0, a, b), 0, 1, 4) },
		func(a, _ *graph.Node) *graph.Node { return ops.Activate(kernel.Sigmoid, a) },
		func(a, _ *graph.Node) *graph.Node { return graph.Identity(a) },
		func(a, _ *graph.Node) *graph.Node { return ops.Permute(a, 1, 0) },
	}
	property.Check(t, 40, func(t *rapid.T) {
		choices := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 1000), 3, 3), 3, 14).Draw(t, "steps")
		optest.Check(t, func(in nodes) (nodes, error) {
			made := nodes{in[0], ops.Scale(in[1], 2)}
			recent := func(choice int) *graph.Node { return made[len(made)-1-choice%min(len(made), 4)] }
			for _, c := range choices {
				made = append(made, steps[c[0]%len(steps)](recent(c[1]), recent(c[2])))
			}
			return nodes{recent(0), ops.Binary(kernel.Add, in[0], in[1]), made[choices[0][0]%len(made)]}, nil
		}, optest.Random(1, 3, 3), optest.Random(2, 3, 3))
	})
}

func TestPausesComeAsSoonAsAnOutputIsWritten(t *testing.T) {
	x := square(1)
	late := graph.Leaf(x.Graph(), "late", graph.SpecOf(x))
	product := ops.Binary(kernel.Mul, x, late)
	outputs := nodes{ops.Binary(kernel.Add, x, x), product, product, ops.Linear(product, x, nil)}
	p := plan.Compile(nodes{x, late}, outputs, plan.Options{Backend: array.Host, Gradients: 3})
	in, out := []float32{3, 0}, make([]float32, 4)
	each := func(values []float32) (buffers []kernel.Buffer) {
		for one := range slices.Chunk(values, 1) {
			buffers = append(buffers, kernel.HostBuffer(one))
		}
		return buffers
	}
	var seen []float32
	optest.NoError(t, p.RunInStages(new(plan.Frame), each(out), each(in), kernel.Buffer{}, func(finished int) int {
		in[1], seen = 5, append(seen, out...)
		return map[int]int{0: 2, 2: -1}[finished]
	}))
	if got, want := slices.Concat(seen, out), []float32{6, 0, 0, 0, 6, 15, 15, 0, 6, 15, 15, 45}; !slices.Equal(got, want) {
		t.Errorf("the outputs went through %v, want %v", got, want)
	}
}

// Were the weights' gradients left to the end, each layer's output and its gradient would all be live.
func TestBackwardPassFreesEachLayerInTurn(t *testing.T) {
	const side, depth = 64, 10
	x := square(side)
	y, weights := x, nodes{}
	for range depth {
		weights = append(weights, graph.Leaf(x.Graph(), "w", graph.SpecOf(x)))
		y = ops.Linear(y, weights[len(weights)-1], nil)
	}
	cost := ops.Sum(y, nil, false)
	outputs := append(nodes{cost}, graph.Backpropagate(nodes{cost}, nodes{ops.Seed(cost)}, weights)...)
	for _, gradients := range []int{0, depth} {
		p := plan.Compile(append(weights, x), outputs, plan.Options{Backend: array.Host, Gradients: gradients})
		if got, most := p.ArenaBytes(), (depth+2)*side*side*4; got > most {
			t.Errorf("with %d outputs declared as gradients the arena has %d bytes, want at most %d", gradients, got, most)
		}
	}
}
