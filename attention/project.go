package attention

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// The three projections.
const (
	ofQueries = iota
	ofKeys
	ofValues
)

func widths(g kernel.AttentionGeometry) []int {
	q, k, v := g.Widths()
	return []int{q, k, v}
}

// projected applies a projection, and checks that it gives so many features for each step.
func projected(s *nn.Scope, name string, l nn.Layer, x *nn.Node, width int) *nn.Node {
	y := apply(s, name, l, x)
	if got, want := graph.SpecOf(y).Shape, []int{x.Shape()[0], x.Shape()[1], width}; !slices.Equal(got, want) {
		fail.Shape.With("%s gives shape %v, want %v", name, got, want)
	}
	return y
}

// productOf returns the weight and the optional bias, if y is no more than a dense layer's output for x.
func productOf(y, x *nn.Node) (weight, bias *nn.Node) {
	if op, step := graph.MadeBy[ops.LinearOp](y); step != nil && step.In[0] == x && op.Fn == kernel.Identity {
		return step.In[1], step.In[2]
	}
	return nil, nil
}

// project returns the queries, the keys or the values. Of a dense InProj it computes only that part.
func (m *MultiHead) project(s *nn.Scope, which int, x *nn.Node, g kernel.AttentionGeometry) *nn.Node {
	if m.InProj == nil {
		name, layer := [...]string{"q_proj", "k_proj", "v_proj"}[which], [...]nn.Layer{m.QProj, m.KProj, m.VProj}[which]
		return projected(s, name, layer, x, widths(g)[which])
	}
	part := func(n *nn.Node) *nn.Node {
		if n == nil {
			return nil
		}
		from := 0
		for _, width := range widths(g)[:which] {
			from += width
		}
		return ops.Slice(n, -1, from, from+widths(g)[which])
	}
	all := m.projectAll(s, x, g)
	if weight, bias := productOf(all, x); weight != nil {
		return ops.Linear(x, part(weight), part(bias))
	}
	return part(all)
}

// projectAll returns the three side by side. Separate dense layers become one product.
func (m *MultiHead) projectAll(s *nn.Scope, x *nn.Node, g kernel.AttentionGeometry) *nn.Node {
	if m.InProj != nil {
		if m.QProj != nil || m.KProj != nil || m.VProj != nil {
			fail.With("it has both InProj and separate projections; set one kind to nil")
		}
		q, k, v := g.Widths()
		return projected(s, "in_proj", m.InProj, x, q+k+v)
	}
	var outputs, weights, biases [3]*nn.Node
	for which := range outputs {
		outputs[which] = m.project(s, which, x, g)
		weights[which], biases[which] = productOf(outputs[which], x)
	}
	// Weights that may change are joined in each run, which a stream's few steps would not repay.
	if slices.Contains(weights[:], nil) || s.Streaming() && !core(s).Frozen() {
		return ops.Concat(-1, outputs[:]...)
	}
	if biases == [3]*nn.Node{} {
		return ops.Linear(x, core(s).SideBySide(weights[:]...), nil)
	}
	for which, bias := range biases {
		if bias == nil {
			biases[which] = ops.Full(s.Graph(), x.Dtype(), 0, widths(g)[which:][:1])
		}
	}
	return ops.Linear(x, core(s).SideBySide(weights[:]...), core(s).SideBySide(biases[:]...))
}
