//go:build gpu

package cuda

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).attend)
	implement(floats, (*queue).attendGrad)
	implement(floats, (*queue).attendBiasGrad)
}

// attention is Attention in attention.cuh.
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
	span, threads, sharedBytes            int
	forward, queryGrad, keyGrad, biasGrad string
}

// attentionSide is SIDE in attention_tiles.cuh.
const attentionSide = 64

// plainAttention describes the kernels of Plain in attention.cu.
func plainAttention(span, elemBytes int) *attentionKernels {
	const pitch, panelBytes = attentionSide + 4, 128
	name := func(pass string) string { return fmt.Sprint("attention.attend", pass, span) }
	return &attentionKernels{span, block, pitch * (2*panelBytes + attentionSide*elemBytes),
		name(""), name("_query_grad"), name("_key_grad"), "attention.attend_bias_grad"}
}

// tensorCoreAttention describes those of TensorCores in attention_sm80.cu.
func tensorCoreAttention(span int) *attentionKernels {
	const pitchBytes = 40 * 4
	name := func(pass string) string { return fmt.Sprint("attention_sm80.attend", pass, "_tf32_", span) }
	return &attentionKernels{span, 4 * warp, attentionSide * pitchBytes,
		name(""), name("_query_grad"), name("_key_grad"), "attention_sm80.attend_bias_grad_tf32"}
}

// Each list is in order of span.
var (
	attentionIn32   = []*attentionKernels{plainAttention(32, 4), plainAttention(64, 4), plainAttention(128, 4)}
	attentionIn64   = []*attentionKernels{plainAttention(64, 8)}
	attentionInTF32 = []*attentionKernels{tensorCoreAttention(64), tensorCoreAttention(128)}
)

// attentionKernelsFor gives all passes the same rounding, as the gradients compute the scores again.
func (q *queue) attentionKernelsFor(k *kernel.Attention) *attentionKernels {
	choices := attentionIn32
	if k.Elem() == tensor.Float64 {
		choices = attentionIn64
	} else if q.tensorCores || q.rounds(k.MayRound) && !q.noTF32 {
		choices = attentionInTF32
	}
	for _, kernels := range choices {
		if max(k.Depth, k.ValueDepth) <= kernels.span {
			return kernels
		}
	}
	return choices[len(choices)-1]
}

// attentionGrid has a block for each Job of attention_tiles.cuh, whose results are [positions, width] for each head.
func (q *queue) attentionGrid(kernels *attentionKernels, heads, positions, width int) grid {
	g := q.blocks(heads * ints.CeilDiv(positions, attentionSide) * ints.CeilDiv(width, kernels.span))
	g.threads[0], g.sharedBytes = kernels.threads, kernels.sharedBytes
	return g
}

// maxFewQueries is the most that attendFew takes. It reads the keys once for each.
const maxFewQueries = 4

func (q *queue) attend(k kernel.Attend) {
	if k.Queries <= maxFewQueries && k.Softmax.IsZero() && k.Key.IsZero() {
		q.attendFew(k)
	} else {
		q.attendInTiles(k)
	}
}

func (q *queue) attendInTiles(k kernel.Attend) {
	kernels := q.attentionKernelsFor(&k.Attention)
	size := q.attentionGrid(kernels, k.Batch*k.Heads, k.Queries, k.ValueDepth)
	q.launch(kernels.forward, k.Elem(), size, q.attention(k.Attention))
}

// attendFew shares out the keys of each query. It sizes its work by a cache's capacity, so that a replay fits any length.
func (q *queue) attendFew(k kernel.Attend) {
	a := q.attention(k.Attention)
	each := ints.CeilDiv(min(k.Keys, a.behind+1+a.ahead), warp)
	count := k.Batch * k.Heads * k.Queries * each
	parts := q.scratch(k.Elem(), count*(2+k.ValueDepth))
	q.launch("attention_few.attend_parts", k.Elem(), q.rows(count, warp), a, parts, each)
	q.launch("attention_few.join_parts", k.Elem(), q.flat(k.Y.Len), a, parts, each)
}

// attentionMeans returns the two numbers for each query and head that every gradient starts from.
func (q *queue) attentionMeans(a attention, dy kernel.Buffer) kernel.Buffer {
	rows := a.batch * a.heads * a.queries
	means := q.scratch(dy.Dtype, 2*rows)
	q.launch("attention.attend_means", dy.Dtype, q.rows(rows, a.valueDepth), a, dy, means)
	return means
}

func (q *queue) attendGrad(k kernel.AttendGrad) {
	kernels, a := q.attentionKernelsFor(&k.Attention), q.attention(k.Attention)
	means, dy := q.attentionMeans(a, k.DY), k.Output(k.DY)
	dq, dk, dv := k.Apart(k.DIn)
	size := q.attentionGrid(kernels, k.Batch*k.Heads, k.Queries, k.Depth)
	q.launch(kernels.queryGrad, k.Elem(), size, a, dy, means, dq)
	size = q.attentionGrid(kernels, k.Batch*k.Groups, k.Keys, max(k.Depth, k.ValueDepth))
	q.launch(kernels.keyGrad, k.Elem(), size, a, dy, means, dk, dv)
}

func (q *queue) attendBiasGrad(k kernel.AttendBiasGrad) {
	kernels, a, own := q.attentionKernelsFor(&k.Attention), q.attention(k.Attention), k.BiasShape()
	q.launch(kernels.biasGrad, k.Elem(), q.attentionGrid(kernels, own[0]*own[1], k.Keys, 1),
		a, k.Output(k.DY), q.attentionMeans(a, k.DY), k.DBias, own[0], own[1])
}
