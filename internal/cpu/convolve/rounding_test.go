package convolve

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// mixed lets every pass round.
type mixed struct{ convolver }

func (k mixed) Conv(c kernel.Conv) error {
	c.MayRound = true
	return k.convolver.Conv(c)
}

func (k mixed) ConvInputGrad(c kernel.ConvInputGrad) error {
	c.MayRound = true
	return k.convolver.ConvInputGrad(c)
}

func (k mixed) ConvWeightGrad(c kernel.ConvWeightGrad) error {
	c.MayRound = true
	return k.convolver.ConvWeightGrad(c)
}

// ofHalves hands the weights on as bfloat16.
type ofHalves struct{ convolver }

func halved(w kernel.Buffer) kernel.Buffer {
	halves := make([]dtype.BFloat16, w.Len)
	for i, x := range kernel.Elems[float32](w) {
		halves[i] = dtype.ToBFloat16(x)
	}
	b := kernel.HostBuffer(halves)
	b.Memo = new(kernel.Memo)
	return b
}

func (k ofHalves) Conv(c kernel.Conv) error {
	c.W = halved(c.W)
	return k.convolver.Conv(c)
}

func (k ofHalves) ConvInputGrad(c kernel.ConvInputGrad) error {
	c.W = halved(c.W)
	return k.convolver.ConvInputGrad(c)
}

// exactOperands are small integers, which bfloat16 holds even after Winograd's transforms.
func exactOperands(g kernel.ConvGeometry) *operands[float32] {
	o := randomOperands[float32](g, 1)
	for _, values := range [][]float32{o.x, o.w, o.dy} {
		for i, x := range values {
			values[i] = float32(int(2*x) % 5)
		}
	}
	return o
}

func matchesReference(t rapid.TB, o *operands[float32], k convolver) {
	for _, which := range []pass{forward, inputGrad, weightGrad} {
		got, want := o.run(t, k, which), o.run(t, reference[float32](), which)
		for i := range got {
			if err := compare(got[i], want[i]); err != nil {
				t.Fatalf("%T, pass %d of %+v: %v", k, which, o.ConvGeometry, err)
			}
		}
	}
}

// roundingPlans yields those of a pass, not yet finished, on each path.
func roundingPlans(g kernel.ConvGeometry, which pass) iter.Seq2[*lines.Routines[float32], *plan[float32]] {
	return func(yield func(*lines.Routines[float32], *plan[float32]) bool) {
		for range isa.MixedPaths {
			r := lines.New[float32]()
			for _, p := range candidates(r, planKey{ConvGeometry: g, pass: which, workers: 2, mayRound: true}) {
				if p.base().rounds && !yield(r, p) {
					return
				}
			}
		}
	}
}

func TestEveryRoundingMethodMatchesDirect(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGeometry(t)
		if rapid.Bool().Draw(t, "doubled") {
			g.InChannels, g.OutChannels = 2*g.InChannels, 2*g.OutChannels
		}
		o, poisoned := exactOperands(g), rapid.IntRange(0, 3).Draw(t, "poisoned") == 3
		if rapid.Bool().Draw(t, "epilogue") {
			o.fn, o.inputFn, o.inputBias = kernel.ReLU, kernel.ReLU, slices.Repeat([]float32{0.5}, o.InChannels)
		}
		for _, which := range []pass{forward, weightGrad, inputGrad} {
			if src := map[pass][]float32{forward: o.x, inputGrad: o.dy}[which]; src != nil && poisoned {
				src[rapid.IntRange(0, len(src)-1).Draw(t, "NaN")] = float32(math.NaN())
			}
			want := o.run(t, reference[float32](), which)
			for r, p := range roundingPlans(g, which) {
				if rapid.IntRange(0, 3).Draw(t, "scrambled") > 0 {
					scramble(t, p, which)
				}
				got := o.run(t, forcing(r, g, which, p), which)
				check(t, fmt.Sprintf("%s pass, %s", passNames[which], describe(p)), compare(got[0], want[0]), compare(got[1], want[1]))
			}
		}
	})
}

func TestRoundingMethodsPool(t *testing.T) {
	o, buffer := exactOperands(shape{"", 3, 34, 40, []int{10, 14}, 3, 1, 1, 1, 1}.geometry(t)), kernel.HostBuffer[float32]
	g, squares := o.ConvGeometry, len(o.dy)/4
	o.bias = nil
	passes := func(k *Kernels[float32]) [][]float32 {
		y, choices, dw := make([]float32, squares), make([]float32, squares), make([]float32, len(o.w))
		check(t, "run", k.ConvPool(kernel.ConvPool{ConvGeometry: g, Y: buffer(y), Choice: buffer(choices), X: buffer(o.x), W: buffer(o.w)}))
		for i := range choices {
			choices[i] = float32(i % 7 % 4)
		}
		check(t, "run", k.ConvPoolGrad(kernel.ConvPoolGrad{ConvGeometry: g, DW: buffer(dw), X: buffer(o.x), W: buffer(o.w),
			DY: buffer(o.dy[:squares]), Choice: buffer(choices)}))
		return [][]float32{y, dw}
	}
	want := passes(New[float32]())
	for i, which := range []pass{pooledForward, pooledWeightGrad} {
		for r, p := range roundingPlans(g, which) {
			check(t, describe(p), compare(passes(forcing(r, g, which, p))[i], want[i]))
		}
	}
}

