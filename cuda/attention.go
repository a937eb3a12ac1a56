//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).attend)
	implement(floats, (*queue).attendGrad)
}

// attention is Attention in attention.cu.
type attention struct {
	batch, heads, queries, keys, depth int
	causal                             bool
	stride                             int
	scale                              float64
	in                                 kernel.QKV
	y, softmax                         kernel.Buffer
	lengths                            indices
	key                                kernel.Buffer
	salt                               uint64
	threshold                          uint32
	boost                              float64
}

func (q *queue) attention(k kernel.Attention) attention {
	in, stride := k.In.Apart(k.Width())
	return attention{k.Batch, k.Heads, k.Queries, k.Keys, k.Depth, k.Causal, stride, k.Scale(), in, k.Y, k.Softmax,
		q.indices(k.Lengths), k.Key, k.Salt, uint32(k.Rate * (1 << 32)), 1 / (1 - k.Rate)}
}

// attentionKernels each give a block `span` columns of a head. A deeper head repeats its scores for each span.
type attentionKernels struct {
	span                        int
	forward, queryGrad, keyGrad string
}

func attentionKernelsFor(k kernel.Attention) attentionKernels {
	switch single := k.Elem() == tensor.Float32; {
	case single && k.Depth <= 32:
		return attentionKernels{32, "attention.attend32", "attention.attend_query_grad32", "attention.attend_key_grad32"}
	case single && k.Depth > 64:
		return attentionKernels{128, "attention.attend128", "attention.attend_query_grad128", "attention.attend_key_grad128"}
	}
	return attentionKernels{64, "attention.attend64", "attention.attend_query_grad64", "attention.attend_key_grad64"}
}

// attentionGrid has a block for each Job of attention.cu, with room for two panels and a tile.
func (q *queue) attentionGrid(k kernel.Attention, span, positions int) grid {
	const side, pitch, panelBytes = 64, 68, 128
	g := q.blocks(k.Batch * k.Heads * ints.CeilDiv(k.Depth, span) * ints.CeilDiv(positions, side))
	g.sharedBytes = pitch * (2*panelBytes + side*int(k.Elem().Size()))
	return g
}

func (q *queue) attend(k kernel.Attend) {
	kernels := attentionKernelsFor(k.Attention)
	q.launch(kernels.forward, k.Elem(), q.attentionGrid(k.Attention, kernels.span, k.Queries), q.attention(k.Attention))
}

func (q *queue) attendGrad(k kernel.AttendGrad) {
	kernels, a := attentionKernelsFor(k.Attention), q.attention(k.Attention)
	means := q.scratch(k.Elem(), k.Batch*k.Heads*k.Queries)
	d, _ := k.DIn.Apart(k.Width())
	q.launch(kernels.queryGrad, k.Elem(), q.attentionGrid(k.Attention, kernels.span, k.Queries), a, k.DY, means, d.Q)
	q.launch(kernels.keyGrad, k.Elem(), q.attentionGrid(k.Attention, kernels.span, k.Keys), a, k.DY, means, d.K, d.V)
}
