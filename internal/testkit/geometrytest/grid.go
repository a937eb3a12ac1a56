package geometrytest

import (
	"math/rand/v2"

	"github.com/nn/nn/internal/kernel"
)

// Grid returns the geometry of a grid sample, or of one of its derivatives.
func Grid(r *rand.Rand) *kernel.GridGeometry {
	s := kernel.Sampler{How: kernel.Interpolation(r.IntN(3)), Outside: kernel.Outside(r.IntN(3)), AlignCorners: r.IntN(2) == 0}
	g := &kernel.GridGeometry{Sampler: s, Batch: 1 + r.IntN(2), Channels: 1 + r.IntN(11), Points: 1 + r.IntN(1+r.IntN(700)), Rank: 2}
	if s.How != kernel.FourTaps {
		g.Rank += r.IntN(2)
	}
	for axis := range g.Rank {
		g.Axes[axis] = s.Axis(1 + r.IntN(9))
		if s.How != kernel.NearestTap && r.IntN(3) == 0 {
			g.Axes[axis] = g.Axes[axis].Derivative()
		}
	}
	return g
}
