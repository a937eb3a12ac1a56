package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// AttentionOp is scaled dot-product attention; [Attention] checks its operands and applies it. Output 1 is the
// softmax's statistics, for the backward pass. If it is Cached, the size of its key says how many Keys there are.
type AttentionOp struct {
	graph.ZeroIfEmpty // no keys
	kernel.AttentionGeometry
}

// The inputs of the gradients' ops. An AttentionOp has those before attendY, of which only the query is required.
const (
	attendQuery = iota
	attendKey
	attendValue
	attendBias
	attendLengths
	attendStarts
	attendOffsets
	attendRandom
	attendY
	attendSoftmax
	attendDY
)

func (AttentionOp) Name() string         { return "attention" }
func (AttentionOp) Memory() graph.Memory { return graph.Memory{Optional: []int{1}} }

func (op AttentionOp) Outputs(in []array.Spec) []array.Spec {
	like := in[attendQuery]
	return graph.Specs(like.WithShape(op.Batch, op.Queries, op.Heads*op.ValueDepth), like.WithShape(op.Batch, op.Heads, 2, op.Queries))
}

func (op AttentionOp) arguments(in []kernel.Buffer, y, softmax kernel.Buffer) kernel.Attention {
	if op.Cached {
		op.Keys = in[attendKey].Len / (op.Batch * op.Groups * op.Depth)
	}
	return kernel.Attention{
		AttentionGeometry: op.AttentionGeometry,
		In:                kernel.QKV{Q: in[attendQuery], K: in[attendKey], V: in[attendValue]},
		Lengths:           in[attendLengths], Starts: in[attendStarts], Offsets: in[attendOffsets],
		Bias: in[attendBias], Key: in[attendRandom], Y: y, Softmax: softmax,
	}
}

func (op AttentionOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Attend{Attention: op.arguments(in, out[0], out[1])})
}

func (op AttentionOp) Grad(b graph.Backward) []*Node {
	if op.Cached {
		fail.With("no gradient flows through a stream's cache")
	}
	grads, operands := make([]*Node, attendBias+1), slices.Concat(b.In, b.Out, b.Grad[:1])
	if slices.Contains(b.Need[:attendBias], true) {
		copy(grads, graph.ApplyAll(attentionGradOp{forward: op}, operands...))
	}
	if b.Need[attendBias] {
		grads[attendBias] = graph.Apply(attentionBiasGradOp{forward: op}, operands...)
	}
	return grads
}

// AttendsToOwnPast reports whether a step is causal attention whose keys are the steps of its queries, and no others.
func AttendsToOwnPast(step *graph.Step) bool {
	op, ok := step.Op.(AttentionOp)
	return ok && op.Causal && op.Queries == op.Keys && step.In[attendOffsets] == nil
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
	return in[:attendBias]
}

func (op attentionGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.AttendGrad{Attention: op.forward.arguments(in, in[attendY], in[attendSoftmax]), DY: in[attendDY]}
	k.DIn.Q = out[0]
	if len(out) > 1 {
		k.DIn.K, k.DIn.V = out[1], out[2]
	}
	return kernel.Run(b, k)
}

// attentionBiasGradOp returns the gradient of the bias.
type attentionBiasGradOp attentionGradOp

func (attentionBiasGradOp) Name() string                         { return "attention bias gradient" }
func (attentionBiasGradOp) Outputs(in []array.Spec) []array.Spec { return graph.Specs(in[attendBias]) }

func (op attentionBiasGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	err := kernel.Run(b, kernel.Fill{Dst: out[0]})
	if err != nil || op.forward.BiasStrides[3] == 0 { // a softmax does not notice what is added to all its scores
		return err
	}
	return kernel.Run(b, kernel.AttendBiasGrad{Attention: op.forward.arguments(in, in[attendY], in[attendSoftmax]),
		DY: in[attendDY], DBias: out[0]})
}

// AppendOp writes the new keys and values into their caches, in place, and returns how many each sequence then has.
// Its inputs are the queries, keys and values side by side, the two caches, the offsets and optional counts.
type AppendOp struct{ kernel.AttentionGeometry }

func (AppendOp) Name() string                         { return "cache" }
func (AppendOp) Outputs(in []array.Spec) []array.Spec { return graph.Specs(in[3]) }

func (op AppendOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	ofQueries, ofKeys, _ := op.Widths()
	k := kernel.Append{Cache: in[1], Src: in[0], Offsets: in[3], Counts: in[4], Ends: out[0],
		Batch: op.Batch, Steps: op.Queries, Heads: op.Groups, Depth: op.Depth, First: ofQueries}
	if err := kernel.Run(b, k); err != nil {
		return err
	}
	k.Cache, k.Depth, k.First = in[2], op.ValueDepth, ofQueries+ofKeys
	return kernel.Run(b, k)
}

// RunEmpty is for a piece of no steps.
func (AppendOp) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[3]})
}

// AttendCached has the queries in packed attend to the caches, once the AppendOp that gives ends has filled them.
func AttendCached(g kernel.AttentionGeometry, packed, keys, values, offsets, ends *Node) *Node {
	g.Cached, g.Shift = true, 0
	return graph.Apply(AttentionOp{AttentionGeometry: g}, packed, keys, values, nil, ends, nil, offsets, nil)
}
