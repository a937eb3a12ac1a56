// Package spatial pools and resamples floats.
//
// Each of these maps treats all planes alike, and can be done one axis after another. So a group of
// planes is interleaved, one to a vector lane, and goes through a pass for each axis, whatever its geometry.
// Images with short windows, and padded ones, skip the interleaving.
package spatial

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

// grain is the elements that make a part worth handing to another core.
const grain = 1 << 14

// Register gives host the pooling and resampling kernels for T.
func Register[T kernel.Float](host *kernel.Backend) {
	k, dt := kernels[T]{direct.New(host, arith.Floats[T]())}, dtype.Of[T]()
	kernel.Implement(host, dt, k.maxPool)
	kernel.Implement(host, dt, k.maxPoolGrad)
	kernel.Implement(host, dt, k.avgPool)
	kernel.Implement(host, dt, k.avgPoolGrad)
	kernel.Implement(host, dt, func(k kernel.Resample) error {
		if isDoubling[T](&k.ResampleGeometry) {
			return bySquares(fillSquaresVector[T], k.X, k.Y, k.In[2], 1)
		}
		if isPadding(&k.ResampleGeometry) {
			return pad[T](k.ResampleGeometry, k.Y, k.X, false)
		}
		return sampling[T](k.ResampleGeometry).apply(k.Y, k.X, false)
	})
	kernel.Implement(host, dt, func(k kernel.ResampleGrad) error {
		if isDoubling[T](&k.ResampleGeometry) {
			return bySquares(sumSquaresVector[T], k.DX, k.DY, k.In[2], 1)
		}
		if isPadding(&k.ResampleGeometry) {
			return pad[T](k.ResampleGeometry, k.DX, k.DY, true)
		}
		return sampling[T](k.ResampleGeometry).apply(k.DX, k.DY, true)
	})
}

// kernels leaves a geometry in which some window is all padding to the direct kernels.
type kernels[T kernel.Float] struct{ direct *direct.Kernels[T] }

func hasEmptyWindow(g *kernel.PoolGeometry) bool {
	for a, n := range g.Out {
		for o := range n {
			if g.Taps(a, o).Count == 0 {
				return true
			}
		}
	}
	return false
}

// isGlobal reports whether the only window is the whole plane, without padding.
func isGlobal(g *kernel.PoolGeometry) bool {
	for a, n := range g.In {
		if taps := g.Taps(a, 0); g.Out[a] > 1 || taps.Count != n || taps.Padded != n {
			return false
		}
	}
	return true
}

// isSmallGlobal reports whether a call for each plane would cost about as much as its sum.
func isSmallGlobal[T kernel.Float](g *kernel.PoolGeometry) bool {
	return isa.Vector && isGlobal(g) && g.In.Volume() >= isa.Lanes[T]() && g.In.Volume() <= 256
}

// isSquares reports whether the windows are whole 2x2 squares side by side, a vector of them or more to a row.
func isSquares[T kernel.Float](g *kernel.PoolGeometry) bool {
	square := kernel.Spatial{1, 2, 2}
	return isa.Vector && !g.Adaptive && g.Kernel == square && g.Stride == square && g.Dilation == kernel.Spatial{1, 1, 1} &&
		g.PadBegin == kernel.Spatial{} && g.In[0] == 1 && g.Out == kernel.Spatial{1, g.In[1] / 2, g.In[2] / 2} && g.Out[2] >= isa.Lanes[T]()
}

// isDoubling reports whether each element becomes such a square.
func isDoubling[T kernel.Float](g *kernel.ResampleGeometry) bool {
	return isa.Vector && g.Sampling == kernel.Nearest && g.Out == kernel.Spatial{g.In[0], 2 * g.In[1], 2 * g.In[2]} && g.In[2] >= isa.Lanes[T]()
}

// bySquares runs a kernel between small [rows, columns] and large [2·rows, 2·columns].
func bySquares[T kernel.Float](run func(small, large []T, rows, columns int, scale T), small, large kernel.Buffer, columns int, scale T) error {
	pool.For(small.Len/columns, grain/4/columns, func(from, to int) {
		run(kernel.Elems[T](small)[from*columns:], kernel.Elems[T](large)[4*from*columns:], to-from, columns, scale)
	})
	return nil
}

// eachPlane shares the planes of x among the cores.
func eachPlane[T kernel.Float](g *kernel.PoolGeometry, x kernel.Buffer, visit func(p int, plane []T)) error {
	size := g.In.Volume()
	pool.For(g.Planes, grain/size, func(from, to int) {
		for p := from; p < to; p++ {
			visit(p, kernel.Elems[T](x)[p*size:][:size])
		}
	})
	return nil
}

