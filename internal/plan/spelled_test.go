package plan_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// spelled is a formula as an exporter writes it, and the op that it should become, or "".
type spelled struct {
	name, becomes string
	shapes        [][]int
	build         func(in []expr) expr
}

func rowMean(x expr) expr {
	_, dropping := graph.MadeBy[graph.ReshapeOp](node(x.Mean(-1)))
	return op.Of(dropping.In[0])
}

func spelledActivations() []spelled {
	of := func(name, becomes string, f func(x expr) expr) spelled {
		return spelled{name, becomes, [][]int{{3, 5}}, func(in []expr) expr { return f(in[0].Mul(3)) }}
	}
	erf := func(x expr) expr { return x.Div(math.Sqrt2).Erf().Add(1) }
	tanh := func(x, cube expr) expr { return x.Add(cube).Mul(math.Sqrt(2 / math.Pi)).Tanh().Add(1) }
	return []spelled{
		of("halved last", "gelu", func(x expr) expr { return x.Mul(erf(x)).Mul(0.5) }),
		of("halved first", "gelu", func(x expr) expr { return erf(x).Mul(x.Div(2)) }),
		of("halved gate", "gelu", func(x expr) expr { return x.Mul(erf(x).Mul(0.5)) }),
		of("a power", "gelu tanh", func(x expr) expr { return x.Mul(0.5).Mul(tanh(x, x.Pow(3).Mul(0.044715))) }),
		of("products", "gelu tanh", func(x expr) expr { return x.Mul(tanh(x, x.Mul(0.044715).Mul(x).Mul(x)).Mul(0.5)) }),
		of("clamped", "hard swish", func(x expr) expr { return x.Mul(x.Add(3).Clamp(0, 6)).Div(6) }),
		of("gated", "hard swish", func(x expr) expr { return x.HardSigmoid().Mul(x) }),
		of("gated", "silu", func(x expr) expr { return x.Mul(x.Sigmoid()) }),
		of("gated", "mish", func(x expr) expr { return x.Mul(x.Softplus().Tanh()) }),
		of("another constant", "", func(x expr) expr { return x.Mul(erf(x)).Mul(0.5001) }),
		of("another gate", "", func(x expr) expr { return x.Mul(x.Add(1).Sigmoid()) }),
	}
}

func spelledNorms() []spelled {
	shapes := [][]int{{2, 3, 5}, {5}, {1, 5}}
	layer := func(x expr) expr {
		centred := x.Sub(rowMean(x))
		return centred.Div(rowMean(centred.Pow(2)).Add(1e-3).Sqrt())
	}
	return []spelled{
		{"affine", "layer norm", shapes, func(in []expr) expr { return layer(in[0]).Mul(in[1]).Add(in[2]) }},
		{"shifted first", "layer norm", shapes, func(in []expr) expr { return layer(in[0]).Add(in[2]).Mul(in[1]) }},
		{"a weight for each row", "layer norm", [][]int{{5, 5}, {5, 1}}, func(in []expr) expr { return layer(in[0]).Mul(in[1]) }},
		{"rms", "layer norm", shapes[:2], func(in []expr) expr {
			return in[1].Mul(in[0].Mul(rowMean(in[0].Pow(2)).Add(1e-3).Sqrt().Reciprocal()))
		}},
	}
}

func spelledChannels() []spelled {
	shapes := func(perChannel ...int) [][]int { return [][]int{{2, 2, 5, 5}, {3, 2, 3, 3}, perChannel, perChannel} }
	filtered := func(in []expr) expr { return op.From(conv.Apply(node(in[0]), node(in[1]), nil)) }
	affine := func(in []expr) expr { return filtered(in).Mul(in[2]).Add(in[3]) }
	return []spelled{
		{"affine", "conv and norm", shapes(3, 1, 1), affine},
		{"a residual", "conv and norm and add", shapes(1, 3, 1, 1), func(in []expr) expr { return affine(in).Add(filtered(in)) }},
		{"along the columns", "", shapes(3), affine},
		{"a bias", "", shapes(3, 1, 1), func(in []expr) expr { return filtered(in).Add(in[2]).Tanh().Mul(in[3]) }},
		{"a bias of columns", "", shapes(1, 1, 3), func(in []expr) expr { return filtered(in).Add(in[2]).Tanh().Mul(in[3]) }},
	}
}

