package convolve

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// chosen returns where the element lies in X ⋆ W that each choice names.
func chosen[T kernel.Float](g *kernel.ConvGeometry, choices []T) []int {
	at, pooled := make([]int, len(choices)), g.Squares().Out
	for i, choice := range choices {
		slice, y, x := i/pooled[2]/pooled[1], i/pooled[2]%pooled[1], i%pooled[2]
		at[i] = (slice*g.Out[1]+2*y+int(choice)/2)*g.Out[2] + 2*x + int(choice)%2
	}
	return at
}

func take[T any](values []T, at []int) []T {
	taken := make([]T, len(at))
	for i := range at {
		taken[i] = values[at[i]]
	}
	return taken
}

func check(t rapid.TB, what string, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil {
			t.Fatalf("%s, check %d: %v", what, i, err)
		}
	}
}

// Rounding may decide between elements that are nearly equal, so any choice of a largest will do.
func checkPooled[T kernel.Float](t *rapid.T, o *operands[T], trimmed kernel.ConvGeometry, squares int) {
	whole, want := o.run(t, reference[T](), forward)[0], slices.Repeat([]T{T(math.Inf(-1))}, squares)
	for choice := range 4 {
		for i, x := range take(whole, chosen(&o.ConvGeometry, slices.Repeat([]T{T(choice)}, squares))) {
			want[i] = max(want[i], x)
		}
	}
	buffer := kernel.HostBuffer[T]
	for k, p := range everyWay[T](t, trimmed, pooledForward) {
		y, choices := o.stale(forward)[0][:squares], o.stale(forward)[0][:squares]
		check(t, "run", k.ConvPool(kernel.ConvPool{ConvGeometry: o.ConvGeometry, Y: buffer(y), Choice: buffer(choices),
			X: buffer(o.x), W: buffer(o.w), Bias: buffer(o.bias), Fn: o.fn}))
		check(t, describe(p), compare(y, want), compare(take(whole, chosen(&o.ConvGeometry, choices)), want))
	}
}

func checkPooledGrad[T kernel.Float](t *rapid.T, o *operands[T], trimmed kernel.ConvGeometry, squares int) {
	dy, choices, random := slices.Clone(o.dy[:squares]), make([]T, squares), rand.New(rand.NewPCG(1, 2))
	for i := range choices {
		choices[i] = T(random.IntN(4))
	}
	clear(o.dy)
	for i, at := range chosen(&o.ConvGeometry, choices) {
		o.dy[at] = dy[i]
	}
	wantX, wantW := o.run(t, reference[T](), inputGrad)[0], o.run(t, reference[T](), weightGrad)
	buffer := kernel.HostBuffer[T]
	for k, p := range everyWay[T](t, trimmed, pooledWeightGrad) {
		dx, dw := o.stale(inputGrad)[0], o.stale(weightGrad)
		switch rapid.IntRange(0, 2).Draw(t, "unwanted") {
		case 1:
			dx = nil
		case 2:
			dw = [2][]T{}
		}
		check(t, "run", k.ConvPoolGrad(kernel.ConvPoolGrad{ConvGeometry: o.ConvGeometry, DX: buffer(dx), DW: buffer(dw[0]), DBias: buffer(dw[1]),
			Whole: buffer(o.stale(forward)[0]), X: buffer(o.x), W: buffer(o.w), DY: buffer(dy), Choice: buffer(choices)}))
		check(t, describe(p), compare(dx, wantX[:len(dx)]),
			compare(dw[0], wantW[0][:len(dw[0])]), compare(dw[1], wantW[1][:len(dw[1])]))
	}
}

func poolingMatchesDirect[T kernel.Float](t *rapid.T) {
	g := rapid.Custom(drawGeometry).Filter(func(g kernel.ConvGeometry) bool { return g.Out[1] > 1 && g.Out[2] > 1 }).Draw(t, "geometry")
	o, trimmed, squares := randomOperands[T](g, 1), g, g.Batch*g.OutChannels*g.Squares().Out.Volume()
	o.fn = rapid.SampledFrom([]kernel.Activation{kernel.Identity, kernel.ReLU, kernel.Tanh}).Draw(t, "fn")
	trimToSquares(&trimmed.Window)
	checkPooled(t, o, trimmed, squares)
	checkPooledGrad(t, o, trimmed, squares)
}

func TestPoolingMatchesDirect(t *testing.T) {
	t.Run("float32", rapid.MakeCheck(poolingMatchesDirect[float32]))
	t.Run("float64", rapid.MakeCheck(poolingMatchesDirect[float64]))
}

func TestFirstOfATieWinsAndNaNIsLargest(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	g := shape{batch: 1, in: 1, out: 1, size: []int{2, 12}, kernel: 1, stride: 1, dilation: 1, groups: 1}.geometry(t)
	x := []float64{
		1, 1, 0, 2, 0, 1, inf, 0, 5, nan, -inf, -inf,
		1, 1, 2, 2, 3, 3, 0, nan, nan, 9, -inf, -inf,
	}
	for path := range isa.Paths {
		y, choices, buffer := make([]float64, 6), make([]float64, 6), kernel.HostBuffer[float64]
		check(t, path, New[float64]().ConvPool(kernel.ConvPool{ConvGeometry: g, Y: buffer(y), Choice: buffer(choices), X: buffer(x), W: buffer([]float64{1})}),
			compare(choices, []float64{0, 1, 2, 3, 1, 0}), compare(y[:5], []float64{1, 2, 3, nan, nan}))
	}
}
