//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement([]kernel.Dtype{tensor.Float32}, (*queue).quantise)
	implement([]kernel.Dtype{tensor.Uint8}, (*queue).byteConv)
	implement([]kernel.Dtype{tensor.Uint8}, (*queue).byteMaxPool)
}

// chunks is Chunks in eightbit.cu.
type chunks struct{ parts, n, count, size int }

func (q *queue) quantise(k kernel.Quantise) {
	if k.Ranges.IsZero() {
		q.launch("eightbit.to_bytes", tensor.Uint8, q.flat(k.X.Len), k.Y, k.X, k.X.Len, 1/k.Range.Scale, k.Range.Zero)
		return
	}
	const leastChunk, mostChunks = 32 * block, 128
	c := chunks{parts: k.Ranges.Len / 2, n: k.X.Len / (k.Ranges.Len / 2)}
	c.size = min(c.n, max(leastChunk, ints.CeilDiv(c.n, mostChunks)))
	c.count = ints.CeilDiv(c.n, c.size)
	extents, size := q.scratch(tensor.Float32, 2*c.parts*c.count), q.rows(c.parts*c.count, c.size)
	q.launch("eightbit.chunk_extents", tensor.Uint8, size, extents, k.X, c)
	q.launch("eightbit.quantise_chunks", tensor.Uint8, size, k.Y, k.Ranges, k.X, extents, c, k.Exact)
}

// byteConv is ByteConv in eightbit.cu.
type byteConv struct {
	g                                                  kernel.ConvGeometry
	rows, rowsPerRange, runLen, blocks, columns, width int
	x, ranges, w, totals, scale, bias, gain, shift     kernel.Buffer
	floatResidual, byteResidual, intY, floatY, byteY   kernel.Buffer
	residualGain, low, high                            float32
}

const (
	byteTileSide = 64 // SIDE in eightbit.cu
	mostThinRows = 8
)

// ifOf returns b if it has a type, and else no buffer.
func ifOf(dt kernel.Dtype, b kernel.Buffer) kernel.Buffer {
	if b.Dtype != dt {
		return kernel.Buffer{}
	}
	return b
}

func (q *queue) byteConv(k kernel.ByteConv) {
	low, high, limits := k.Fn.Bounds()
	if !limits && k.Y.Dtype != tensor.Int32 {
		q.byteConvThenMap(k)
		return
	}
	layout, rows := k.Panels(), k.Batch*k.Out.Volume()
	c := byteConv{
		k.ConvGeometry, rows, rows / (k.Ranges.Len / 2), layout.RunLen, layout.Terms() / kernel.BlockTerms, layout.Columns, layout.Width(),
		k.X, k.Ranges, k.W, k.Totals, k.Scale, k.Bias, k.Gain, k.Shift, ifOf(tensor.Float32, k.Residual), ifOf(tensor.Uint8, k.Residual),
		ifOf(tensor.Int32, k.Y), ifOf(tensor.Float32, k.Y), ifOf(tensor.Uint8, k.Y),
		k.ResidualGain, float32(low), float32(high),
	}
	switch {
	case layout.Depthwise:
		q.launch("eightbit.byte_depthwise", tensor.Uint8, q.flat(k.Y.Len), c)
	case rows <= mostThinRows:
		q.launch("eightbit.byte_rows", tensor.Uint8, q.blocks(rows*k.Groups*c.width/kernel.PanelColumns), c)
	default:
		tiles := ints.CeilDiv(rows, byteTileSide) * ints.CeilDiv(c.columns, byteTileSide) * k.Groups
		q.launch("eightbit.byte_tiles", tensor.Uint8, q.blocks(tiles), c)
	}
}

// byteConvThenMap is for a function that does more than limit its argument.
func (q *queue) byteConvThenMap(k kernel.ByteConv) {
	linear := k
	linear.Fn, linear.Gain, linear.Shift = kernel.Formula{}, kernel.Buffer{}, kernel.Buffer{}
	if k.Y.Dtype == tensor.Uint8 {
		linear.Y = q.scratch(tensor.Float32, k.Y.Len)
	}
	q.byteConv(linear)
	q.mapFunction(kernel.Map{Formula: k.Fn, Y: linear.Y, X: linear.Y})
	if linear.Y != k.Y || !k.Gain.IsZero() {
		q.launch("eightbit.rescale_channels", tensor.Uint8, q.flat(k.Y.Len),
			ifOf(tensor.Float32, k.Y), ifOf(tensor.Uint8, k.Y), linear.Y, k.Gain, k.Shift, k.Y.Len, k.OutChannels)
	}
}

func (q *queue) byteMaxPool(k kernel.ByteMaxPool) {
	q.launch("eightbit.byte_max_pool", tensor.Uint8, q.flat(k.Y.Len), k.Y, k.X, k.Window, k.Y.Len, k.Channels)
}
