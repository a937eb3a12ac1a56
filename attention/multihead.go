package attention

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/layers"
)

// MultiHead projects its inputs, applies [Attend] and projects the result: PyTorch's
// MultiheadAttention with batch_first. As a layer it is self-attention on [batch, steps, width].
// InProjWeight starts as nn.GlorotUniform, and both biases as zeros.
type MultiHead struct {
	InProjWeight *nn.Param     // [3·width, width]: for the queries, the keys and the values
	InProjBias   *nn.Param     // [3·width], or nil
	OutProj      *layers.Dense // width to width

	settings
	width, heads int
}

// NewMultiHead returns an attention layer. heads must divide width.
func NewMultiHead(width, heads int, options ...Option) *MultiHead {
	var s settings
	for set := range option.Given(options) {
		set(&s)
	}
	return s.multiHead(width, heads)
}

func (c settings) multiHead(width, heads int) *MultiHead {
	m := &MultiHead{InProjWeight: nn.NewWeight(nn.GlorotUniform(), 3*width, width), OutProj: c.dense(width, width),
		settings: c, width: width, heads: heads}
	if !c.noBias {
		m.InProjBias, m.OutProj.Bias.Init = nn.NewParam(nil, 3*width), nil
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
func (m *MultiHead) Params() []nn.NamedParam { return nn.ParamsOf(m) }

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
func (m *MultiHead) Run(s *nn.Scope, query, key, value, lengths *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(m.InProjWeight != nil && m.OutProj != nil && (m.width != 0 || m.heads != 0), "attention.NewMultiHead")
	mask := ops.Attention{Causal: m.causal, Lengths: lengths}
	ops.CheckRate(m.dropout)
	if m.dropout > 0 && s.Training() {
		mask.Dropout, mask.Key = m.dropout, s.Key()
	}
	checkSequences("query", query, m.width)
	checkSequences("value", value, m.width)
	g := mask.Geometry(query, key, value, m.heads)
	weight, bias := s.MatrixT(m.InProjWeight), s.Param(m.InProjBias)
	var in [3]*nn.Node
	if query == key && key == value {
		return m.OutProj.Forward(s, mask.ApplyPacked(g, ops.Linear(query, weight, bias)))
	} else {
		weights, biases := m.thirds(weight), m.thirds(bias)
		for i, x := range []*nn.Node{query, key, value} {
			in[i] = ops.Linear(x, weights[i], biases[i])
		}
	}
	return m.OutProj.Forward(s, mask.Apply(in[0], in[1], in[2], m.heads))
}

func (m *MultiHead) thirds(n *nn.Node) []*nn.Node {
	if n == nil {
		return make([]*nn.Node, 3)
	}
	return ops.Split(n, -1, m.width, m.width, m.width)
}

// String names the layer in errors and summaries: "MultiHead 128, 4 heads".
func (m *MultiHead) String() string { return m.describe("MultiHead") }

func (m *MultiHead) describe(kind string) string {
	if m == nil {
		return kind
	}
	return fmt.Sprintf("%s %d, %d heads", kind, m.width, m.heads)
}
