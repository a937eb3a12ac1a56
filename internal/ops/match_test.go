package ops

import (
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

func leaves(names ...string) []*Node {
	g, nodes := gorgonia.NewGraph(), make([]*Node, len(names))
	for i, name := range names {
		nodes[i] = graph.Leaf(g, name, array.Spec{Dtype: tensor.Float32, Shape: []int{2, 2}})
	}
	return nodes
}

// gate matches t·sigmoid(t) for t = tanh(x), in which t has two readers, and replaces it by a copy of x.
func gate() rule {
	is := func(fn kernel.Activation, input *pattern) *pattern {
		return stepOf(func(op MapOp, _ *graph.Step) bool { return op.Fn == fn }, input).pattern
	}
	x := anyNode()
	t := is(kernel.Tanh, x)
	product := stepOf(func(op BinaryOp, _ *graph.Step) bool { return op.Fn == kernel.Mul }, t, is(kernel.Sigmoid, t))
	return rule{product.pattern, func(m *match) *Node { return graph.Apply(graph.CopyOp{}, m.node(x)) }}
}

func readersOf(roots ...*Node) map[*Node]int {
	readers := map[*Node]int{}
	for _, s := range graph.Steps(roots, nil) {
		for _, in := range s.In {
			readers[in]++
		}
	}
	return readers
}

func TestPatternsOfSeveralNodes(t *testing.T) {
	x := leaves("x")[0]
	tanh := func() *Node { return Activate(kernel.Tanh, x) }
	sigmoid := func(n *Node) *Node { return Activate(kernel.Sigmoid, n) }
	mul := func(a, b *Node) *Node { return Binary(kernel.Mul, a, b) }
	for name, c := range map[string]struct {
		roots   func(t *Node) []*Node
		matches bool
	}{
		"as written":          {func(t *Node) []*Node { return []*Node{mul(t, sigmoid(t))} }, true},
		"swapped":             {func(t *Node) []*Node { return []*Node{mul(sigmoid(t), t)} }, true},
		"two nodes for one":   {func(t *Node) []*Node { return []*Node{mul(t, sigmoid(tanh()))} }, false},
		"a reader outside":    {func(t *Node) []*Node { return []*Node{mul(t, sigmoid(t)), sigmoid(t)} }, false},
		"another operator":    {func(t *Node) []*Node { return []*Node{Binary(kernel.Div, t, sigmoid(t))} }, false},
		"a leaf for a result": {func(*Node) []*Node { return []*Node{mul(x, sigmoid(x))} }, false},
	} {
		inner := tanh()
		roots := c.roots(inner)
		readers := readersOf(roots...)
		out := gate().apply(graph.StepOf(roots[0]), &match{readers: readers})
		if (out != nil) != c.matches {
			t.Errorf("%s: the rule gave %v", name, out)
		}
		if out != nil && (graph.StepOf(out).In[0] != x || readers[x] != 1 || readers[inner] != 0) {
			t.Errorf("%s: the copy reads %v, and the readers are %v", name, graph.StepOf(out).In, readers)
		}
	}
}

func TestASumFusesIntoWhicheverNormHasNoOtherReader(t *testing.T) {
	x := leaves("x")[0]
	shared, private := BatchNormWith(x, nil, nil, nil, nil, 1), BatchNormWith(x, nil, nil, nil, nil, 2)
	sum := Binary(kernel.Add, shared, private)
	out := Rewrite(graph.StepOf(sum), readersOf(sum, Scale(shared, 2)))
	if out == nil {
		t.Fatal("no rule applies")
	}
	if op, step := graph.MadeBy[PlaneNormOp](out); op.Epsilon != 2 || !op.Residual || step.In[5] != shared {
		t.Errorf("the sum became %+v", op)
	}
}

func TestAProductReadsATransposedMatrixInPlace(t *testing.T) {
	in := leaves("x", "w")
	y := Linear(in[0], Permute(in[1], 1, 0), nil)
	out := Rewrite(graph.StepOf(y), readersOf(y))
	if out == nil {
		t.Fatal("no rule applies")
	}
	if _, step := graph.MadeBy[MatMulTOp](out); step == nil || !slices.Equal(step.In, in) {
		t.Errorf("the product became %v", out)
	}
}
