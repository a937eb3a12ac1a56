package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// spelledAttention finds softmax(scale·q·kᵀ + bias)·v, with or without: a mask that puts a huge negative
// number in place of scores, and zeros in place of the NaNs of a query that sees no key.
func spelledAttention() rule {
	plain := func(op BatchMatMulOp, s *graph.Step) bool {
		return !op.TransA && !op.TransB && op.k > 0 && dtype.IsFloat(s.Specs[0].Dtype) && len(s.Specs[0].Shape) <= 4
	}
	positive := func(v float64) bool { return v > 0 && !math.IsInf(v, 0) }
	p := attentionPattern{products: stepOf(plain), factor: numberThat(positive), divisor: numberThat(positive),
		bias: anyNode(), shown: anyNode(), hidden: anyNode(), filler: numberThat(func(v float64) bool { return v <= -1e30 })}
	where := func(condition, yes, no *pattern) *pattern { return stepOf[WhereOp](nil, condition, yes, no).pattern }

	scores := either(productOf(p.products.pattern, p.factor), quotientOf(p.products.pattern, p.divisor), p.products.pattern)
	scores = either(where(p.shown, perhapsAsIs(scores), p.filler), where(p.hidden, p.filler, perhapsAsIs(scores)), scores)
	scores = either(sumOf(scores, p.bias), scores)
	p.weights = stepOf(func(op SoftmaxOp, s *graph.Step) bool { return !op.Log && op.Axis == s.In[0].Dims()-1 }, scores).pattern

	isNaN := stepOf(func(op CompareOp, _ *graph.Step) bool { return op.Relation == kernel.NotEqual },
		perhapsAsIs(p.weights), perhapsAsIs(p.weights)).pattern
	isNaN = perhapsAsIs(perhaps[ConvertOp](nil, perhaps[ConvertOp](nil, isNaN)))
	mended := either(where(isNaN, numberNear(0), perhapsAsIs(p.weights)), p.weights)
	p.result = stepOf(plain, perhapsAsIs(mended))
	return rule{p.result.pattern, p.replace}
}

type attentionPattern struct {
	products, result                                      opPattern[BatchMatMulOp]
	weights, factor, divisor, bias, shown, hidden, filler *pattern
}

func (p attentionPattern) replace(m *match) *Node {
	_, first := p.products.in(m)
	_, second := p.result.in(m)
	if !graph.SpecOf(m.node(p.weights)).Equal(graph.SpecOf(m.node(p.products.pattern))) {
		return nil // a bias has added axes
	}
	all := headViews(m.readers, first[0], first[1], second[1])
	q, k, v := all[0], all[1], all[2]
	shown := p.shownIn(m)
	a := Attention{Scale: q.factor * k.factor, Bias: p.biasIn(m, shown)}
	if m.has(p.factor) {
		a.Scale *= m.number(p.factor)
	}
	if m.has(p.divisor) {
		a.Scale /= m.number(p.divisor)
	}
	g := a.Settle(kernel.AttentionGeometry{Batch: q.shape[0], Queries: q.shape[1], Heads: q.shape[2], Groups: q.shape[2],
		Depth: q.shape[3], Keys: k.shape[1], ValueDepth: v.shape[3]})
	if a.Bias != nil {
		g.BiasStrides = [4]int(BroadcastStrides(a.Bias.Shape(), scoresShape(g)))
	}
	in := make([]*Node, attendY)
	if in[attendBias] = a.Bias; shown == nil && arePacked(q, k, v) {
		in[attendQuery] = Reshape(q.base, g.Batch, g.Queries, -1)
	} else {
		in[attendQuery], in[attendKey], in[attendValue] = q.sideBySide(), k.sideBySide(), v.sideBySide()
	}
	if shown != nil {
		in[attendQuery] = withoutBlind(g, in[attendQuery], shown)
	}
	y := graph.Apply(spelledAttentionOp{AttentionOp{AttentionGeometry: g}}, in...)
	if second[1].Dims() == 3 {
		return y
	}
	return Permute(Reshape(y, g.Batch, g.Queries, g.Heads, g.ValueDepth), 0, 2, 1, 3)
}

