package optest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// T is the part of *testing.T and *rapid.T that the checks use.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Of returns a tensor over elems.
func Of[E any](elems []E, shape ...int) *tensor.Dense {
	return array.FromSlice(elems, shape...).Dense()
}

// Random returns standard normal float64 values that are exact in float32.
func Random(seed uint64, shape ...int) *tensor.Dense {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float64, array.Product(shape))
	for i := range values {
		values[i] = float64(float32(r.NormFloat64()))
	}
	return Of(values, shape...)
}

// Random32 is Random in float32.
func Random32(seed uint64, shape ...int) *tensor.Dense {
	return fail.Must(fail.Must(array.Of(Random(seed, shape...))).Convert(tensor.Float32)).Dense()
}

// RandomOneHot returns a one-hot value whose indices have the given shape.
func RandomOneHot(seed uint64, classes int, shape ...int) nn.Value {
	r, indices := rand.New(rand.NewPCG(seed, 1)), make([]uint32, array.Product(shape))
	for i := range indices {
		indices[i] = r.Uint32N(uint32(classes))
	}
	a := array.FromSlice(indices, shape...)
	a.Classes = classes
	return held(a)
}

func held(a array.Array) nn.Value {
	v := new(device.Array)
	*array.Held(v) = a
	return v
}

// Floats returns a copy of the stored elements of v, from any device.
func Floats(v nn.Value) []float64 { return fail.Must(fail.Must(array.Of(v)).Floats()) }

// Compare returns an error unless the shapes are equal, non-finite values match, and the largest
// error is at most tolerance times the largest expected magnitude or 1.
func Compare(got, want nn.Value, tolerance float64) error {
	if !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("shape is %v, want %v", []int(got.Shape()), []int(want.Shape()))
	}
	have, expected, scale := Floats(got), Floats(want), 1.0
	for _, w := range expected {
		if !math.IsNaN(w) && !math.IsInf(w, 0) {
			scale = max(scale, math.Abs(w))
		}
	}
	for i, w := range expected {
		same := have[i] == w || math.IsNaN(have[i]) && math.IsNaN(w)
		if near := math.Abs(have[i]-w) <= tolerance*scale; !same && !near {
			return fmt.Errorf("element %d of shape %v is %v, want %v ± %.2g", i, []int(want.Shape()), have[i], w, tolerance*scale)
		}
	}
	return nil
}

// Close fails unless Compare passes.
func Close(t T, what string, got, want nn.Value, tolerance float64) {
	t.Helper()
	if err := Compare(got, want, tolerance); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// NoError fails if err is not nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns v, or panics with err, which fails the test.
func Must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// WantError fails unless err is a deliberate error, not a recovered panic, that mentions every part.
func WantError(t T, err error, parts ...string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), "panic") && !slices.Contains(parts, "panic") {
		t.Fatalf("got error %v, want one that mentions %q", err, parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("error %q does not mention %q", err, part)
		}
	}
}
