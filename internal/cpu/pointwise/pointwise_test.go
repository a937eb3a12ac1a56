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

func samples[T kernel.Float]() []T {
	var x []T
	for _, v := range []float64{0, 0.25, 0.75, math.NaN(), math.Inf(1), 1e-40, 1e-310, 1e-20, 1e-5, 1, 100, 1e4, 1e30} {
		x = append(x, T(v), T(-v))
	}
	for v := -25.0; v < 25; v += 0.00237 {
		x = append(x, T(v))
	}
	return x
}

// agrees allows an error of tolerance·(|want| + floor), and takes an infinity in T as exact.
func agrees[T kernel.Float](got T, want, tolerance, floor float64) bool {
	if math.IsNaN(want) {
		return math.IsNaN(float64(got))
	}
	return got == T(want) || !math.IsInf(want, 0) && math.Abs(float64(got)-want) <= tolerance*(math.Abs(want)+floor)
}

func testFunctions[T kernel.Float](t *testing.T, precision float64) {
	x := samples[T]()
	y, dy := make([]T, len(x)), make([]T, len(x))
	for i := range dy {
		dy[i] = T(1 + i%3)
	}
	for path := range isa.Paths {
		for fn := kernel.Abs; fn <= kernel.Pow; fn++ {
			f, tolerance, floor := kernel.Formula{Fn: fn, P: 0.25, Q: 0.75}, 4*precision, 1e-30
			switch fn {
			case kernel.GELU: // its tail is exact only next to the values near 0
				floor = 1
			case kernel.Pow: // the error grows with the logarithm of the result
				tolerance = 32 * precision
			default:
			}
			if err := apply[T](kernel.Map{Formula: f, Y: kernel.HostBuffer(y), X: kernel.HostBuffer(x)}); err != nil {
				t.Fatal(err)
			}
			for i, v := range x {
				if want := value(f, float64(v)); !agrees(y[i], want, tolerance, floor) {
					t.Errorf("%s: %v(%v) is %v, want %v", path, fn, v, y[i], want)
					break
				}
			}
			if fn >= kernel.Exp {
				continue
			}
			if err := applyGrad[T](kernel.MapGrad{Formula: f, DX: kernel.HostBuffer(y), DY: kernel.HostBuffer(dy), X: kernel.HostBuffer(x)}); err != nil {
				t.Fatal(err)
			}
			for i, v := range x {
				if want := gradient(f, float64(dy[i]), float64(v)); !agrees(y[i], want, 4*tolerance, 1) {
					t.Errorf("%s: the gradient of %v at %v is %v, want %v", path, fn, v, y[i], want)
					break
				}
			}
		}
	}
}

func TestFunctionsAreWithinAFewRoundings(t *testing.T) {
	testFunctions[float32](t, 0x1p-23)
	testFunctions[float64](t, 0x1p-52)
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
	for _, x := range samples[T]()[:11] {
		for _, y := range samples[T]()[:11] {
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
