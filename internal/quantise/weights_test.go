package quantise

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

// boundedSpan finds a span from the words of the kernel's contract.
func boundedSpan(terms []int8) int {
spans:
	for _, span := range spans {
		for block := 0; block < len(terms); block += kernel.BlockTerms {
			for _, set := range kernel.SpanSets(span) {
				positive, negative := 0, 0
				for _, i := range set {
					positive, negative = positive+max(int(terms[block+i]), 0), negative-min(int(terms[block+i]), 0)
				}
				if max(positive, negative) > kernel.SpanLimit {
					continue spans
				}
			}
		}
		return span
	}
	return 0
}

func TestSpanOfFollowsTheContract(t *testing.T) {
	r, seen := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	for range 3000 {
		terms, most := make([]int8, 2*kernel.BlockTerms), 1+r.IntN(128)
		for i := range terms {
			terms[i] = int8(r.IntN(2*most) - most)
		}
		want := boundedSpan(terms)
		if seen[want] = true; spanOf(terms) != want {
			t.Fatalf("%v has span %d, want %d", terms, spanOf(terms), want)
		}
	}
	if len(seen) != 4 {
		t.Errorf("the cases have only the spans %v", seen)
	}
}

func TestFitTakesTheLongestSpanThatTheNoiseAllows(t *testing.T) {
	const channels, n = 20, 500
	r, g := rand.New(rand.NewPCG(1, 2)), denseGeometry(1, n, channels)
	for name, c := range map[string]struct {
		weight func(i int) float64
		span   int
	}{
		"normal":   {func(int) float64 { return r.NormFloat64() }, 4},
		"tiny":     {func(int) float64 { return 1e-30 * r.NormFloat64() }, 4},
		"positive": {func(int) float64 { return 1 + r.Float64() }, 4},
		"a loud block": {func(i int) float64 {
			if i%n < kernel.BlockTerms {
				return 1 + r.Float64()/10
			}
			return r.NormFloat64() / 20
		}, 1},
	} {
		floats := make([]float32, channels*n)
		for i := range floats[n:] { // the first channel is zeros
			floats[n+i] = float32(c.weight(i))
		}
		w := fit(floats, channels, g.Panels().Places(n), true)
		var errors, squares float64
		for i, v := range w.floats() {
			errors, squares = errors+math.Pow(float64(v)-float64(floats[i]), 2), squares+math.Pow(float64(floats[i]), 2)
		}
		span := kernel.MaxSpan
		for i := range channels {
			span = min(span, spanOf(slices.Concat(w.channel(i), make([]int8, g.Panels().Terms()-n))))
		}
		if noise := math.Sqrt(errors / squares); span != c.span || !(noise < 1.1*noiseLimit) {
			t.Errorf("%s: span %d with noise %.4f, want %d and at most %v", name, span, noise, c.span, noiseLimit)
		}
	}
}

func TestFitRefusesWeightsThatAreNotFinite(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		if fit([]float32{1, 2, float32(bad), 3}, 2, nil, true) != nil {
			t.Errorf("%v was quantised", bad)
		}
	}
}
