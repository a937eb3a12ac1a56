package cpu

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, tensor.Float32, gridSample[float32])
	kernel.Implement(Backend, tensor.Float64, gridSample[float64])
	kernel.Implement(Backend, tensor.Float32, gridSampleGrad[float32])
	kernel.Implement(Backend, tensor.Float64, gridSampleGrad[float64])
}

// sampleWork has an item for each block of points.
type sampleWork[T kernel.Float] kernel.GridSample

func gridSample[T kernel.Float](k kernel.GridSample) error {
	blocks := k.Batch * ints.CeilDiv(k.Points, vec.TapBlock)
	split(blocks, mathGrain*blocks/k.Y.Len, sampleWork[T](k))
	return nil
}

func (k sampleWork[T]) run(from, to int) {
	room := pool.Borrow[gridReader[T]](1)
	defer room.Return()
	y, x, plane, across := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), k.Plane(), ints.CeilDiv(k.Points, vec.TapBlock)
	for block := from; block < to; block++ {
		image, first := block/across, block%across*vec.TapBlock
		taps, n := room.Data[0].read(k.GridGeometry, k.Grid, image, first)
		for c := image * k.Channels; c < (image+1)*k.Channels; c++ {
			vec.SumTaps(y[c*k.Points+first:][:n], x[c*plane:][:plane], taps)
		}
	}
}

// spreadWork has an item for each plane, which adds up in the order of the points' blocks.
type spreadWork[T kernel.Float] kernel.GridSampleGrad

func gridSampleGrad[T kernel.Float](k kernel.GridSampleGrad) error {
	planes := k.Batch * k.Channels
	split(planes, max(mathGrain/k.Points, min(k.Channels, planes/pool.Workers())), spreadWork[T](k))
	return nil
}

func (k spreadWork[T]) run(from, to int) {
	room := pool.Borrow[gridReader[T]](1)
	defer room.Return()
	dx, dy, plane := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), k.Plane()
	for from < to {
		image := from / k.Channels
		end := min(to, (image+1)*k.Channels)
		clear(dx[from*plane : end*plane])
		for first := 0; first < k.Points; first += vec.TapBlock {
			taps, n := room.Data[0].read(k.GridGeometry, k.Grid, image, first)
			for c := from; c < end; c++ {
				vec.SpreadTaps(dx[c*plane:][:plane], dy[c*k.Points+first:][:n], taps)
			}
		}
		from = end
	}
}

// gridReader finds the taps of a block of points.
type gridReader[T kernel.Float] struct {
	taps               [16]vec.Tap[T]
	positions, weights [4][vec.TapBlock]T // along one axis
	u, slopes          [vec.TapBlock]T
}

// read returns the taps of the block that starts at point first of an image, and how many points it has.
func (r *gridReader[T]) read(g *kernel.GridGeometry, grid kernel.Buffer, image, first int) ([]vec.Tap[T], int) {
	n := min(vec.TapBlock, g.Points-first)
	points, padded, count := kernel.Elems[T](grid)[(image*g.Points+first)*g.Rank:], (n+7)&^7, 1
	clear(r.taps[0].At[:padded])
	vec.Fill(r.taps[0].Weights[:padded], 1)
	for axis := range g.Rank {
		a := &g.Axes[axis]
		toPositions(r.u[:n], points[g.Rank-1-axis:], g.Rank, T(a.Half), T(a.Low))
		clear(r.u[n:padded])
		r.readAxis(g, a, padded)
		for t := a.Taps*count - 1; t >= 0; t-- { // backwards, as the first are the source of the rest
			r.taps[t].AddAxis(&r.taps[t%count], &r.positions[t/count], &r.weights[t/count], padded, a.Len)
		}
		count *= a.Taps
	}
	return r.taps[:count], n
}

func toPositions[T kernel.Float](u, coordinates []T, stride int, half, low T) {
	for i := range u {
		u[i] = (coordinates[i*stride]+1)*half + low
	}
}

// readAxis sets n positions and weights of each tap, from u.
func (r *gridReader[T]) readAxis(g *kernel.GridGeometry, a *kernel.GridAxis, n int) {
	u, slopes, whole := r.u[:n], r.slopes[:n], r.positions[-a.First][:n]
	foldsTaps, folds := g.How == kernel.FourTaps, g.Outside != kernel.OutsideZeros
	if folds && !foldsTaps {
		fold(u, slopes, a, g.Outside)
	}
	if g.How == kernel.NearestTap {
		vec.Map(kernel.Formula{Fn: kernel.Round}, whole, u)
		vec.Fill(r.weights[0][:n], T(a.Weights[0][0]))
		return
	}
	vec.Map(kernel.Formula{Fn: kernel.Floor}, whole, u)
	vec.Binary(kernel.Sub, u, u, whole)
	for k := range a.Taps {
		weights := r.weights[k][:n]
		vec.Cubic(weights, u, &a.Weights[k])
		for i := 0; i < a.Order && folds && !foldsTaps; i++ {
			vec.Mul(weights, weights, slopes)
		}
		if k != -a.First {
			vec.BinaryScalar(kernel.Add, r.positions[k][:n], whole, T(a.First+k))
		}
	}
	for k := 0; k < a.Taps && folds && foldsTaps; k++ {
		fold(r.positions[k][:n], slopes, a, g.Outside)
	}
}

// fold brings positions inside their axis, and sets the slope of that map at each.
func fold[T kernel.Float](positions, slopes []T, a *kernel.GridAxis, outside kernel.Outside) {
	low, high, period, last := T(a.Low), T(a.Low+2*a.Half), T(4*a.Half), T(a.Len-1)
	mirrors := outside == kernel.OutsideReflect && period > 0
	for i, u := range positions {
		slope := T(1)
		if mirrors && (u < low || u > high) {
			u -= T(math.Floor(float64((u-low)/period))) * period
			if u > high {
				u, slope = 2*high-u, -1
			}
		}
		switch {
		case u <= 0:
			u, slope = 0, 0
		case u >= last:
			u, slope = last, 0
		}
		positions[i], slopes[i] = u, slope
	}
}
