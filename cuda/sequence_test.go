//go:build gpu

package cuda

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func TestCumulate(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range []kernel.Dtype{tensor.Float32, tensor.Float64, tensor.Int64} {
		for _, shape := range [][3]int{{1, 1, 1}, {3, 7, 1}, {2, 5, 600}, {1, 512, 1}, {2, 1301, 3}} {
			n := shape[0] * shape[1] * shape[2]
			factor, term := generated(dt, n, func() float64 { return 1 + r.NormFloat64()/50 }), random(r, dt, n)
			if dt == tensor.Int64 {
				factor = generated(dt, n, func() float64 { return float64(2*r.IntN(9) - 9) }) // odd, so never 0
			}
			for _, in := range [][2]kernel.Buffer{{factor, {}}, {{}, term}, {factor, term}} {
				for _, reverse := range []bool{false, true} {
					matchesCPU(t, kernel.Cumulate{Y: blank(dt, n), Factor: in[0], Term: in[1],
						Outer: shape[0], Len: shape[1], Inner: shape[2], Reverse: reverse})
				}
			}
		}
	}
}

func TestArgSort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	check := func(x kernel.Buffer, length int) {
		for _, descending := range []bool{false, true} {
			matchesCPU(t, kernel.ArgSort{Index: blank(tensor.Int64, x.Len), X: x, Len: length, Descending: descending})
		}
	}
	for _, dt := range dtype.All(dtype.Ordered) {
		for _, length := range []int{1, 2, 13, 300} {
			check(random(r, dt, 3*length), length)
		}
		if dtype.IsFloat(dt) {
			check(numbers(dt, 0, nan, math.Inf(1), math.Copysign(0, -1), -nan, math.Inf(-1), 0), 7)
		} else {
			check(anyBits(r, dt, 50), 50)
		}
	}
}

func TestCumulateKeepsAZeroBeforeHugeFactors(t *testing.T) {
	factor := numbers(tensor.Float64, append([]float64{0}, slices.Repeat([]float64{1e200}, 999)...)...)
	matchesCPU(t, kernel.Cumulate{Y: blank(tensor.Float64, 1000), Factor: factor, Outer: 1, Len: 1000, Inner: 1})
}

func TestFlip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range plainTypes {
		for _, length := range []int{2, 8, 19, 7001} {
			matchesCPU(t, kernel.Flip{Dst: blank(dt, 3*length), Src: random(r, dt, 3*length), Len: length})
		}
	}
}
