package spatial_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/geometrytest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestPoolingAgreesWithTheDirectKernels(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path, func(t *testing.T) {
			checkPooling[float32](t, 1e-5)
			checkPooling[float64](t, 1e-13)
		})
	}
}

// tiedValues returns small whole numbers and, now and then, a few that are not finite.
func tiedValues[T kernel.Float](r *rand.Rand, n int) kernel.Buffer {
	values := make([]T, n)
	for i := range values {
		values[i] = T(r.IntN(9) - 4)
	}
	for range r.IntN(2) * r.IntN(6) {
		values[r.IntN(n)] = T([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[r.IntN(3)])
	}
	return kernel.HostBuffer(values)
}

// images returns geometries with rows of several vectors, and at times several bands of them.
func images(r *rand.Rand) (kernel.PoolGeometry, kernel.ResampleGeometry) {
	pair := func(least, most int) []int { return []int{least + r.IntN(most-least+1), least + r.IntN(most-least+1)} }
	sliding := kernel.Sliding{Kernel: pair(2, 3), Stride: pair(1, 4), Dilation: pair(1, 2), PadBegin: pair(0, 1), PadEnd: pair(0, 1), Ceil: r.IntN(2) == 0}
	if r.IntN(3) == 0 {
		sliding.Kernel, sliding.Stride, sliding.Dilation, sliding.PadBegin = pair(2, 2), pair(2, 2), pair(1, 1), pair(0, 0)
	}
	size := pair(9, 110)
	if r.IntN(2) == 0 {
		size[0], size[1], sliding.PadEnd = size[0]&^1, size[1]&^1, pair(0, 0)
	}
	w := optest.Must(sliding.Over(size))
	s := kernel.ResampleGeometry{Sampling: kernel.Sampling(r.IntN(int(kernel.Corners) + 1)), Planes: 2, In: w.Out, Out: w.In}
	switch {
	case w.In.Volume() == 4*w.Out.Volume():
		s.Sampling = kernel.Nearest
	case s.Sampling < kernel.Reverse:
		s.Shift = w.PadBegin
	case s.Sampling == kernel.Reverse:
		s.Out = s.In
	case r.IntN(3) == 0:
		s.In, s.Out = s.Out, s.In
	}
	return kernel.PoolGeometry{Window: w, Planes: 2}, s
}

func checkPooling[T kernel.Float](t *testing.T, tolerance float64) {
	t.Helper()
	reference := new(kernel.Backend)
	direct.Register(reference, arith.Floats[T]())
	r := rand.New(rand.NewPCG(1, 2))
	for trial := range 400 {
		g, s, countPad := geometrytest.Pool(r), geometrytest.Resample(r), r.IntN(2) == 0
		if trial%8 == 1 {
			g, s = images(r)
		}
		if trial%50 == 0 { // enough to share among cores
			g.Planes, s.Planes = 301, 301
		} else if trial%2 == 0 {
			g.Planes, s.Planes = 8+trial%11, 8+trial%11
		}
		x, dy := tiedValues[T](r, g.Planes*g.In.Volume()), tiedValues[T](r, g.Planes*g.Out.Volume())
		small, large := tiedValues[T](r, s.Planes*s.In.Volume()), tiedValues[T](r, s.Planes*s.Out.Volume())
		results := func(b *kernel.Backend) (all []kernel.Buffer) {
			stale := func(like kernel.Buffer) kernel.Buffer {
				all = append(all, kernel.HostBuffer(slices.Repeat([]T{T(math.NaN())}, like.Len)))
				return all[len(all)-1]
			}
			winners := kernel.HostBuffer(make([]int32, dy.Len))
			optest.NoError(t, errors.Join(
				kernel.Run(b, kernel.MaxPool{PoolGeometry: g, Y: stale(dy), X: x}),
				kernel.Run(b, kernel.MaxPool{PoolGeometry: g, Y: stale(dy), Winner: winners, X: x}),
				kernel.Run(b, kernel.MaxPoolGrad{PoolGeometry: g, DX: stale(x), DY: dy, Winner: winners}),
				kernel.Run(b, kernel.AvgPool{PoolGeometry: g, Y: stale(dy), X: x, CountPad: countPad}),
				kernel.Run(b, kernel.AvgPoolGrad{PoolGeometry: g, DX: stale(x), DY: dy, CountPad: countPad}),
				kernel.Run(b, kernel.Resample{ResampleGeometry: s, Y: stale(large), X: small}),
				kernel.Run(b, kernel.ResampleGrad{ResampleGeometry: s, DX: stale(small), DY: large})))
			return all
		}
		want := results(reference)
		for i, got := range results(cpu.Backend) {
			optest.Close(t, fmt.Sprintf("result %d of %+v and %+v", i, g, s),
				optest.Of(kernel.Elems[T](got), got.Len), optest.Of(kernel.Elems[T](want[i]), got.Len), tolerance)
		}
	}
}
