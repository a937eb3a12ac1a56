// Package geometrytest draws the geometries on which backends are compared.
package geometrytest

import (
	"math/rand/v2"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Window returns a small window over 1 to 3 axes. Its padding may be uneven or wider than its kernel.
func Window(r *rand.Rand, ceil bool) kernel.Window {
	for {
		rank := 1 + r.IntN(3)
		each := func(least, most int) []int {
			values := make([]int, rank)
			for i := range values {
				values[i] = least + r.IntN(most-least+1)
			}
			return values
		}
		s := kernel.Sliding{Kernel: each(1, 4), Stride: each(1, 4), Dilation: each(1, 1+2*r.IntN(2)), PadBegin: each(0, 3), Ceil: ceil}
		if s.PadEnd = s.PadBegin; r.IntN(2) == 0 {
			s.PadEnd = each(0, 3)
		}
		if w, err := s.Over(each(1, 24/rank)); err == nil {
			return w
		}
	}
}

// Pool returns a geometry of one of the kinds that kernels single out: 2x2 squares, one
// window on the whole plane, adaptive windows, or any others.
func Pool(r *rand.Rand) kernel.PoolGeometry {
	g := kernel.PoolGeometry{Window: Window(r, r.IntN(2) == 0), Planes: 1 + r.IntN(5)}
	ones := kernel.Spatial{1, 1, 1}
	switch r.IntN(5) {
	case 0:
		two, none := []int{2, 2}, []int{0, 0}
		s := kernel.Sliding{Kernel: two, Stride: two, Dilation: ones[:2], PadBegin: none, PadEnd: none, Ceil: r.IntN(4) == 0}
		g.Window = fail.Must(s.Over([]int{2 + r.IntN(6), 2 + r.IntN(40)}))
	case 1:
		g.Window = kernel.Window{In: g.In, Out: ones, Kernel: g.In, Stride: g.In, Dilation: ones}
	case 2:
		g.Window, g.Adaptive = kernel.Window{In: g.In, Out: g.Kernel, Dilation: ones}, true
	}
	return g
}

// Resample returns a small geometry of any sampling.
func Resample(r *rand.Rand) kernel.ResampleGeometry {
	w := Window(r, false)
	g := kernel.ResampleGeometry{Sampling: kernel.Sampling(r.IntN(int(kernel.Corners) + 1)), Planes: 1 + r.IntN(5), In: w.In, Out: w.In}
	for a, in := range g.In {
		switch {
		case g.Sampling < kernel.Reverse:
			g.Shift[a], g.Out[a] = w.PadBegin[a], w.PadBegin[a]+in+w.PadEnd[a]
		case g.Sampling > kernel.Reverse:
			g.Out[a] = 1 + r.IntN(2*in)
		}
	}
	return g
}