func spelledAttention() []spelled {
	headsOf := func(x expr) expr { return x.Reshape(2, -1, 3, 2).Permute(0, 2, 1, 3) }
	scores := func(in []expr) expr { return headsOf(in[0]).Mul(0.7).MatMul(headsOf(in[1]).Transpose(2, 3).Div(1.5)) }
	mix := func(weights expr, in []expr) expr { return weights.MatMul(headsOf(in[2])).Permute(0, 2, 1, 3) }
	apart := [][]int{{2, 4, 6}, {2, 5, 6}, {2, 5, 6}}
	masked := func(in []expr, yes, no any) expr { // its last query sees no key
		rows := op.From(op.Arange(node(in[0]).Graph(), tensor.Float64, 0, 20, 1)).Reshape(4, 5)
		return rows.Mod(3).Mul(rows.Less(15)).Where(yes, no)
	}
	packed := func(order ...int) func(in []expr) expr {
		return func(in []expr) expr {
			all := in[0].Reshape(2, 4, 3, 3, 2).Permute(2, 0, 3, 1, 4)
			q, k, v := all.Select(0, order[0]), all.Select(0, order[1]), all.Select(0, order[2])
			return q.Mul(0.5).MatMul(k.Transpose(2, 3)).Softmax(-1).MatMul(v)
		}
	}
	return []spelled{
		{"plain", "attention", apart, func(in []expr) expr { return mix(scores(in).Div(2).Softmax(-1), in) }},
		{"a bias", "attention", append(apart, []int{3, 1, 5}), func(in []expr) expr {
			return mix(scores(in).Add(in[3]).Softmax(-1), in)
		}},
		{"a mask", "attention", apart, func(in []expr) expr { return mix(masked(in, scores(in), -1e38).Softmax(-1), in) }},
		{"NaNs mended", "attention", apart, func(in []expr) expr {
			weights := scores(in).Add(masked(in, 0, -50)).Softmax(-1)
			return mix(weights.IsNaN().Where(0, weights), in)
		}},
		{"packed", "attention", [][]int{{2, 4, 18}}, packed(0, 1, 2)},
		{"packed otherwise", "attention", [][]int{{2, 4, 18}}, packed(2, 0, 1)},
		{"no heads", "attention", [][]int{{3, 4, 2}, {3, 2, 5}, {3, 5, 6}, {3, 1, 5}}, func(in []expr) expr {
			return in[3].Add(in[0].MatMul(in[1])).Softmax(-1).MatMul(in[2])
		}},
		{"shared keys", "attention", [][]int{{2, 3, 4, 2}, {2, 1, 2, 5}, {1, 3, 5, 2}}, func(in []expr) expr {
			return in[0].MatMul(in[1]).Softmax(-1).MatMul(in[2])
		}},
		{"a scaled query that is read again", "attention", [][]int{{2, 4, 4}}, func(in []expr) expr {
			q := in[0].Mul(0.5)
			return q.MatMul(q.Transpose(1, 2)).Softmax(-1).MatMul(q).Add(q)
		}},
		{"a small filler", "", apart, func(in []expr) expr { return mix(masked(in, scores(in), -3).Softmax(-1), in) }},
		{"another axis", "", apart, func(in []expr) expr { return mix(scores(in).Softmax(2), in) }},
	}
}

// evaluate runs the formula, with its first and second derivatives, and returns the ops of the formula.
func (s spelled) evaluate(fuse bool) (results []array.Array, names []string) {
	g := gorgonia.NewGraph()
	var leaves nodes
	var in []kernel.Buffer
	for i, shape := range s.shapes {
		a := optest.Must(array.Of(optest.Random(uint64(i), shape...)))
		leaves, in = append(leaves, graph.Leaf(g, "x", a.Spec)), append(in, a.Buffer)
	}
	outputs := nodes{node(s.build(mapped(leaves, op.Of)))}
	if fuse {
		outputs = plan.Rewrite{}.Fuse(outputs, nil)
	}
	for _, step := range graph.Steps(outputs, nil) {
		names = append(names, step.Op.Name())
	}
	seed := func(n *graph.Node) *graph.Node { return ops.StopGradient(ops.Activate(kernel.Cos, n)) }
	for last := outputs; len(outputs) <= 2*len(leaves); outputs = append(outputs, last...) {
		last = ops.Gradients(last, mapped(last, seed), leaves)
	}
	p := plan.Compile(leaves, outputs, plan.Options{Backend: array.Host})
	results = mapped(p.Out, func(spec array.Spec) array.Array { return optest.Must(array.New(array.Host, spec)) })
	out := mapped(results, func(a array.Array) kernel.Buffer { return a.Buffer })
	if err := p.Run(new(plan.Frame), out, in, kernel.Buffer{}); err != nil {
		panic(err)
	}
	return results, names
}

func TestSpelledOutFormulasFuseAndKeepTheirDerivatives(t *testing.T) {
	fusedOps := []string{"gelu", "gelu tanh", "hard swish", "silu", "mish", "layer norm", "attention",
		"conv and norm", "conv and norm and add"}
	for _, s := range slices.Concat(spelledActivations(), spelledNorms(), spelledChannels(), spelledAttention()) {
		t.Run(s.becomes+"/"+s.name, func(t *testing.T) {
			want, _ := s.evaluate(false)
			got, names := s.evaluate(true)
			for _, name := range fusedOps {
				if slices.Contains(names, name) != (name == s.becomes) {
					t.Errorf("it runs %q", names)
				}
			}
			for i := range want {
				if d := distance(got[i], want[i]); !(d < 1e-10) {
					t.Errorf("result %d differs by %v", i, d)
				}
			}
		})
	}
}

func TestAComparisonBecomesNumbersWithoutBools(t *testing.T) {
	spec := array.Spec{Dtype: tensor.Float32, Shape: []int{4}}
	g := gorgonia.NewGraph()
	a, b := graph.Leaf(g, "a", spec), graph.Leaf(g, "b", spec)
	y := ops.Convert(ops.Convert(ops.Compare(kernel.Less, a, b), tensor.Bool), tensor.Float32)
	p := plan.Compile([]*graph.Node{a, b}, plan.Rewrite{}.Fuse([]*graph.Node{y}, nil), plan.Options{Backend: array.Host})
	got, in := make([]float32, 4), [][]float32{{1, 2, 3, float32(math.NaN())}, {2, 2, 7, 0}}
	optest.NoError(t, p.Run(new(plan.Frame), []kernel.Buffer{kernel.HostBuffer(got)},
		[]kernel.Buffer{kernel.HostBuffer(in[0]), kernel.HostBuffer(in[1])}, kernel.Buffer{}))
	if steps := p.Ops(); len(steps) != 1 || !slices.Equal(got, []float32{1, 0, 1, 0}) {
		t.Errorf("%q gave %v, want one step that gives [1 0 1 0]", steps, got)
	}
}