func (s kernels[T]) maxPool(k kernel.MaxPool) error {
	switch g, y, winners := &k.PoolGeometry, kernel.Elems[T](k.Y), kernel.Elems[int32](k.Winner); {
	case isGlobal(g):
		return eachPlane(g, k.X, func(p int, plane []T) {
			at := vec.ArgMax(plane)
			if y[p] = plane[at]; winners != nil {
				winners[p] = int32(at)
			}
		})
	case isSquares[T](g):
		x, rows, in, out := kernel.Elems[T](k.X), g.Out[1], g.In.Volume(), g.Out.Volume()
		pool.For(g.Planes, grain/in, func(from, to int) {
			for p := from; p < to; p++ {
				maxOfSquaresVector(y[p*out:], x[p*in:], winners[min(p*out, len(winners)):], rows, g.Out[2], g.In[2])
			}
		})
		return nil
	case hasEmptyWindow(g):
		return s.direct.MaxPool(k)
	default:
		return windows[T](g, false).largest(y, winners, kernel.Elems[T](k.X))
	}
}

func (kernels[T]) maxPoolGrad(k kernel.MaxPoolGrad) error {
	dy, winners, size := kernel.Elems[T](k.DY), kernel.Elems[int32](k.Winner), k.Out.Volume()
	return eachPlane(&k.PoolGeometry, k.DX, func(p int, dx []T) {
		clear(dx)
		grads := dy[p*size:][:size]
		for o, at := range winners[p*size:][:size] {
			if at >= 0 {
				dx[at] += grads[o]
			}
		}
	})
}

func (s kernels[T]) avgPool(k kernel.AvgPool) error {
	switch g, y := &k.PoolGeometry, kernel.Elems[T](k.Y); {
	case isSmallGlobal[T](g):
		x, size := kernel.Elems[T](k.X), g.In.Volume()
		pool.For(g.Planes, grain/size, func(from, to int) { meansVector(y[from:to], x[from*size:], size, T(size)) })
		return nil
	case isGlobal(g):
		return eachPlane(g, k.X, func(p int, plane []T) { y[p] = vec.Sum(plane) / T(len(plane)) })
	case isSquares[T](g) && k.X.Len == 4*k.Y.Len:
		return bySquares(sumSquaresVector[T], k.Y, k.X, g.Out[2], 0.25)
	case hasEmptyWindow(g):
		return s.direct.AvgPool(k)
	default:
		return averaging[T](*g, k.CountPad).apply(k.Y, k.X, false)
	}
}

func (s kernels[T]) avgPoolGrad(k kernel.AvgPoolGrad) error {
	switch g, dy := &k.PoolGeometry, kernel.Elems[T](k.DY); {
	case isSmallGlobal[T](g):
		dx, size := kernel.Elems[T](k.DX), g.In.Volume()
		pool.For(g.Planes, grain/size, func(from, to int) { sharesVector(dy[from:to], dx[from*size:], size, T(size)) })
		return nil
	case isGlobal(g):
		return eachPlane(g, k.DX, func(p int, plane []T) { vec.Fill(plane, dy[p]/T(len(plane))) })
	case isSquares[T](g) && k.DX.Len == 4*k.DY.Len:
		return bySquares(fillSquaresVector[T], k.DY, k.DX, g.Out[2], 0.25)
	case hasEmptyWindow(g):
		return s.direct.AvgPoolGrad(k)
	default:
		return averaging[T](*g, k.CountPad).apply(k.DX, k.DY, true)
	}
}

// windows returns the map whose runs are the windows, weighted for their mean.
func windows[T kernel.Float](g *kernel.PoolGeometry, countPad bool) *planeMap[T] {
	return newPlaneMap(g.Planes, g.In, g.Out, g.Dilation, func(a, o int) (first, count int, weight, later T) {
		taps := g.Taps(a, o)
		if weight = 1 / T(taps.Count); countPad {
			weight = 1 / T(taps.Padded)
		}
		return taps.First, taps.Count, weight, weight
	})
}

func averaging[T kernel.Float](g kernel.PoolGeometry, countPad bool) linear[T] {
	key := struct {
		kernel.PoolGeometry
		countPad bool
	}{g, countPad}
	key.Planes = 0
	return linear[T]{key, g.In, g.Out, func() *planeMap[T] { return windows[T](&g, countPad) }}
}

func sampling[T kernel.Float](g kernel.ResampleGeometry) linear[T] {
	key := g
	key.Planes = 0
	return linear[T]{key, g.In, g.Out, func() *planeMap[T] {
		return newPlaneMap(g.Planes, g.In, g.Out, kernel.Spatial{1, 1, 1}, func(a, o int) (first, count int, weight, later T) {
			first, next := g.Source(a, o)
			return first, 1 + int(math.Ceil(next)), T(1 - next), T(next)
		})
	}}
}
