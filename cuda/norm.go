//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, (*queue).rowNorm)
	implement(floats, (*queue).rowNormGrad)
	implement(floats, (*queue).moments)
	implement(floats, (*queue).planeNorm)
	implement(floats, (*queue).planeNormGrad)
}

func (q *queue) rowNorm(k kernel.RowNorm) {
	rows := k.X.Len / k.Width
	q.launch("norm.row_norm", k.Elem(), q.rows(rows, k.Width), k.NormRows, rows, k.Y, k.Bias)
}

func (q *queue) rowNormGrad(k kernel.RowNormGrad) {
	const rowsToAThread = 16
	dt, rows := k.Elem(), k.X.Len/k.Width
	parts := ints.CeilDiv(rows, rowsToAThread)
	dWeight, dBias := q.scratch(dt, parts*k.Width), q.scratch(dt, parts*k.Width)
	q.launch("norm.row_norm_terms", dt, q.flat(dWeight.Len), k.NormRows, rows, parts, dWeight, dBias, k.DY)
	q.launch("norm.row_norm_grad", dt, q.rows(rows, k.Width), k.NormRows, rows, k.DX, k.DY)
	q.sum(kernel.Sum{Dst: k.DWeight, X: dWeight, Outer: 1, Len: parts, Inner: k.Width, Divisor: 1})
	q.sum(kernel.Sum{Dst: k.DBias, X: dBias, Outer: 1, Len: parts, Inner: k.Width, Divisor: 1})
}

// eachPlane is the grid with a row of threads for each plane, or one thread if a load takes it whole.
func (q *queue) eachPlane(p kernel.Planes) grid {
	if p.Plane > 4 {
		return q.rows(p.Batch*p.Channels, p.Plane)
	}
	g := q.flat(p.Batch * p.Channels)
	g.threads = [3]int{1, block}
	return g
}

// overMembers is the grid for sums over the planes of each set. Their loads are scattered, so
// unless the sets fill the device each thread takes few.
func (q *queue) overMembers(sets, members int) grid {
	if members > warp && sets < 4*q.processors {
		return q.blocks(sets)
	}
	return q.rows(sets, members)
}

func (q *queue) moments(k kernel.Moments) {
	pairs := q.scratch(k.Elem(), 2*k.Batch*k.Channels)
	q.launch("norm.plane_moments", k.Elem(), q.eachPlane(k.Planes), k.Planes, pairs, k.X, k.Epsilon)
	q.launch("norm.set_moments", k.Elem(), q.overMembers(k.Sets(), k.Members()), k.Planes, k.Mean, k.Scale, pairs,
		k.New, k.Old, k.Momentum, k.Epsilon)
}

func (q *queue) planeNorm(k kernel.PlaneNorm) {
	q.launch("norm.plane_norm", k.Elem(), q.eachPlane(k.Planes), k.NormPlanes, k.Y, k.Bias, k.Residual)
}

func (q *queue) planeNormGrad(k kernel.PlaneNormGrad) {
	dt, dSum := k.Elem(), k.DY
	if k.ReLU {
		dSum = k.DSum
	}
	ofPlanes, ofSets := q.scratch(dt, 2*k.Batch*k.Channels), q.scratch(dt, 2*k.Sets())
	q.launch("norm.plane_sums", dt, q.eachPlane(k.Planes), k.NormPlanes, ofPlanes, k.DSum, k.DY, k.Y)
	q.launch("norm.set_sums", dt, q.overMembers(k.Channels+k.Sets(), k.Batch), k.NormPlanes, ofSets, k.DWeight, k.DBias, ofPlanes)
	q.launch("norm.plane_norm_grad", dt, q.eachPlane(k.Planes), k.NormPlanes, k.DX, dSum, ofSets)
}
