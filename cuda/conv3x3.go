//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// These are HIGH, WIDE, FILTERS and SLIDE_WARPS in conv3x3.cu.
const patchHigh, patchWide, patchFilters, slideWarps = 2, 4, 8, 4

// images is Images in conv3x3.cu.
type images struct{ batch, height, width, inner, rows int }

// suitsPatches reports whether the pass is on float32, by 3×3 filters that keep the size of the image,
// and has the pixels and channels to fill most of a patch.
func (c *convolution) suitsPatches() bool {
	ones, written := kernel.Spatial{1, 1, 1}, c.OutChannels
	if c.pass == inputPass {
		written = c.InChannels
	}
	return c.dt == tensor.Float32 && c.narrow() && c.Groups == 1 && c.Kernel == kernel.Spatial{1, 3, 3} &&
		c.Stride == ones && c.Dilation == ones && c.PadBegin == kernel.Spatial{0, 1, 1} && c.In == c.Out &&
		c.In[0] == 1 && c.In[1] >= patchHigh && c.In[2] >= patchWide && written > 2 && (c.pass != weightPass || c.InChannels > 1)
}

func (q *queue) convolvePatches(c *convolution) {
	g := images{c.Batch, c.In[1], c.In[2], c.InChannels, c.OutChannels}
	rounds := ints.CeilDiv(g.batch*ints.CeilDiv(g.height, patchHigh)*ints.CeilDiv(g.width, patchWide), warp)
	slide, parts := "conv3x3.slide_ragged", "conv3x3.patch_parts_ragged"
	if g.width%patchWide == 0 && (c.x.Offset|c.y.Offset)%16 == 0 {
		slide, parts = "conv3x3.slide_whole", "conv3x3.patch_parts_whole"
	}
	if c.pass == weightPass {
		const manyRounds = 512 // for one thread, to bound rounding error
		jobs := ints.CeilDiv(g.inner, patchFilters) * ints.CeilDiv(g.rows, patchFilters)
		count := max(min(q.processors/jobs, rounds), ints.CeilDiv(rounds, manyRounds))
		shares := q.scratch(c.dt, count*g.rows*c.columns())
		q.launch(parts, untyped, grid{blocks: [3]int{jobs, count}, threads: [3]int{warp, patchFilters}}, shares, c.x, c.y, c.columns(), rounds, g)
		q.finishWeightGrad(c, shares, count)
		return
	}
	result, source := c.y, c.x
	if c.pass == inputPass {
		result, source, g.inner, g.rows = c.x, c.y, g.rows, g.inner
	}
	// Warps split the inner channels until there are enough to fill the device.
	const warpsInFlight, fewChannels = 6, 4
	rowTiles, split := ints.CeilDiv(g.rows, patchFilters), 1
	for split < slideWarps && split*rowTiles*rounds < warpsInFlight*q.processors && g.inner >= 2*split*fewChannels {
		split *= 2
	}
	size := grid{blocks: [3]int{rowTiles * ints.CeilDiv(rounds, slideWarps/split)}, threads: [3]int{warp, split, slideWarps / split}}
	q.launch(slide, untyped, size, result, source, c.w, c.bias, c.fn == kernel.ReLU, c.pass == inputPass, g)
	if c.fn != kernel.ReLU {
		q.finishConv(c, kernel.Buffer{}, c.fn)
	}
}
