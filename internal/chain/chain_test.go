package chain_test

import (
	"fmt"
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

type (
	node  = *graph.Node
	nodes = []node
)

func add(a, b node) node { return ops.Binary(kernel.Add, a, b) }
func sub(a, b node) node { return ops.Binary(kernel.Sub, a, b) }
func mul(a, b node) node { return ops.Binary(kernel.Mul, a, b) }
func div(a, b node) node { return ops.Binary(kernel.Div, a, b) }

func plus(x node, c float64) node { return add(x, graph.Scalar(x, c)) }
func tanh(x node) node            { return ops.Activate(kernel.Tanh, x) }
func total(x node) node           { return ops.Sum(x, nil, false) }

func mean(x node, axes ...int) node { return ops.Restored(ops.Sum(x, axes, true), x, axes) }

func gelu(x node) node {
	return mul(ops.Scale(x, 0.5), plus(tanh(ops.Scale(add(x, ops.Scale(ops.Pow(x, 3), 0.044715)), 0.7978845608)), 1))
}

func layerNorm(x, weight, bias node) node {
	centred := sub(x, mean(x, -1))
	return add(mul(mul(centred, ops.Activate(kernel.Rsqrt, plus(mean(mul(centred, centred), -1), 1e-5))), weight), bias)
}

func dice(x, target node) node {
	p := ops.Activate(kernel.Sigmoid, x)
	return div(plus(ops.Scale(total(mul(p, target)), 2), 1), plus(add(total(p), total(target)), 1))
}

func leaves(dt kernel.Dtype, shapes ...[]int) (made nodes) {
	g := gorgonia.NewGraph()
	for _, shape := range shapes {
		made = append(made, graph.Leaf(g, "x", array.Spec{Dtype: dt, Shape: shape}))
	}
	return made
}

// training returns a plan that gives y and then, after a barrier, the gradients of the first wrt inputs.
func training(y node, in nodes, wrt int) *plan.Plan {
	seed := graph.Leaf(y.Graph(), "seed", graph.SpecOf(y))
	outputs := append(nodes{y}, graph.Backpropagate(nodes{y}, nodes{seed}, in[:wrt])...)
	return plan.Compile(append(in[:len(in):len(in)], seed), outputs, plan.Options{Backend: array.Host, Gradients: wrt})
}

type formulaCase struct {
	name  string
	plan  *plan.Plan
	in    nodes
	steps int
}

func formulas(rows, width int) []formulaCase {
	shape := []int{rows, width}
	a, b, c := leaves(tensor.Float32, shape), leaves(tensor.Float32, shape, shape[1:], shape[1:]), leaves(tensor.Float32, shape, shape)
	return []formulaCase{
		{"gelu", training(gelu(a[0]), a, 1), append(a, a[0]), 2},
		{"layer norm", training(layerNorm(b[0], b[1], b[2]), b, 3), append(b, b[0]), 2},
		{"dice", training(dice(c[0], c[1]), c, 1), append(c, total(c[0])), 4}, // two of them on single numbers
	}
}

func TestFormulasTakeOnePassEachWayAndStoreNoTerms(t *testing.T) {
	const rows, width = 256, 512
	for _, f := range formulas(rows, width) {
		if got := f.plan.Ops(); len(got) != f.steps {
			t.Errorf("%s runs %q, want %d steps", f.name, got, f.steps)
		}
		if got := f.plan.ArenaBytes(); got >= rows*width {
			t.Errorf("%s keeps %d bytes between its steps", f.name, got)
		}
	}
}

func TestAChainOverwritesItsOperand(t *testing.T) {
	x := leaves(tensor.Float32, []int{64, 64})[0]
	p := plan.Compile(nodes{x}, nodes{ops.Linear(gelu(ops.Linear(x, x, nil)), x, nil)}, plan.Options{Backend: array.Host})
	if got, want := p.ArenaBytes(), 64*64*4; got != want {
		t.Errorf("the arena has %d bytes, want %d", got, want)
	}
}

func randomArrays(in nodes) (values []array.Array) {
	for i, n := range in {
		spec := graph.SpecOf(n)
		values = append(values, optest.Must(array.FromFloats(spec, optest.Floats(optest.Random(uint64(i), spec.Len())))))
	}
	return values
}

// stepByStep runs each op on its own.
func stepByStep(in, outputs nodes, values []array.Array) (results []array.Array) {
	known := map[node]array.Array{}
	for i, n := range in {
		known[n] = values[i]
	}
	for _, s := range graph.Steps(outputs, in) {
		var operands, out []kernel.Buffer
		for _, n := range s.In {
			operands = append(operands, known[n].Buffer)
		}
		for i, n := range s.Out {
			known[n] = optest.Must(array.New(array.Host, s.Specs[i]))
			out = append(out, known[n].Buffer)
		}
		if err := s.Runs.Run(array.Host, out, operands); err != nil {
			panic(err)
		}
	}
	for _, n := range outputs {
		results = append(results, known[n])
	}
	return results
}

// operands places values on b, and makes room there for the outputs of p.
func operands(b *kernel.Backend, p *plan.Plan, values []array.Array) (results []array.Array, out, in []kernel.Buffer) {
	for _, v := range values {
		in = append(in, optest.Must(v.CopyTo(b)).Buffer)
	}
	for _, spec := range p.Out {
		results = append(results, optest.Must(array.New(b, spec)))
		out = append(out, results[len(results)-1].Buffer)
	}
	return results, out, in
}

// Every step keeps its values near 1 and is smooth in whatever a sum may round differently.
func randomStep(t *rapid.T, in nodes, pick func() node) node {
	a, b := pick(), pick()
	axes := func() []int {
		if a.Dims() == 0 {
			return nil
		}
		last, all := a.Dims()-1, []int{0, 1, 2, 3}[:a.Dims()]
		return rapid.SampledFrom([][]int{{last}, {last}, {0}, nil, all[:last], all[last/2:]}).Draw(t, "axes")
	}
	return rapid.SampledFrom([]func() node{
		func() node { return ops.Scale(add(a, b), 0.6) },
		func() node { return sub(a, b) },
		func() node { return mul(a, tanh(b)) },
		func() node { return div(a, plus(mul(b, b), 1)) },
		func() node { return gelu(a) },
		func() node { return ops.Activate(kernel.Sin, a) },
		func() node { return ops.Activate(kernel.Sigmoid, a) },
		func() node { return ops.Map(kernel.NewFormula(kernel.ELU, 1), a) },
		func() node { return ops.Binary(kernel.Atan2, a, plus(mul(b, b), 1)) },
		func() node { return ops.Where(ops.Compare(kernel.Less, in[0], in[1]), a, b) },
		func() node { return mean(a, axes()...) },
		func() node { return sub(a, mean(a, axes()...)) },
		func() node { return ops.Activate(kernel.Rsqrt, plus(mean(mul(a, a), axes()...), 1)) },
		func() node { return add(a, graph.Full(a.Graph(), graph.SpecOf(b), 0.25)) },
		func() node { return ops.BroadcastTo(a, in[0].Shape()) },
		func() node { return graph.Reshape(tanh(graph.Reshape(a, []int{graph.SpecOf(a).Len()})), a.Shape()) },
		func() node { return ops.Softmax(graph.Reshape(a, ops.BroadcastShape(a.Shape(), []int{1})), -1, false) },
	}).Draw(t, "step")()
}

func TestChainsMatchSeparateOps(t *testing.T) {
	for _, c := range []struct {
		shape []int
		cases int
	}{
		{[]int{1, 1, 1, 1}, 5}, {[]int{2, 3, 2, 5}, 40}, {[]int{3, 5, 7, 37}, 40}, {[]int{2, 1, 3, 1100}, 15},
		{[]int{5, 3, 47, 48}, 12}, {[]int{1, 2, 1, kernel.MaxSummedWidth + 1}, 12},
	} {
		t.Run(fmt.Sprint(c.shape), func(t *testing.T) {
			property.Check(t, c.cases, func(t *rapid.T) { checkRandomGraph(t, c.shape) })
		})
	}
}

func checkRandomGraph(t *rapid.T, shape []int) {
	shapes := [][]int{shape, shape}
	for range 3 {
		repeated, kept := slices.Clone(shape), rapid.IntRange(0, 15).Draw(t, "axes kept")
		for axis := range repeated {
			if kept>>axis&1 == 0 {
				repeated[axis] = 1
			}
		}
		shapes = append(shapes, repeated)
	}
	dt := rapid.SampledFrom([]kernel.Dtype{tensor.Float64, tensor.Float32}).Draw(t, "type")
	in := leaves(dt, shapes...)
	made := slices.Clone(in)
	pick := func() node { return made[len(made)-1-rapid.IntRange(0, min(len(made)-1, 6)).Draw(t, "operand")] }
	for range 3 + 3*rapid.IntRange(0, 8).Draw(t, "steps") {
		made = append(made, randomStep(t, in, pick))
	}
	cost := total(mul(made[len(made)-1], pick()))
	outputs := slices.Concat(nodes{cost}, ops.Gradients(nodes{cost}, nodes{ops.Seed(cost)}, in), nodes{pick(), pick()})
	values := randomArrays(in)
	want := stepByStep(in, outputs, values)
	gradients := rapid.SampledFrom([]int{0, len(in)}).Draw(t, "gradients after a barrier")
	for _, d := range optest.Devices() {
		b := kernel.Of(d)
		p := plan.Compile(in, outputs, plan.Options{Backend: b, Gradients: gradients})
		got, out, operands := operands(b, p, values)
		optest.NoError(t, p.Run(new(plan.Frame), out, operands, kernel.Buffer{}))
		tolerance := map[kernel.Dtype]float64{tensor.Float32: 1e-3, tensor.Float64: 1e-11}[dt]
		for i := range got {
			flat := func(a array.Array) *tensor.Dense { return optest.Of(optest.Must(a.Floats()), a.Len()) }
			optest.Close(t, fmt.Sprintf("output %d of %q on %v", i, p.Ops(), d), flat(got[i]), flat(want[i]), tolerance)
		}
	}
}

func BenchmarkFormulas(b *testing.B) {
	for _, size := range [][2]int{{10, 100}, {100, 1000}, {10000, 1000}} {
		for _, f := range formulas(size[0], size[1]) {
			b.Run(fmt.Sprint(f.name, "/", size[0]*size[1]), func(b *testing.B) {
				_, out, in := operands(array.Host, f.plan, randomArrays(f.in))
				frame := new(plan.Frame)
				for b.Loop() {
					optest.NoError(b, f.plan.Run(frame, out, in, kernel.Buffer{}))
				}
			})
		}
	}
}
