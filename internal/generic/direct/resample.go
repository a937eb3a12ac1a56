package direct

import (
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// eachSample calls visit with the positions that each output of a plane reads. Their weights
// are nil unless the sampling interpolates.
func (d *Kernels[T]) eachSample(g *kernel.ResampleGeometry, visit func(o int, positions []int, weights []T)) error {
	if g.Sampling.Interpolates() && d.FromFloat == nil {
		return arith.Missing[T]("linear interpolation", "FromFloat")
	}
	var positions []int
	var weights []T
	for o, out := range points(g.Out) {
		var first, count kernel.Spatial
		var share [len(out)][2]float64
		for axis := range out {
			at, next := g.Source(axis, out[axis])
			if first[axis], count[axis], share[axis] = at, 1, [2]float64{1 - next, next}; next != 0 {
				count[axis] = 2
			}
		}
		positions, weights = positions[:0], weights[:0]
		for _, c := range points(count) {
			positions = append(positions, ((first[0]+c[0])*g.In[1]+first[1]+c[1])*g.In[2]+first[2]+c[2])
			if g.Sampling.Interpolates() {
				weights = append(weights, d.FromFloat(share[0][c[0]]*share[1][c[1]]*share[2][c[2]]))
			}
		}
		visit(o, positions, weights)
	}
	return nil
}

// Resample implements kernel.Resample.
func (d *Kernels[T]) Resample(k kernel.Resample) error {
	y, x, zero := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), d.Zero()
	inPlane, outPlane, corners := k.In.Volume(), k.Out.Volume(), make([]T, 1<<len(k.In))
	return d.eachSample(&k.ResampleGeometry, func(o int, positions []int, weights []T) {
		for p := range k.Planes {
			if gather(corners, nth(x, p, inPlane), positions, zero); weights == nil {
				y[p*outPlane+o] = d.Copy(corners[0])
			} else {
				y[p*outPlane+o] = d.Dot(corners[:len(weights)], weights)
			}
		}
	})
}

// ResampleGrad implements kernel.ResampleGrad.
func (d *Kernels[T]) ResampleGrad(k kernel.ResampleGrad) error {
	dx, dy := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY)
	inPlane, outPlane := k.In.Volume(), k.Out.Volume()
	d.setZero(dx)
	return d.eachSample(&k.ResampleGeometry, func(o int, positions []int, weights []T) {
		for p := range k.Planes {
			for i, at := range positions {
				plane, share := nth(dx, p, inPlane), dy[p*outPlane+o]
				if weights != nil {
					share = d.Mul(share, weights[i])
				}
				plane[at] = d.Add(plane[at], share)
			}
		}
	})
}
