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
	implement(floats, (*queue).attendBiasGrad)
}

// attention is Attention in attention.cu.
type attention struct {
	batch, heads, groups, queries, keys, depth, valueDepth int

	shift, behind, ahead     int
	scale, sharpness         float64
	q, k, v, y               kernel.Headed
	softmax                  kernel.Buffer
	lengths, starts, offsets indices
	bias                     kernel.Buffer
	biasStrides              [4]int
	key                      kernel.Buffer
	salt                     uint64
	threshold                uint32
	boost                    float64
}

func (q *queue) attention(k kernel.Attention) attention {
	queries, keys, values := k.Apart(k.In)
	behind, ahead := k.Reach()
	return attention{k.Batch, k.Heads, k.Groups, k.Queries, k.Keys, k.Depth, k.ValueDepth,
		k.Shift, behind, ahead, k.Scale, k.Sharpness(), queries, keys, values, k.Output(k.Y), k.Softmax,
		q.indices(k.Lengths), q.indices(k.Starts), q.indices(k.Offsets), k.Bias, k.BiasStrides,
		k.Key, k.Salt, uint32(k.Rate * (1 << 32)), 1 / (1 - k.Rate)}
}

// attentionKernels each give a block `span` columns of a head. A deeper head repeats its scores for each span.
type attentionKernels struct {
	span                        int
	forward, queryGrad, keyGrad string
}

func attentionKernelsFor(k kernel.Attention) attentionKernels {
	single, depth := k.Elem() == tensor.Float32, max(k.Depth, k.ValueDepth)
	switch {
	case single && depth <= 32:
		return attentionKernels{32, "attention.attend32", "attention.attend_query_grad32", "attention.attend_key_grad32"}
	case single && depth > 64:
		return attentionKernels{128, "attention.attend128", "attention.attend_query_grad128", "attention.attend_key_grad128"}
	}
	return attentionKernels{64, "attention.attend64", "attention.attend_query_grad64", "attention.attend_key_grad64"}
}

// attentionGrid has a block for each Job of attention.cu, with room for two panels and a tile.
func (q *queue) attentionGrid(dt kernel.Dtype, heads, spans, positions int) grid {
	const side, pitch, panelBytes = 64, 68, 128
	g := q.blocks(heads * spans * ints.CeilDiv(positions, side))
	g.sharedBytes = pitch * (2*panelBytes + side*int(dt.Size()))
	return g
}

func (q *queue) attend(k kernel.Attend) {
	kernels := attentionKernelsFor(k.Attention)
	size := q.attentionGrid(k.Elem(), k.Batch*k.Heads, ints.CeilDiv(k.ValueDepth, kernels.span), k.Queries)
	q.launch(kernels.forward, k.Elem(), size, q.attention(k.Attention))
}

// attentionMeans returns the two numbers for each query and head that every gradient starts from.
func (q *queue) attentionMeans(a attention, dy kernel.Buffer) kernel.Buffer {
	rows := a.batch * a.heads * a.queries
	means := q.scratch(dy.Dtype, 2*rows)
	q.launch("attention.attend_means", dy.Dtype, q.rows(rows, a.valueDepth), a, dy, means)
	return means
}

func (q *queue) attendGrad(k kernel.AttendGrad) {
	kernels, a := attentionKernelsFor(k.Attention), q.attention(k.Attention)
	means, dy := q.attentionMeans(a, k.DY), k.Output(k.DY)
	dq, dk, dv := k.Apart(k.DIn)
	size := q.attentionGrid(k.Elem(), k.Batch*k.Heads, ints.CeilDiv(k.Depth, kernels.span), k.Queries)
	q.launch(kernels.queryGrad, k.Elem(), size, a, dy, means, dq)
	size = q.attentionGrid(k.Elem(), k.Batch*k.Groups, ints.CeilDiv(max(k.Depth, k.ValueDepth), kernels.span), k.Keys)
	q.launch(kernels.keyGrad, k.Elem(), size, a, dy, means, dk, dv)
}

func (q *queue) attendBiasGrad(k kernel.AttendBiasGrad) {
	a, own := q.attention(k.Attention), k.BiasShape()
	q.launch("attention.attend_bias_grad", k.Elem(), q.attentionGrid(k.Elem(), own[0]*own[1], 1, k.Keys),
		a, k.Output(k.DY), q.attentionMeans(a, k.DY), k.DBias, own[0], own[1])
}
