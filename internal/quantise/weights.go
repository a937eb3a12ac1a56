package quantise

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// weights is a matrix or filters in 8 bits, one output channel after another.
type weights struct {
	values []int8
	scales []float32 // of each channel
}

func (w *weights) channel(c int) []int8 {
	n := len(w.values) / len(w.scales)
	return w.values[c*n:][:n]
}

func (w *weights) floats() []float32 {
	all := make([]float32, 0, len(w.values))
	for c, scale := range w.scales {
		for _, q := range w.channel(c) {
			all = append(all, float32(q)*scale)
		}
	}
	return all
}

// spans are those of kernel.ByteConv, the fastest and coarsest first.
var spans = [...]int{4, 2, 1}

// noiseLimit is the root mean square of the rounding errors, as a share of that of the weights,
// that a layer may have for the sake of a longer span.
const noiseLimit = 0.025

// weightGrain is the weights that are worth handing to another core.
const weightGrain = 1 << 12

// survey is what decides the scale of one channel.
type survey struct {
	peaks   [len(spans)]float32 // the largest sum that each span bounds
	largest float32
	squares float64
}

// scale returns the least that suits spans[i], or any weights if i is negative.
func (s survey) scale(i int) float32 {
	if i < 0 {
		return s.largest / math.MaxInt8
	}
	return max(s.largest/math.MaxInt8, s.peaks[i]/kernel.SpanLimit)
}

// surveyOf takes whole blocks of terms.
func surveyOf[T float32 | int8](terms []T) (s survey) {
	type sums struct{ signed, absolute float32 }
	join := func(a, b sums, peak *float32) sums {
		both := sums{a.signed + b.signed, a.absolute + b.absolute}
		if side := (abs(both.signed) + both.absolute) / 2; side > *peak {
			*peak = side
		}
		return both
	}
	for ; len(terms) > 0; terms = terms[kernel.BlockTerms:] {
		var pairs [kernel.BlockTerms / 2]sums
		for i := range pairs {
			a, b := float32(terms[2*i]), float32(terms[2*i+1])
			pairs[i] = join(sums{a, abs(a)}, sums{b, abs(b)}, &s.peaks[2])
			s.squares += float64(a)*float64(a) + float64(b)*float64(b)
			if pairs[i].absolute > s.largest {
				s.largest = max(s.largest, abs(a), abs(b))
			}
		}
		for half := range 2 {
			join(join(pairs[half], pairs[half+2], &s.peaks[1]), join(pairs[half+4], pairs[half+6], &s.peaks[1]), &s.peaks[0])
		}
	}
	return s
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// spanOf returns the longest span that whole blocks of terms allow.
func spanOf(terms []int8) int {
	for i, peak := range surveyOf(terms).peaks {
		if peak <= kernel.SpanLimit {
			return spans[i]
		}
	}
	return 0
}

// usesSpans reports whether a backend multiplies faster for a span, as AVX2 does without VNNI.
func usesSpans(b *kernel.Backend) bool { return b.OnHost && isa.AVX2 && !isa.Dots() }

// fit rounds some channels of weights to 8 bits, or returns nil unless all are finite. places says which term of a
// product each weight of a channel is. If bounded, sums then fit the longest span that noiseLimit allows.
// Without places each weight is only rounded.
func fit(floats []float32, channels int, places []int, bounded bool) *weights {
	n, summed := len(floats)/channels, places != nil
	if !summed {
		places = make([]int, n)
		for i := range places {
			places[i] = i
		}
	}
	eachChannel := func(do func(c int, terms, rounded []float32)) {
		length := (slices.Max(places)/kernel.BlockTerms + 1) * kernel.BlockTerms
		pool.For(channels, weightGrain/n, func(from, to int) {
			terms, rounded := make([]float32, length), make([]float32, length)
			for c := from; c < to; c++ {
				for i, w := range floats[c*n:][:n] {
					terms[places[i]] = w
				}
				do(c, terms, rounded)
			}
		})
	}
	surveys := make([]survey, channels)
	eachChannel(func(c int, terms, _ []float32) { surveys[c] = surveyOf(terms) })
	if slices.ContainsFunc(surveys, func(s survey) bool { return !(s.squares < math.Inf(1)) || s.peaks[0] > math.MaxFloat32 }) {
		return nil
	}
	chosen, sets := -1, [][]int(nil)
	if summed && bounded {
		chosen = longestSpan(surveys, n)
		sets = kernel.SpanSets(spans[chosen])
	}
	w := &weights{make([]int8, len(floats)), make([]float32, channels)}
	eachChannel(func(c int, terms, rounded []float32) {
		if w.scales[c] = surveys[c].scale(chosen); w.scales[c] < 0x1p-126 {
			return
		}
		roundTerms(rounded, terms, 1/w.scales[c], summed)
		for block := 0; block < len(terms); block += kernel.BlockTerms {
			for _, set := range sets {
				bound(rounded[block:], terms[block:], set)
			}
		}
		for i, out := 0, w.channel(c); i < n; i++ {
			out[i] = int8(rounded[places[i]])
		}
	})
	return w
}

// longestSpan returns an index into spans. Each channel counts alike, as a norm after it may scale it up.
func longestSpan(surveys []survey, n int) int {
	for i := range len(spans) - 1 {
		noise := 0.0
		for _, s := range surveys {
			if step := float64(s.scale(i)); s.squares > 0 {
				noise += step * step / 12 * float64(n) / s.squares
			}
		}
		if noise <= noiseLimit*noiseLimit*float64(len(surveys)) {
			return i
		}
	}
	return len(spans) - 1
}

// roundTerms scales terms in place, and rounds them. With keepSum it rounds some near ties the other way, so that
// errors cancel for inputs that share a mean, as those after a ReLU do.
func roundTerms(rounded, terms []float32, gain float32, keepSum bool) {
	excess := float32(0)
	for i := range terms {
		terms[i] = float32(terms[i] * gain)
		rounded[i] = float32(math.RoundToEven(float64(terms[i])))
		excess += rounded[i] - terms[i]
	}
	if !keepSum {
		return
	}
	sign := float32(math.Copysign(1, float64(excess)))
	nearTie := max(0.5-2*abs(excess)/float32(len(terms)), 0.25)
	for i := 0; i < len(terms) && sign*excess > 0.5; i++ {
		if sign*(rounded[i]-terms[i]) > nearTie && abs(rounded[i]-sign) <= math.MaxInt8 {
			rounded[i], excess = rounded[i]-sign, excess-sign
		}
	}
}

// bound takes back the largest roundings away from zero until the positive and the negative sums of a set fit.
func bound(rounded, terms []float32, set []int) {
	for {
		var signed, absolute float32
		for _, i := range set {
			signed, absolute = signed+rounded[i], absolute+abs(rounded[i])
		}
		if abs(signed)+absolute <= 2*kernel.SpanLimit {
			return
		}
		sign, worst := float32(math.Copysign(1, float64(signed))), -1
		for _, i := range set {
			if sign*rounded[i] > 0 && (worst < 0 || sign*(rounded[i]-terms[i]) > sign*(rounded[worst]-terms[worst])) {
				worst = i
			}
		}
		rounded[worst] -= sign
	}
}
