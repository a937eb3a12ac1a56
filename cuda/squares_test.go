//go:build gpu

package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

func TestSumSquares(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, lengths := range [][]int{{1}, {4096, 3, 4097, 70_001}, {1_100_000}, slices.Repeat([]int{5, 300}, 85)} {
			k := kernel.SumSquares{Dst: blank(dt, len(lengths))}
			for _, n := range lengths {
				k.X = append(k.X, generated(dt, n, r.NormFloat64))
			}
			matchesCPU(t, k)
		}
	})
}
