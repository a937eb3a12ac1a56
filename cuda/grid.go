//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).gridSample)
	implement(floats, (*queue).gridSampleGrad)
}

func (q *queue) gridSample(k kernel.GridSample) {
	q.overSamples("grid.grid_sample", k.GridGeometry, k.Y, k.X, k.Grid)
}

func (q *queue) gridSampleGrad(k kernel.GridSampleGrad) {
	q.fill(kernel.Fill{Dst: k.DX})
	q.overSamples("grid.grid_sample_grad", k.GridGeometry, k.DX, k.DY, k.Grid)
}

func (q *queue) overSamples(name string, g *kernel.GridGeometry, dst, src, points kernel.Buffer) {
	const run = 8 // the channels that share the work of finding a point's taps
	q.launch(name, dst.Dtype, q.flat(g.Batch*ints.CeilDiv(g.Channels, run)*g.Points), dst, src, points, *g, g.Plane(), run)
}
