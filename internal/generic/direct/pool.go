package direct

import (
	"math"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// covered appends the positions in a plane that an output covers, in row-major order.
// It also returns their number with the padding counted.
func covered(positions []int, g *kernel.PoolGeometry, out kernel.Spatial) (_ []int, padded int) {
	z, y, x := g.Taps(0, out[0]), g.Taps(1, out[1]), g.Taps(2, out[2])
	for _, tap := range points(kernel.Spatial{z.Count, y.Count, x.Count}) {
		row := (z.First+tap[0]*g.Dilation[0])*g.In[1] + y.First + tap[1]*g.Dilation[1]
		positions = append(positions, row*g.In[2]+x.First+tap[2]*g.Dilation[2])
	}
	return positions, z.Padded * y.Padded * x.Padded
}

// MaxPool implements kernel.MaxPool.
func (d *Kernels[T]) MaxPool(k kernel.MaxPool) error {
	if d.Less == nil {
		return arith.Missing[T]("max pooling", "Less")
	}
	y, x, winners := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), kernel.Elems[int32](k.Winner)
	inPlane, outPlane, empty := k.In.Volume(), k.Out.Volume(), d.Zero()
	if dtype.IsFloat(k.Y.Dtype) {
		empty = d.FromFloat(math.Inf(-1))
	}
	var positions []int
	for o, out := range points(k.Out) {
		positions, _ = covered(positions[:0], &k.PoolGeometry, out)
		for p := range k.Planes {
			plane, best, winner := nth(x, p, inPlane), empty, padding
			for _, at := range positions {
				if winner == padding || d.Beats(plane[at], best) {
					best, winner = plane[at], at
				}
			}
			y[p*outPlane+o] = d.Copy(best)
			if winners != nil {
				winners[p*outPlane+o] = int32(winner)
			}
		}
	}
	return nil
}

// MaxPoolGrad implements kernel.MaxPoolGrad.
func (d *Kernels[T]) MaxPoolGrad(k kernel.MaxPoolGrad) error {
	dx, dy := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY)
	inPlane, outPlane := k.In.Volume(), k.Out.Volume()
	d.setZero(dx)
	for o, winner := range kernel.Elems[int32](k.Winner) {
		if at := o/outPlane*inPlane + int(winner); winner != padding {
			dx[at] = d.Add(dx[at], dy[o])
		}
	}
	return nil
}

// eachAverage calls visit with the positions and the divisor of each output of a plane.
func (d *Kernels[T]) eachAverage(g *kernel.PoolGeometry, countPad bool, visit func(o int, positions []int, divisor T)) error {
	switch {
	case d.Div == nil:
		return arith.Missing[T]("average pooling", "Div")
	case d.FromFloat == nil:
		return arith.Missing[T]("average pooling", "FromFloat")
	}
	var positions []int
	for o, out := range points(g.Out) {
		var count int
		if positions, count = covered(positions[:0], g, out); !countPad {
			count = len(positions)
		}
		visit(o, positions, d.FromFloat(float64(max(count, 1))))
	}
	return nil
}

// AvgPool implements kernel.AvgPool.
func (d *Kernels[T]) AvgPool(k kernel.AvgPool) error {
	y, x, zero := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), d.Zero()
	inPlane, outPlane := k.In.Volume(), k.Out.Volume()
	var window []T
	return d.eachAverage(&k.PoolGeometry, k.CountPad, func(o int, positions []int, divisor T) {
		window = append(window[:0], make([]T, len(positions))...)
		for p := range k.Planes {
			gather(window, nth(x, p, inPlane), positions, zero)
			y[p*outPlane+o] = d.Div(d.Sum(window), divisor)
		}
	})
}

// AvgPoolGrad implements kernel.AvgPoolGrad.
func (d *Kernels[T]) AvgPoolGrad(k kernel.AvgPoolGrad) error {
	dx, dy := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY)
	inPlane, outPlane := k.In.Volume(), k.Out.Volume()
	d.setZero(dx)
	return d.eachAverage(&k.PoolGeometry, k.CountPad, func(o int, positions []int, divisor T) {
		for p := range k.Planes {
			plane, share := nth(dx, p, inPlane), d.Div(dy[p*outPlane+o], divisor)
			for _, at := range positions {
				plane[at] = d.Add(plane[at], share)
			}
		}
	})
}
