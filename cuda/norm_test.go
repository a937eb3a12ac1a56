//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func variances(r *rand.Rand, dt kernel.Dtype, n int) kernel.Buffer {
	return generated(dt, n, func() float64 { return 0.5 + r.Float64() })
}

func TestRowNorm(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for i, size := range [][2]int{{1, 1}, {37, 19}, {3, 130}, {2, 2100}} {
			rows, width := size[0], size[1]
			n := rows * width
			k := kernel.NormRows{X: random(r, dt, n), Weight: random(r, dt, width), Moments: blank(dt, 2*rows), Width: width, Epsilon: 1e-3, RMS: i == 2}
			matchesCPU(t, kernel.RowNorm{NormRows: k, Y: blank(dt, n), Bias: random(r, dt, width)})
			k.Moments = variances(r, dt, 2*rows)
			matchesCPU(t, kernel.RowNormGrad{NormRows: k, DX: blank(dt, n), DWeight: blank(dt, width), DBias: blank(dt, width), DY: random(r, dt, n)})
		}
	})
}

func TestPlaneNorm(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for i, p := range []kernel.Planes{
			{Batch: 3, Channels: 5, Plane: 7}, {Batch: 1, Channels: 2, Plane: 2100}, {Batch: 140, Channels: 2, Plane: 2}, {Batch: 70, Channels: 9, Plane: 1},
			{Batch: 40, Channels: 3, Plane: 64}, {Batch: 2, Channels: 2, Plane: 4200}, {Batch: 2, Channels: 6, Plane: 33, Groups: 2}, {Batch: 2, Channels: 3, Plane: 150, Groups: 3},
		} {
			n, sets := p.Batch*p.Channels*p.Plane, p.Sets()
			m := kernel.Moments{Planes: p, Mean: blank(dt, sets), Scale: blank(dt, sets), X: random(r, dt, n), Momentum: 0.25, Epsilon: 1e-3}
			if p.Groups == 0 {
				m.Old = kernel.Running{Mean: random(r, dt, sets), Variance: variances(r, dt, sets), Count: numbers(tensor.Int64, 41)}
				m.New = kernel.Running{Mean: blank(dt, sets), Variance: blank(dt, sets), Count: blank(tensor.Int64, 1)}
			}
			matchesCPU(t, m)

			k := kernel.NormPlanes{Planes: p, X: m.X, Spread: variances(r, dt, sets), Weight: random(r, dt, p.Channels), Epsilon: 1e-3, Fixed: i%2 == 0}
			grad := kernel.PlaneNormGrad{DX: blank(dt, n), DWeight: blank(dt, p.Channels), DBias: blank(dt, p.Channels), DY: random(r, dt, n)}
			matchesCPU(t, kernel.PlaneNorm{NormPlanes: k, Y: blank(dt, n)})
			k.Mean = random(r, dt, sets)
			grad.NormPlanes = k
			matchesCPU(t, grad)

			k.ReLU, k.Fixed = true, !k.Fixed
			matchesCPU(t, kernel.PlaneNorm{NormPlanes: k, Y: blank(dt, n), Bias: random(r, dt, p.Channels), Residual: random(r, dt, n)})
			grad.NormPlanes, grad.Y, grad.DSum = k, random(r, dt, n), blank(dt, n)
			matchesCPU(t, grad)
		}
	})
}
