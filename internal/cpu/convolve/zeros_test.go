package convolve

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// drawTiled returns a geometry that Winograd's method can take.
func drawTiled(t *rapid.T) kernel.ConvGeometry {
	rank := rapid.SampledFrom([]int{2, 2, 2, 3}).Draw(t, "rank")
	each := func(name string, depth int, values ...int) []int {
		return append([]int{depth}[:rank-2], rapid.SliceOfN(rapid.SampledFrom(values), 2, 2).Draw(t, name)...)
	}
	w, err := kernel.Sliding{Kernel: each("kernel", 2, 3, 3, 2, 4, 5, 7), Stride: each("stride", 1, 1, 1, 2),
		Dilation: each("dilation", 1, 1, 1, 1, 2), PadBegin: each("before", 1, 1, 0, 2, 4), PadEnd: each("after", 0, 1, 3),
	}.Over(each("in", 2, 15, 16, 21))
	check(t, "geometry", err)
	groups, channels := rapid.IntRange(1, 2).Draw(t, "groups"), rapid.SampledFrom([]int{1, 3, 9, 18})
	return kernel.ConvGeometry{Window: w, Groups: groups, Batch: rapid.IntRange(1, 2).Draw(t, "batch"),
		InChannels: groups * channels.Draw(t, "group in"), OutChannels: groups * channels.Draw(t, "group out")}
}

// thin zeroes most of an array of planes with rows of the given width, in one of the ways that data has zeros.
func thin[T kernel.Float](t *rapid.T, values []T, plane, width int) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	spot, side := random.IntN(plane), random.IntN(2)
	keeps := rapid.SampledFrom([]func(i int) bool{
		func(int) bool { return true },
		func(int) bool { return random.IntN(60) == 0 },
		func(i int) bool { return i%plane == spot },
		func(i int) bool { return 2*(i%width)/width == side },
		func(i int) bool { return i%width%2 == side },
		func(i int) bool { return i%plane <= spot },
		func(i int) bool { return i/plane%5 == side },
	}).Draw(t, "pattern")
	scale, flat := rapid.SampledFrom([]T{1, 1, 1e6, 1e-12}).Draw(t, "scale"), rapid.IntRange(0, 3).Draw(t, "flat") == 3
	for i := range values {
		if flat {
			values[i] = 0.7
		}
		if values[i] *= scale; !keeps(i) {
			values[i] = 0
		}
	}
}

// termCounts returns for each result of a pass how many of its terms are not zero.
func (o *operands[T]) termCounts(t *rapid.T, which pass) []T {
	nonzero := func(values []T) []T {
		flags := make([]T, len(values))
		for i, x := range values {
			if x != 0 {
				flags[i] = 1
			}
		}
		return flags
	}
	flags := operands[T]{ConvGeometry: o.ConvGeometry, x: nonzero(o.x), w: nonzero(o.w), dy: nonzero(o.dy)}
	return flags.run(t, reference[T](), which)[0]
}

// exactWhereEmpty checks that results with no terms are exact, and that the others are not cleared.
func exactWhereEmpty[T kernel.Float](got, want, counts []T) error {
	largest := max(slices.Max(want), -slices.Min(want))
	for i, count := range counts {
		if count == 0 && got[i] != want[i] || !(math.Abs(float64(got[i]-want[i])) <= 1e-3*float64(largest)) {
			return fmt.Errorf("element %d, of %v terms, is %v, want %v", i, count, got[i], want[i])
		}
	}
	return nil
}

func drawSparse[T kernel.Float](t *rapid.T) *operands[T] {
	o := randomOperands[T](drawTiled(t), 1)
	thin(t, o.x, o.In.Volume(), o.In[2])
	thin(t, o.dy, o.Out.Volume(), o.Out[2])
	thin(t, o.w, o.Kernel.Volume(), o.Kernel[2])
	if rapid.Bool().Draw(t, "no bias") {
		o.bias = nil
	}
	return o
}

func sumsOfZerosAreExact[T kernel.Float](t *rapid.T) {
	o, which := drawSparse[T](t), rapid.SampledFrom([]pass{weightGrad, forward, inputGrad}).Draw(t, "pass")
	want, counts := o.run(t, reference[T](), which)[0], o.termCounts(t, which)
	for k, p := range everyWay[T](t, o.ConvGeometry, which) {
		check(t, describe(p), exactWhereEmpty(o.run(t, k, which)[0], want, counts))
	}
	o.memo = new(kernel.Memo)
	check(t, "fixed weights", exactWhereEmpty(o.run(t, New[T](), which)[0], want, counts))
}

func TestSumsOfZerosAreExact(t *testing.T) {
	t.Run("float32", rapid.MakeCheck(sumsOfZerosAreExact[float32]))
	t.Run("float64", rapid.MakeCheck(sumsOfZerosAreExact[float64]))
}

func TestPooledSumsOfZerosAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o, buffer := drawSparse[float32](t), kernel.HostBuffer[float32]
		trimmed, squares := o.ConvGeometry, o.Batch*o.OutChannels*o.Squares().Out.Volume()
		trimToSquares(&trimmed.Window)
		whole, counts := o.run(t, reference[float32](), forward)[0], o.termCounts(t, forward)
		y, choices := make([]float32, squares), make([]float32, squares)
		for k, p := range everyWay[float32](t, trimmed, pooledForward) {
			check(t, "run", k.ConvPool(kernel.ConvPool{ConvGeometry: o.ConvGeometry, Y: buffer(y), Choice: buffer(choices),
				X: buffer(o.x), W: buffer(o.w), Bias: buffer(o.bias)}))
			for i, at := range chosen(&o.ConvGeometry, choices) {
				if counts[at] == 0 && y[i] != whole[at] {
					t.Fatalf("%s: square %d is %v, want %v", describe(p), i, y[i], whole[at])
				}
			}
		}

		at := chosen(&o.ConvGeometry, choices)
		dy := take(o.dy, at)
		clear(o.dy)
		for i := range at {
			o.dy[at[i]] = dy[i]
		}
		want, counts := o.run(t, reference[float32](), weightGrad)[0], o.termCounts(t, weightGrad)
		for k, p := range everyWay[float32](t, trimmed, pooledWeightGrad) {
			dw := o.stale(weightGrad)[0]
			check(t, describe(p), k.ConvPoolGrad(kernel.ConvPoolGrad{ConvGeometry: o.ConvGeometry, DW: buffer(dw),
				X: buffer(o.x), W: buffer(o.w), DY: buffer(dy), Choice: buffer(choices)}), exactWhereEmpty(dw, want, counts))
		}
	})
}

// A result is cleared for having no terms, never for being small beside its neighbours.
func TestSmallResultsBesideLargeOnesAreKept(t *testing.T) {
	o := randomOperands[float32](midSized.geometry(t), 1)
	o.bias, o.x[5*o.In[2]+5] = nil, 1e6
	for path := range isa.Paths {
		got, want := o.run(t, New[float32](), forward)[0], o.run(t, reference[float32](), forward)[0]
		for i := range got {
			if math.Abs(float64(got[i]-want[i])) > 5 {
				t.Fatalf("%s: element %d is %v, want %v", path, i, got[i], want[i])
			}
		}
	}
}

func TestAnOddValueReachesOnlyItsOwnResults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := randomOperands[float32](drawTiled(t), 1)
		which := rapid.SampledFrom([]pass{forward, inputGrad, weightGrad}).Draw(t, "pass")
		src := o.x
		if which == inputGrad {
			src = o.dy
		}
		odd := rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}).Draw(t, "value")
		src[rapid.IntRange(0, len(src)-1).Draw(t, "place")] = float32(odd)
		want := o.run(t, reference[float32](), which)[0]
		for k, p := range everyWay[float32](t, o.ConvGeometry, which) {
			for i, got := range o.run(t, k, which)[0] {
				g, w := float64(got), float64(want[i])
				if agree := g == w || math.IsNaN(g) && math.IsNaN(w) || math.Abs(g-w) < 0.02; !agree {
					t.Fatalf("%s: element %d is %v, want %v", describe(p), i, g, w)
				}
			}
		}
	})
}

func TestLargestValuesDoNotOverflow(t *testing.T) {
	o := randomOperands[float32](midSized.geometry(t), 1)
	for i := range o.w {
		o.w[i] /= 16
	}
	o.x[2*o.In[2]+2] = -math.MaxFloat32
	checkAllPasses(t, &operands[float32]{ConvGeometry: o.ConvGeometry, x: o.x, w: o.w, dy: make([]float32, len(o.dy))})
}

// Equal terms round the same way at each step of a sum.
func TestGradientsOverMillionsOfPositionsKeepTheirPrecision(t *testing.T) {
	for _, s := range []shape{
		{"planar", 1, 1, 1, []int{2160, 3840}, 2, 1, 0, 1, 1},
		{"sliding", 1, 1, 1, []int{2160, 3840}, 3, 1, 0, 1, 1},
		{"many images", 40_000, 1, 9, []int{6, 6}, 2, 1, 0, 1, 1},
	} {
		g := s.geometry(t)
		x, dy := float32(0.7), float32(0.1)
		o := operands[float32]{ConvGeometry: g, x: slices.Repeat([]float32{x}, s.batch*g.In.Volume()),
			dy: slices.Repeat([]float32{dy}, s.batch*s.out*g.Out.Volume()),
			w:  make([]float32, s.out*g.Kernel.Volume()), bias: make([]float32, s.out)}
		got, total := o.run(t, New[float32](), weightGrad), float64(dy)*float64(s.batch*g.Out.Volume())
		for i, want := range []float64{float64(x) * total, total} {
			if off := math.Abs(float64(got[i][0])/want - 1); off > 2e-5 {
				t.Errorf("%s: gradient %d is %v, want %v", s.name, i, got[i][0], want)
			}
		}
	}
}
