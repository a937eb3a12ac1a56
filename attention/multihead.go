package attention

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/layers"
)

// MultiHead projects its inputs, applies [Attend] and projects the result: PyTorch's
// MultiheadAttention with batch_first. As a layer it is self-attention on [batch, steps, width].
// The projections start as dense layers, and any layer of the same sizes may replace or wrap one.
// InProj's weight starts as nn.GlorotUniform, and its bias and OutProj's as zeros.
type MultiHead struct {
	// InProj gives the queries, the keys and the values side by side. It is nil under [Separate].
	// Its weight and bias are saved as "in_proj_weight" and "in_proj_bias".
	InProj              nn.Layer
	QProj, KProj, VProj nn.Layer // in its place
	OutProj             nn.Layer // from all heads to width
	QNorm, KNorm        nn.Layer // nil, or applied to [batch, steps, heads, depth] before rotary positions

	settings
	width, heads int
}

// NewMultiHead returns an attention layer. heads must divide width, unless there is a [HeadWidth].
func NewMultiHead(width, heads int, options ...Option) *MultiHead {
	var s settings
	for set := range option.Given(options) {
		set(&s)
	}
	return s.multiHead(width, heads)
}

func (c settings) multiHead(width, heads int) *MultiHead {
	m := &MultiHead{settings: c, width: width, heads: heads}
	depth := cmp.Or(c.headWidth, width/max(heads, 1))
	qWidth, kWidth := heads*depth, cmp.Or(c.groups, heads)*depth
	out := c.dense(qWidth, width)
	m.OutProj = out
	if c.separate {
		m.QProj, m.KProj, m.VProj = c.dense(width, qWidth), c.dense(width, kWidth), c.dense(width, kWidth)
		return m
	}
	in := c.dense(width, qWidth+2*kWidth)
	m.InProj, in.Weight.Init = in, nn.GlorotUniform()
	if !c.noBias {
		in.Bias.Init, out.Bias.Init = nil, nil
	}
	return m
}

func (c settings) dense(in, out int) *layers.Dense {
	if c.noBias {
		return layers.NewDense(in, out, layers.NoBias())
	}
	return layers.NewDense(in, out)
}

// Params implements nn.Layer.
func (m *MultiHead) Params() []nn.NamedParam {
	all := nn.ParamsOf(m)
	for i, p := range all {
		if p.Name == "in_proj.weight" || p.Name == "in_proj.bias" {
			all[i].Name = strings.Replace(p.Name, ".", "_", 1)
		}
	}
	return all
}

// Forward implements nn.Layer.
func (m *MultiHead) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return m.Run(s, x, x, x, nil) }

// ForwardAll implements nn.Network. Its inputs are x; or query and memory; or query, key and value.
// Lengths may follow any of these.
func (m *MultiHead) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	in, lengths := splitInputs(inputs, 1, 3, 1)
	return []*nn.Node{nn.Must(m.Run(s, in[0], in[min(1, len(in)-1)], in[len(in)-1], lengths[0]))}, nil
}

// splitInputs returns the leading sequences, and the lengths after them, padded with nil.
func splitInputs(inputs []*nn.Node, fewest, most, mostLengths int) (sequences, lengths []*nn.Node) {
	graph.Require(inputs...)
	n := min(len(inputs), most)
	for n > fewest && (inputs[n-1].Dims() == 1 || dtype.IsIndex(inputs[n-1].Dtype())) {
		n--
	}
	if n < fewest || len(inputs)-n > mostLengths {
		fail.With("got %d inputs, want at least %d and at most %d sequences, then at most %d of lengths",
			len(inputs), fewest, most, mostLengths)
	}
	lengths = make([]*nn.Node, mostLengths)
	copy(lengths, inputs[n:])
	return inputs[:n], lengths
}

// Run has query [batch, queries, width] attend to key and value [batch, keys, width], and returns
// [batch, queries, width]. lengths is nil, or [batch] integers that count each sequence's keys.
// The padding past them may be anything finite.
func (m *MultiHead) Run(s *nn.Scope, query, key, value, lengths *nn.Node) (*nn.Node, error) {
	return m.RunMasked(s, query, key, value, Mask{Lengths: lengths})
}

// RunMasked is Run with any mask. The layer's options fill in the fields that it leaves unset.
func (m *MultiHead) RunMasked(s *nn.Scope, query, key, value *nn.Node, mask Mask) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	if query != key || key != value {
		return m.toMemory(s, query, key, value, mask), nil
	}
	m.checkMade()
	return m.toItself(s, tamed(s, "query", query, m.width, mask), mask), nil
}

// Weights returns the [Weights] with which RunMasked would mix the values: [batch, heads, queries, keys].
func (m *MultiHead) Weights(s *nn.Scope, query, key *nn.Node, mask Mask) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	a, g := m.settle(s, query, key, mask)
	if s.Streaming() && query == key {
		fail.With("a stream does not give the weights of self-attention; run the model on the whole sequence")
	}
	bounded := tamed(s, "key", key, m.width, mask)
	if query == key {
		query = bounded
	}
	return a.Weights(m.queries(s, query, a, g), m.keys(s, bounded, g), m.heads), nil
}

