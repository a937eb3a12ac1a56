//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).maxPool)
	implement(floats, (*queue).maxPoolGrad)
	implement(floats, (*queue).avgPool)
	implement(floats, (*queue).avgPoolGrad)
	implement(convTypes, (*queue).resample)
	implement(floats, (*queue).resampleGrad)
}

// pooling is the start of PoolGeometry in pool.cu.
type pooling struct {
	kernel.Window
	planes   int
	adaptive bool
}

func poolingOf(g *kernel.PoolGeometry) pooling { return pooling{g.Window, g.Planes, g.Adaptive} }

// spread is how each_output in pool.cu shares out the work. A thread finds its window once, and
// then takes every slots-th plane.
type spread struct{ slots, lanes int }

func (q *queue) spreadOver(planes, outputs, lanes int) (spread, grid) {
	const threadsInFlight = 2048
	slots := min(ints.CeilDiv(threadsInFlight*q.processors, outputs*lanes), planes)
	return spread{slots, lanes}, q.flat(slots * outputs * lanes)
}

// spreadWindows gives a large window a whole warp.
func (q *queue) spreadWindows(g *kernel.PoolGeometry) (spread, grid) {
	taps, lanes := g.Kernel.Volume(), 1
	if g.Adaptive {
		taps = g.In.Volume() / g.Out.Volume()
	}
	if taps >= warp {
		lanes = warp
	}
	return q.spreadOver(g.Planes, g.Out.Volume(), lanes)
}

func (q *queue) maxPool(k kernel.MaxPool) {
	s, size := q.spreadWindows(&k.PoolGeometry)
	q.launch("pool.max_pool", k.Elem(), size, k.Y, k.Winner, k.X, poolingOf(&k.PoolGeometry), s)
}

// gathers reports whether a pool's gradient needs the kernel that keeps its sums in order.
func (q *queue) gathers(g *kernel.PoolGeometry) bool {
	overlaps := false
	for a, out := range g.Out {
		if g.Adaptive {
			overlaps = overlaps || g.In[a]%out != 0
		} else {
			overlaps = overlaps || out > 1 && (g.Kernel[a]-1)*g.Dilation[a] >= g.Stride[a]
		}
	}
	return overlaps && !q.unordered
}

func (q *queue) maxPoolGrad(k kernel.MaxPoolGrad) {
	if q.gathers(&k.PoolGeometry) {
		s, size := q.spreadOver(k.Planes, k.In.Volume(), 1)
		q.launch("pool.max_pool_gather", k.Elem(), size, k.DX, k.DY, k.Winner, poolingOf(&k.PoolGeometry), s)
		return
	}
	q.fill(kernel.Fill{Dst: k.DX})
	q.launch("pool.max_pool_grad", k.Elem(), q.flat(k.DY.Len), k.DX, k.DY, k.Winner, k.DY.Len, k.In.Volume(), k.Out.Volume())
}

func (q *queue) avgPool(k kernel.AvgPool) {
	s, size := q.spreadWindows(&k.PoolGeometry)
	q.launch("pool.avg_pool", k.Elem(), size, k.Y, k.X, k.CountPad, poolingOf(&k.PoolGeometry), s)
}

func (q *queue) avgPoolGrad(k kernel.AvgPoolGrad) {
	if q.gathers(&k.PoolGeometry) {
		s, size := q.spreadOver(k.Planes, k.In.Volume(), 1)
		q.launch("pool.avg_pool_gather", k.Elem(), size, k.DX, k.DY, k.CountPad, poolingOf(&k.PoolGeometry), s)
		return
	}
	s, size := q.spreadWindows(&k.PoolGeometry)
	q.fill(kernel.Fill{Dst: k.DX})
	q.launch("pool.avg_pool_grad", k.Elem(), size, k.DX, k.DY, k.CountPad, poolingOf(&k.PoolGeometry), s)
}

func (q *queue) resample(k kernel.Resample) {
	switch s, size := q.spreadOver(k.Planes, k.Out.Volume(), 1); {
	case !k.Sampling.Interpolates():
		q.launch("pool.pick", wordFor(k.Elem()), size, k.Y, k.X, k.ResampleGeometry, s.slots)
	case dtype.IsFloat(k.Elem()):
		q.launch("pool.interpolate", k.Elem(), size, k.Y, k.X, k.ResampleGeometry, s.slots)
	default:
		q.failf("cannot interpolate elements of type %v", k.Elem())
	}
}

func (q *queue) resampleGrad(k kernel.ResampleGrad) {
	terms := k.Out.Volume() // an output reads an input once at most
	if k.Sampling == kernel.Reverse {
		terms = 1
	}
	q.addUpParts(k.DX, k.Planes, terms, func(dx sums, from, to int) {
		g := k.ResampleGeometry
		g.Planes = to - from
		s, size := q.spreadOver(g.Planes, g.Out.Volume(), 1)
		q.launch("pool.resample_grad", k.Elem(), size, dx, partsOf(k.DY, k.Planes, from, to), g, s.slots)
	})
}
