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
	g := k.GridGeometry
	q.launch("grid.grid_sample", k.Y.Dtype, q.overSamples(g), k.Y, k.X, k.Grid, *g, g.Plane(), channelRun)
}

func (q *queue) gridSampleGrad(k kernel.GridSampleGrad) {
	const maxTaps = 4 * 4 * 4
	q.addUpParts(k.DX, k.Batch, k.Points*maxTaps, func(dx sums, from, to int) {
		g := *k.GridGeometry
		g.Batch = to - from
		dy, points := partsOf(k.DY, k.Batch, from, to), partsOf(k.Grid, k.Batch, from, to)
		q.launch("grid.grid_sample_grad", k.DX.Dtype, q.overSamples(&g), dx, dy, points, g, g.Plane(), channelRun)
	})
}

// channelRun is how many channels share the work of finding a point's taps.
const channelRun = 8

func (q *queue) overSamples(g *kernel.GridGeometry) grid {
	return q.flat(g.Batch * ints.CeilDiv(g.Channels, channelRun) * g.Points)
}