// shownIn returns the mask that is not 0 where a score is kept, or nil.
func (p attentionPattern) shownIn(m *match) *Node {
	switch {
	case m.has(p.shown):
		return p.withHeads(m, m.unrepeated(p.shown))
	case m.has(p.hidden):
		hidden := m.unrepeated(p.hidden)
		return p.withHeads(m, Compare(kernel.Equal, hidden, graph.Scalar(hidden, 0)))
	}
	return nil
}

// biasIn returns all that is added to the scores, or nil.
func (p attentionPattern) biasIn(m *match, shown *Node) (bias *Node) {
	if shown != nil { // the filler is so large that a score is lost in the sum
		bias = Where(shown, graph.Scalar(shown, 0), graph.Scalar(shown, m.number(p.filler)))
	}
	if m.has(p.bias) {
		return sum(bias, p.withHeads(m, m.node(p.bias)))
	}
	return bias
}

// withHeads gives an operand of the scores the axes [batch, heads, queries, keys].
func (p attentionPattern) withHeads(m *match, n *Node) *Node {
	shape := graph.SpecOf(n).Shape
	if m.node(p.weights).Dims() == 3 && len(shape) == 3 {
		return Unsqueeze(n, 1)
	}
	return Reshape(n, slices.Concat([]int{1, 1, 1, 1}[len(shape):], shape)...)
}

// withoutBlind zeroes the queries whose scores are all replaced, since no gradient flows through those.
func withoutBlind(g kernel.AttentionGeometry, query, shown *Node) *Node {
	sees := Permute(Unsqueeze(Any(shown, []int{3}), 3), 0, 2, 1, 3)
	heads := Reshape(query, g.Batch, g.Queries, g.Heads, g.Depth)
	return Reshape(Where(sees, heads, graph.Scalar(query, 0)), g.Batch, g.Queries, -1)
}

// unrepeated returns what p has matched, before any broadcast.
func (m *match) unrepeated(p *pattern) *Node {
	if _, s := graph.MadeBy[BroadcastOp](m.node(p)); s != nil {
		return s.In[0]
	}
	return m.node(p)
}

// spelledAttentionOp is an AttentionOp in place of separate ops, so it keeps their second derivatives.
type spelledAttentionOp struct{ AttentionOp }

func (op spelledAttentionOp) Grad(b graph.Backward) []*Node {
	if b.Need[attendBias] {
		return gradOfComposed(b, func(in []*Node) []*Node { return []*Node{spellAttention(op.AttentionGeometry, in)} })
	}
	backward := spelledAttentionGradOp{attentionGradOp{forward: op.AttentionOp}}
	return graph.ApplyAll(backward, slices.Concat(b.In, b.Out, b.Grad[:1])...)
}

type spelledAttentionGradOp struct{ attentionGradOp }

func (op spelledAttentionGradOp) Grad(b graph.Backward) []*Node {
	return gradOfComposed(b, func(in []*Node) []*Node {
		return graph.Backpropagate([]*Node{spellAttention(op.forward.AttentionGeometry, in)}, in[attendDY:], in[:len(b.Out)])
	})
}

// spellAttention computes a spelledAttentionOp in separate ops.
func spellAttention(g kernel.AttentionGeometry, in []*Node) *Node {
	operands := in[:attendBias]
	if in[attendKey] == nil {
		q, k, v := g.Widths()
		operands = Split(in[attendQuery], -1, q, k, v)
	}
	weights := Attention{Scale: g.Scale, Bias: in[attendBias]}.Weights(operands[0], operands[1], g.Heads)
	values := Permute(Reshape(operands[2], g.Batch, g.Keys, g.Heads, g.ValueDepth), 0, 2, 1, 3)
	return Reshape(Permute(BatchMatMul(weights, values), 0, 2, 1, 3), g.Batch, g.Queries, g.Heads*g.ValueDepth)
}
