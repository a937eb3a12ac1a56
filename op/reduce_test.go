package op_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// wantEverywhere checks that each element of a formula's result is exactly want.
func wantEverywhere(t *testing.T, name string, x nn.Value, want float64, formula func(x op.Expr) op.Expr) {
	t.Helper()
	f := unary(func(x *nn.Node) (*nn.Node, error) { return formula(op.Of(x)).Node() })
	onEachDevice(t, f, []nn.Value{x}, func(out []nn.Value) {
		if got := optest.Must(nn.Float64s(out[0])); slices.Min(got) != want || slices.Max(got) != want {
			t.Errorf("%s of %v %v is %v, want %v", name, x.Dtype(), x.Shape(), got[:min(len(got), 4)], want)
		}
	})
}

func TestTheMeanOfOnesIsOne(t *testing.T) {
	const n = 41 * 49 // times its reciprocal, 41 is not 1 in float32, nor 49 in float64
	for _, x := range []nn.Value{
		optest.Of(slices.Repeat([]float32{1}, n*41), 41, 49, 41), optest.Of(slices.Repeat([]float64{1}, n*49), 49, 41, 49),
	} {
		for _, axes := range [][]int{{0}, {2}, nil} {
			wantEverywhere(t, fmt.Sprint("mean ", axes), x, 1, func(x op.Expr) op.Expr { return x.Mean(axes...) })
			wantEverywhere(t, fmt.Sprint("fused mean ", axes), x, 1, func(x op.Expr) op.Expr { return x.Abs().Mean(axes...) })
		}
	}
}

func TestEqualElementsHaveNoVariance(t *testing.T) {
	for _, x := range []nn.Value{
		optest.Of(slices.Repeat([]float32{1000.1}, 17*1003), 17, 1003),
		optest.Of(slices.Repeat([]float64{1000.1}, 17*1003), 17, 1003),
		optest.Of(slices.Repeat([]float32{3e38}, 6), 2, 3),
	} {
		for _, axes := range [][]int{{0}, {1}, nil} {
			wantEverywhere(t, fmt.Sprint("var ", axes), x, 0, func(x op.Expr) op.Expr { return x.Var(axes...) })
			wantEverywhere(t, fmt.Sprint("std ", axes), x, 0, func(x op.Expr) op.Expr { return x.Std(axes...) })
		}
	}
}

func TestAZeroDoesNotHideNaNFromANormOfNegativeOrder(t *testing.T) {
	for _, p := range []float64{-1, -2, -0.5} {
		wantEverywhere(t, "norm", vector(0, 2), 0, func(x op.Expr) op.Expr { return x.NormWith(p) })
		wantEverywhere(t, "norm is NaN", vector(0, math.NaN()), 1, func(x op.Expr) op.Expr { return x.NormWith(p).IsNaN() })
	}
}
