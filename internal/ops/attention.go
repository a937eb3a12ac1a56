package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// AttentionOp is scaled dot-product attention. Its inputs are the query, the key, the value, optional
// lengths and, for dropout, a random key. If the key and value are absent, the query holds all three side
// by side. Output 1 is the softmax's statistics, for the backward pass.
type AttentionOp struct {
	graph.ZeroIfEmpty                  // no keys
	Batch, Heads, Queries, Keys, Depth int
	Causal                             bool
	Rate                               float64 // of dropout
	Salt                               uint64
}

// The inputs of an attentionGradOp. An AttentionOp has those before attendY.
const (
	attendQuery = iota
	attendKey
	attendValue
	attendLengths
	attendRandom
	attendY
	attendSoftmax
	attendDY
)

func (AttentionOp) Name() string         { return "attention" }
func (AttentionOp) Memory() graph.Memory { return graph.Memory{Optional: []int{1}} }

func (op AttentionOp) Outputs(in []array.Spec) []array.Spec {
	like := in[attendQuery]
	return graph.Specs(like.WithShape(op.Batch, op.Queries, op.Heads*op.Depth), like.WithShape(op.Batch, op.Heads, 2, op.Queries))
}

func (op AttentionOp) arguments(in []kernel.Buffer, y, softmax kernel.Buffer) kernel.Attention {
	return kernel.Attention{
		Batch: op.Batch, Heads: op.Heads, Queries: op.Queries, Keys: op.Keys, Depth: op.Depth,
		Causal: op.Causal, Rate: op.Rate, Salt: op.Salt,
		In:      kernel.QKV{Q: in[attendQuery], K: in[attendKey], V: in[attendValue]},
		Lengths: in[attendLengths], Key: in[attendRandom], Y: y, Softmax: softmax,
	}
}

func (op AttentionOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Attend{Attention: op.arguments(in, out[0], out[1])})
}

func (op AttentionOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(attentionGradOp{forward: op}, slices.Concat(b.In, b.Out, b.Grad[:1])...)
}

// attentionGradOp returns the gradients of the query and, if they are there, of the key and value.
type attentionGradOp struct {
	graph.ZeroIfEmpty
	graph.FirstOrderOnly
	forward AttentionOp
}

func (attentionGradOp) Name() string { return "attention gradient" }

func (attentionGradOp) Outputs(in []array.Spec) []array.Spec {
	if in[attendKey].IsZero() {
		return in[:attendKey]
	}
	return in[:attendLengths]
}

func (op attentionGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.AttendGrad{Attention: op.forward.arguments(in, in[attendY], in[attendSoftmax]), DY: in[attendDY]}
	k.DIn.Q = out[0]
	if len(out) > 1 {
		k.DIn.K, k.DIn.V = out[1], out[2]
	}
	return kernel.Run(b, k)
}