// Winograd's weight gradient is not mended, so only its channels of zeros are exact.
func TestRoundedSumsOfZerosAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o, which := drawSparse[float32](t), rapid.SampledFrom([]pass{weightGrad, forward, inputGrad}).Draw(t, "pass")
		want, counts, taps := o.run(t, reference[float32](), which)[0], o.termCounts(t, which), o.Kernel.Volume()
		isDead := func(values []float32, channels, channel int) bool {
			plane := len(values) / o.Batch / channels
			for at := channel * plane; at < len(values); at += channels * plane {
				if slices.ContainsFunc(values[at:][:plane], func(x float32) bool { return x != 0 }) {
					return false
				}
			}
			return true
		}
		joinsDead := func(weight int) bool {
			in := o.InChannels / o.Groups
			filter := weight / taps / in
			return isDead(o.dy, o.OutChannels, filter) || isDead(o.x, o.InChannels, filter*o.Groups/o.OutChannels*in+weight/taps%in)
		}
		for r, p := range roundingPlans(o.ConvGeometry, which) {
			_, tiled := p.method.(*winograd[float32])
			for i, got := range o.run(t, forcing(r, o.ConvGeometry, which, p), which)[0] {
				if counts[i] == 0 && got != want[i] && (!tiled || which != weightGrad || joinsDead(i)) {
					t.Fatalf("%s pass, %s: element %d is %v, want %v", passNames[which], describe(p), i, got, want[i])
				}
			}
		}
	})
}

// relativeError is the norm of the difference, over that of want.
func relativeError(got, want []float32) float64 {
	var difference, size float64
	for i, x := range want {
		difference, size = difference+float64((got[i]-x)*(got[i]-x)), size+float64(x*x)
	}
	return math.Sqrt(difference / size)
}

func TestRoundingErrorsStayNearThoseOfBFloat16(t *testing.T) {
	const least, most = 0x1p-10, 0x1.4p-8
	o := randomOperands[float32](shape{"", 2, 48, 40, []int{13, 13}, 3, 1, 1, 1, 1}.geometry(t), 1)
	for which := range weightGrad + 1 {
		want := o.run(t, reference[float32](), which)[0]
		for r, p := range roundingPlans(o.ConvGeometry, which) {
			got := relativeError(o.run(t, forcing(r, o.ConvGeometry, which, p), which)[0], want)
			if !(got > least && got < most) {
				t.Errorf("%s pass, %s: relative error %g, want one between %g and %g", passNames[which], describe(p), got, least, most)
			}
		}
	}
}

func TestOnlyConvolutionsThatGainRound(t *testing.T) {
	gains, same := shape{"sequence", 4, 130, 130, []int{150}, 5, 1, 2, 1, 1}, shape{"larger tiles", 4, 32, 32, []int{32, 32}, 3, 1, 1, 1, 1}
	for range isa.MixedPaths {
		k := New[float32]()
		for which := range weightGrad + 1 {
			rounds := func(s shape) bool {
				o := randomOperands[float32](s.geometry(t), 1)
				return !slices.Equal(o.run(t, k, which)[0], o.run(t, mixed{k}, which)[0])
			}
			if !rounds(gains) || rounds(same) {
				t.Errorf("%s pass rounds in the wrong cases", passNames[which])
			}
		}
	}
}

// One memo holds the panels in pairs and in float32 apart.
func TestFixedWeightsArePairedOnce(t *testing.T) {
	for range isa.MixedPaths {
		for _, s := range []shape{{"winograd", 2, 96, 96, []int{10, 10}, 3, 1, 1, 1, 1}, {"strided", 2, 64, 64, []int{20, 20}, 3, 2, 1, 1, 1}} {
			o, k := exactOperands(s.geometry(t)), New[float32]()
			o.memo = new(kernel.Memo)
			for _, way := range []convolver{mixed{k}, k, ofHalves{mixed{k}}} {
				matchesReference(t, o, way)
			}
		}
	}
}

func TestWeightsInBFloat16MatchReference(t *testing.T) {
	k := ofHalves{New[float32]()}
	rapid.Check(t, func(t *rapid.T) { matchesReference(t, exactOperands(drawGeometry(t)), k) })
}