func (m *MultiHead) checkMade() {
	fail.UnlessMade(m != nil && (m.width != 0 || m.heads != 0), "attention.NewMultiHead")
}

// settle checks the inputs, and merges the options into the mask.
func (m *MultiHead) settle(s *nn.Scope, query, key *nn.Node, mask Mask) (ops.Attention, kernel.AttentionGeometry) {
	m.checkMade()
	a := ops.Attention(mask)
	a.Causal, a.Window, a.Scale, a.Groups = a.Causal || m.causal, cmp.Or(a.Window, m.window), cmp.Or(a.Scale, m.scale), m.groups
	ops.CheckRate(m.dropout)
	if a.Dropout == 0 && m.dropout > 0 && s.Training() {
		a.Dropout, a.Key = m.dropout, s.Key()
	}
	g := kernel.AttentionGeometry{Heads: m.heads, Depth: m.headWidth}
	if m.headWidth == 0 || m.heads < 1 {
		g.Depth = ops.HeadDepth(m.width, m.heads)
	}
	g.Groups, g.ValueDepth = a.GroupsOf(m.heads), g.Depth
	if mask.Groups != 0 && mask.Groups != g.Groups {
		fail.With("the mask has %d groups, but the layer %d", mask.Groups, g.Groups)
	}
	g.Batch, g.Queries = checkSequences("query", query, m.width)
	_, g.Keys = checkSequences("key", key, m.width)
	return a, a.Settle(g)
}

// toItself is self-attention, on the queries, keys and values side by side.
func (m *MultiHead) toItself(s *nn.Scope, x *nn.Node, mask Mask) *nn.Node {
	if m.rotary != nil && mask.Offsets != nil && !s.Streaming() { // the queries turn by other angles than the keys
		return m.toMemory(s, x, x, x, mask)
	}
	a, g := m.settle(s, x, x, mask)
	packed := m.projectAll(s, x, g)
	ops.RequireFloats(packed)
	if m.QNorm != nil || m.KNorm != nil {
		parts := ops.Split(packed, -1, widths(g)...)
		packed = ops.Concat(-1, normHeads(s, "q_norm", m.QNorm, parts[0], g.Heads),
			normHeads(s, "k_norm", m.KNorm, parts[1], g.Groups), parts[2])
	}
	if m.rotary != nil {
		packed = m.rotary.turn(s, packed, g.Heads+g.Groups, g.Depth, nil)
	}
	return apply(s, "out_proj", m.OutProj, attendPacked(s, a, g, packed))
}

// toMemory is attention to other sequences. A stream projects a memory from Scope.Once only once.
func (m *MultiHead) toMemory(s *nn.Scope, query, key, value *nn.Node, mask Mask) *nn.Node {
	a, g := m.settle(s, query, key, mask)
	if s.Streaming() && (query == key || a.Causal || a.Window > 0 || m.rotary != nil) {
		fail.With("a stream caches only where query, key and value are one node; " +
			"other attention needs keys of another sequence, and cannot be causal or have a window or rotary positions")
	}
	k := onceIfFixed(s, key, func() *nn.Node { return m.keys(s, tamed(s, "key", key, m.width, mask), g) })
	v := onceIfFixed(s, value, func() *nn.Node { return m.project(s, ofValues, tamed(s, "value", value, m.width, mask), g) })
	return apply(s, "out_proj", m.OutProj, a.Apply(m.queries(s, query, a, g), k, v, m.heads))
}

func (m *MultiHead) queries(s *nn.Scope, x *nn.Node, a ops.Attention, g kernel.AttentionGeometry) *nn.Node {
	q := normHeads(s, "q_norm", m.QNorm, m.project(s, ofQueries, x, g), g.Heads)
	if m.rotary == nil {
		return q
	}
	if g.Shift != 0 {
		a.Offsets = wholeNumber(x, g.Shift)
	}
	return m.rotary.turn(s, q, g.Heads, g.Depth, a.Offsets)
}

func (m *MultiHead) keys(s *nn.Scope, x *nn.Node, g kernel.AttentionGeometry) *nn.Node {
	k := normHeads(s, "k_norm", m.KNorm, m.project(s, ofKeys, x, g), g.Groups)
	if m.rotary == nil {
		return k
	}
	return m.rotary.turn(s, k, g.Groups, g.Depth, nil)
}

// normHeads applies a norm, if there is one, to each head of x.
func normHeads(s *nn.Scope, name string, norm nn.Layer, x *nn.Node, heads int) *nn.Node {
	if norm == nil {
		return x
	}
	shape := graph.SpecOf(x).Shape
	return ops.Reshape(apply(s, name, norm, ops.Reshape(x, shape[0], shape[1], heads, shape[2]/heads)), shape...)
}

func apply(s *nn.Scope, name string, l nn.Layer, x *nn.Node) *nn.Node {
	return nn.Must(s.Apply(name, l, x))
}

// String names the layer in errors and summaries: "MultiHead 128, 4 heads".
func (m *MultiHead) String() string { return m.describe("MultiHead") }

func (m *MultiHead) describe(kind string) string {
	if m == nil {
		return kind
	}
	return fmt.Sprintf("%s %d, %d heads", kind, m.width, m.heads)
}
