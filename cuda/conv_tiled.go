//go:build gpu

package cuda

import (
	"math"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// These are ROWS, WIDTH and DEPTH in conv_tiled.cu.
const convRows, convWidth, convDepth = 8, 4 * warp, warp

// narrow reports whether the pass is on floats and its indices fit the 32 bits of the tiled kernels and of cuDNN.
func (c *convolution) narrow() bool {
	const maxPosition = 1 << 29
	for a, in := range c.In {
		if in+c.PadBegin[a]+c.PadEnd[a] >= maxPosition || c.Kernel[a]*max(c.Stride[a], c.Dilation[a]) >= maxPosition {
			return false
		}
	}
	return dtype.IsFloat(c.dt) && max(c.x.Len, c.w.Len, c.y.Len) <= math.MaxInt32
}

// fillsTiles reports whether a group has enough channels to share what a tile gathers.
func (c *convolution) fillsTiles() bool {
	switch c.pass {
	case forwardPass:
		return c.GroupOut() > 2
	case inputPass:
		return c.GroupIn() > 1
	default:
		return c.GroupOut() > directFilters && c.columns() > 3*directColumns
	}
}

// warpsFor returns how many warps a block should have for a product with these rows and so many
// jobs for each tile of them: all that fit, unless smaller blocks are needed to fill the device.
func (q *queue) warpsFor(dt kernel.Dtype, rows, jobs int) int {
	const fewWarps = 2
	most := 32 / int(dt.Size()) // MAX_WARPS in conv_tiled.cu
	for most > fewWarps && jobs*ints.CeilDiv(rows, most*convRows) < q.processors {
		most /= 2
	}
	needed := ints.CeilDiv(rows, convRows)
	return ints.CeilDiv(needed, ints.CeilDiv(needed, most))
}

// pass is Pass in conv_tiled.cu.
type pass struct {
	transposed             bool
	phases, source, result kernel.Spatial
	inner, rows            int
	innerStep, rowStep     int
	rowTiles, columnTiles  int
}

func (q *queue) convolveTiled(c *convolution) {
	if c.pass == weightPass {
		q.weightGradTiled(c)
		return
	}
	taps, filter := c.Kernel.Volume(), c.w.Len/c.OutChannels
	p := pass{phases: kernel.Spatial{1, 1, 1}, source: c.In, result: c.Out, inner: c.GroupIn(), rows: c.GroupOut(), innerStep: taps, rowStep: filter}
	result, source, columns := c.y, c.x, c.positions()
	if c.pass == inputPass {
		p = pass{transposed: true, source: c.Out, result: c.In, inner: c.GroupOut(), rows: c.GroupIn(), innerStep: filter, rowStep: taps}
		result, source, columns = c.x, c.y, c.Batch
		for a, in := range c.In {
			p.phases[a] = min(c.Stride[a], in)
			columns *= ints.CeilDiv(in, c.Stride[a])
		}
	}
	p.columnTiles = ints.CeilDiv(columns, convWidth)
	jobs := c.Groups * p.phases.Volume() * p.columnTiles
	warps := q.warpsFor(c.dt, p.rows, jobs)
	p.rowTiles = ints.CeilDiv(p.rows, warps*convRows)
	size := grid{blocks: [3]int{jobs * p.rowTiles}, threads: [3]int{warp, warps}}
	q.launch("conv_tiled.gather", c.dt, size, result, source, c.w, c.bias, c.fn == kernel.ReLU, p, c.ConvGeometry)
	if c.fn != kernel.ReLU {
		q.finishConv(c, kernel.Buffer{}, c.fn)
	}
}

// weightGradTiled splits the positions into spans, to fill the device and to bound rounding error.
func (q *queue) weightGradTiled(c *convolution) {
	const shortSpan, longSpan, warpsInFlight = 4 * convDepth, 1 << 15, 16
	jobs, positions := c.Groups*ints.CeilDiv(c.columns(), convWidth), c.positions()
	warps := q.warpsFor(c.dt, c.GroupOut(), jobs*ints.CeilDiv(positions, shortSpan))
	jobs *= ints.CeilDiv(c.GroupOut(), warps*convRows)
	wanted := max(warpsInFlight*q.processors/(jobs*warps), 1)
	span := ints.CeilDiv(min(max(ints.CeilDiv(positions, wanted), shortSpan), longSpan), convDepth) * convDepth
	count := ints.CeilDiv(positions, span)
	parts := q.scratch(c.dt, count*c.OutChannels*c.columns())
	size := grid{blocks: [3]int{jobs, count}, threads: [3]int{warp, warps}}
	q.launch("conv_tiled.weight_parts", c.dt, size, parts, c.x, c.y, c.columns(), span, c.ConvGeometry)
	q.finishWeightGrad(c, parts, count)
}
