package pointwise

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

func specials[T kernel.Float]() []T {
	nan, inf := T(math.NaN()), T(math.Inf(1))
	return []T{0, T(math.Copysign(0, -1)), 0.25, -0.25, 0.75, -0.75, nan, -nan, inf, -inf, 1e-40}
}

// agrees allows an error of tolerance·(|want| + floor), and takes an infinity in T as exact.
func agrees[T kernel.Float](got T, want, tolerance, floor float64) bool {
	if math.IsNaN(want) {
		return math.IsNaN(float64(got))
	}
	return got == T(want) || !math.IsInf(want, 0) && math.Abs(float64(got)-want) <= tolerance*(math.Abs(want)+floor)
}

func testShortSoftmax[T kernel.Float](t *testing.T, tolerance float64) {
	r := rand.New(rand.NewPCG(1, 2))
	for trial := range 200 {
		width, inner, log := 1+r.IntN(shortAxis>>r.IntN(5)), 1+r.IntN(2)*r.IntN(40), trial%2 == 0
		x, dy := make([]T, (1+r.IntN(300/inner))*width*inner), []T(nil)
		for i := range x {
			x[i], dy = T(3*r.NormFloat64()), append(dy, T(r.NormFloat64()))
		}
		x[r.IntN(len(x))] = T([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e30}[r.IntN(4)])
		if testing.Short() && len(x) > 1000 {
			continue
		}
		run := func() []T {
			both := slices.Concat(x, dy)
			y, dx := kernel.HostBuffer(both[:len(x)]), kernel.HostBuffer(both[len(x):])
			if err := errors.Join(softmax[T](kernel.Softmax{Y: y, X: y, Width: width, Inner: inner, Log: log}),
				softmaxGrad[T](kernel.SoftmaxGrad{DX: dx, DY: kernel.HostBuffer(dy), Y: y, Width: width, Inner: inner, Log: log})); err != nil {
				t.Fatal(err)
			}
			return both
		}
		var want []T
		isa.Portably(func() { want = run() })
		for path := range isa.Paths {
			for i, got := range run() {
				if !agrees(got, float64(want[i]), tolerance, 1) {
					t.Fatalf("%s, width %d, inner %d, log %v: element %d of twice %d is %v, want %v", path, width, inner, log, i, len(x), got, want[i])
				}
			}
		}
	}
}

func TestShortSoftmaxAgreesWithThePortableOne(t *testing.T) {
	testShortSoftmax[float32](t, 1e-5)
	testShortSoftmax[float64](t, 1e-13)
}

// choices runs the kernels that pick or compare, on each pair of some special values.
func choices[T kernel.Float](t *testing.T) (results []T) {
	var a, b []T
	for _, x := range specials[T]() {
		for _, y := range specials[T]() {
			a, b = append(a, x), append(b, y)
		}
	}
	dst, buffer := make([]T, len(a)), kernel.HostBuffer[T]
	keep := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, dst...)
	}
	for relation := range kernel.LessOrEqual + 1 {
		keep(compare[T](kernel.Compare{Relation: relation, Dst: buffer(dst), A: buffer(a), B: buffer(b)}))
	}
	keep(where[T](kernel.Where{Dst: buffer(dst), Condition: buffer(a), Yes: buffer(a), No: buffer(b)}))
	raise(a, b)
	return append(results, a...)
}

func testChoices[T kernel.Float](t *testing.T) {
	var want []T
	isa.Portably(func() { want = choices[T](t) })
	for path := range isa.Paths {
		for i, got := range choices[T](t) {
			if !agrees(got, float64(want[i]), 0, 0) {
				t.Fatalf("%s: result %d is %v, want %v", path, i, got, want[i])
			}
		}
	}
}

func TestChoicesAreExact(t *testing.T) {
	testChoices[float32](t)
	testChoices[float64](t)
}
