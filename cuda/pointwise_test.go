//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

func TestFunctions(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		edges := numbers(dt, 0, 0.25, 0.75, nan, -100, -1, inf, -inf)
		for fn := range kernel.Function(len(formula.Functions)) {
			f := kernel.Formula{Fn: fn, P: 0.25, Q: 0.75}
			for _, x := range []kernel.Buffer{random(r, dt, 1001), edges} {
				matchesCPU(t, kernel.Map{Formula: f, Y: blank(dt, x.Len), X: x})
				if !fn.Row().Composed {
					matchesCPU(t, kernel.MapGrad{Formula: f, DX: blank(dt, x.Len), DY: random(r, dt, x.Len), At: x})
				}
			}
		}
	})
}

func TestExtraOperators(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		edges := numbers(dt, 0, 0.5, 1, 3, -1, -2, nan, inf, -inf)
		for fn := kernel.Operator(formula.CommonOperators); int(fn) < len(formula.Operators); fn++ {
			for _, x := range []kernel.Buffer{random(r, dt, 33), edges} {
				matchesCPU(t, kernel.Binary{
					Fn: fn, Dst: blank(dt, x.Len*x.Len), A: x, B: x,
					Shape: []int{x.Len, x.Len}, AStrides: []int{1, 0}, BStrides: []int{0, 1},
				})
			}
		}
	})
}

func TestCompareAndWhere(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		a, b := numbers(dt, 0, 1, 2, nan, inf), numbers(dt, 1, 1, 1, nan, inf)
		for relation := kernel.Equal; relation <= kernel.LessOrEqual; relation++ {
			matchesCPU(t, kernel.Compare{Relation: relation, Dst: blank(dt, 5), A: a, B: b})
		}
		matchesCPU(t, kernel.Where{Dst: blank(dt, 5), Condition: a, Yes: random(r, dt, 5), No: b})
	})
}

func TestMaxSoftmaxAndMixRows(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		matchesCPU(t, kernel.Max{Dst: blank(dt, 2), X: numbers(dt, 1, -inf, nan, -inf, 3, -inf), Outer: 1, Len: 3, Inner: 2})
		for _, size := range [][3]int{{1, 1, 1}, {9, 33, 1}, {2, 130, 3}, {1, 4200, 1}} {
			outer, width, inner := size[0], size[1], size[2]
			n := outer * width * inner
			matchesCPU(t, kernel.Max{Dst: blank(dt, outer*inner), X: random(r, dt, n), Outer: outer, Len: width, Inner: inner})
			for _, log := range []bool{false, true} {
				matchesCPU(t, kernel.Softmax{Y: blank(dt, n), X: random(r, dt, n), Width: width, Inner: inner, Log: log})
				matchesCPU(t, kernel.SoftmaxGrad{DX: blank(dt, n), DY: random(r, dt, n), Y: random(r, dt, n), Width: width, Inner: inner, Log: log})
			}
		}
		for _, last := range []float64{1, 4} { // the second is out of range
			matchesCPU(t, kernel.MixRows{Dst: blank(dt, 2*9), Table: random(r, dt, 4*9), Index: numbers(tensor.Int32, 3, 0, 3, 2, 2, last),
				Share: numbers(dt, 1, 0, 0.5, 2, 2, 1), Bag: 3, Width: 9})
		}
	})
}
