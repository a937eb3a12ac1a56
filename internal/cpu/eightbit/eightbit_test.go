package eightbit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/bytetest"
)

// eachPath runs test on every path, and with and without its dot products.
func eachPath(t *testing.T, test func(t *testing.T, r *rand.Rand)) {
	defer func() { avoidDots = false }()
	for path := range isa.Paths {
		for _, avoidDots = range []bool{true, false} {
			if !avoidDots {
				path += " with dots"
			}
			if avoidDots || isa.Dots() {
				t.Run(path, func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
			}
		}
	}
}

func TestSumsAreExact(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, g := range bytetest.Geometries() {
			for _, span := range []int{0, 1, 2, 4} {
				c := bytetest.NewCase(r, g, span)
				got := make([]int32, len(c.Sums))
				c.Y = kernel.HostBuffer(got)
				if fail.Check(convolve(c.ByteConv)); !slices.Equal(got, c.Sums) {
					t.Fatalf("%+v with span %d: the sums differ", g, span)
				}
			}
		}
	})
}

func element(b kernel.Buffer, i int) float64 {
	switch {
	case b.IsZero():
		return 0
	case b.Dtype == tensor.Uint8:
		return float64(kernel.Elems[uint8](b)[i])
	}
	return float64(kernel.Elems[float32](b)[i])
}

func TestEpilogues(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, g := range []kernel.ConvGeometry{bytetest.Product(7, 16, 80), bytetest.Product(3, 16, 61), bytetest.Product(2, 16, 99),
			bytetest.Product(5, 16, 3), bytetest.Geometry(2, 6, 42, 2, 2, 1, 1, 1, 4)} {
			c := bytetest.NewCase(r, g, 4)
			for _, k := range c.Endings(r) {
				fail.Check(convolve(k))
				for i, sum := range c.Sums {
					channel, image := i%g.OutChannels, i/g.OutChannels/g.Out.Volume()
					v := float64(sum)*element(k.Scale, channel)*element(k.Ranges, 2*image) + element(k.Bias, channel) +
						element(k.Residual, i)*float64(k.ResidualGain)
					if low, high, limits := k.Fn.Bounds(); limits {
						v = min(max(v, low), high)
					} else {
						v /= 1 + math.Exp(-v)
					}
					want, within := v, 2e-4
					if !k.Gain.IsZero() {
						want = v*element(k.Gain, channel) + element(k.Shift, channel)
					}
					if k.Y.Dtype == tensor.Uint8 {
						want, within = min(max(want, 0), 255), 0.5+within
					}
					if got := element(k.Y, i); !(math.Abs(got-want) <= within) {
						t.Fatalf("%v to %v with a residual of %v: output %d is %v, want %v", k.Fn, k.Y.Dtype, k.Residual.Dtype.Type, i, got, want)
					}
				}
			}
		}
	})
}

func TestGELUIsCloseEverywhere(t *testing.T) {
	const n = 4003
	eachPath(t, func(t *testing.T, r *rand.Rand) {
		k, y := bytetest.NewCase(r, bytetest.Product(1, 16, n), 0).ByteConv, make([]float32, n)
		clear(kernel.Elems[float32](k.Scale))
		x := kernel.Elems[float32](k.Bias)[:n]
		for i := range x {
			x[i] = float32(i-n/2) / 300
		}
		x[0], x[1] = -1e6, 50
		for fn, share := range map[kernel.Function]func(x float64) float64{
			kernel.GELU:     func(x float64) float64 { return math.Erf(x / math.Sqrt2) },
			kernel.GELUTanh: func(x float64) float64 { return math.Tanh(math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)) },
		} {
			k.Y, k.Fn.Fn = kernel.HostBuffer(y), fn
			fail.Check(convolve(k))
			for i, v := range x {
				if want := float64(v) * (1 + share(float64(v))) / 2; !(math.Abs(float64(y[i])-want) < 1.5e-4) {
					t.Fatalf("%v of %v is %v, want %v", fn, v, y[i], want)
				}
			}
		}
	})
}

func TestQuantiseFindsEachRowsRange(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, n := range []int{1, 15, 16, 77, 2*floatGrain + 5} {
			x, y, ranges := make([]float32, 3*n), make([]uint8, 3*n), kernel.HostBuffer(make([]float32, 6))
			for i := range x {
				x[i] = float32(r.NormFloat64()+0.5) * float32(i/n) // the first row is zeros
			}
			fail.Check(quantise(kernel.Quantise{Y: kernel.HostBuffer(y), Ranges: ranges, X: kernel.HostBuffer(x)}))
			for i, v := range x {
				got, row := rangesIn(ranges)[i/n], x[i/n*n:][:n]
				if i%n == 0 && got != kernel.RangeOf(min(slices.Min(row), 0), max(slices.Max(row), 0)) {
					t.Fatalf("row %d of %d has the range %v", i/n, n, got)
				}
				if back := (float32(y[i]) - got.Zero) * got.Scale; !(math.Abs(float64(back-v)) <= 0.5001*float64(got.Scale)) {
					t.Fatalf("%v became %v, in steps of %v", v, back, got.Scale)
				}
			}
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				x[n+r.IntN(n)] = float32(bad)
				fail.Check(quantise(kernel.Quantise{Y: kernel.HostBuffer(y), Ranges: ranges, X: kernel.HostBuffer(x)}))
				if got := rangesIn(ranges); !math.IsNaN(float64(got[1].Scale)) || !(got[2].Scale > 0) {
					t.Fatalf("with %v in the second row of %d, the ranges are %v", bad, n, got)
				}
				clear(x[n : 2*n])
			}
		}
	})
}

func TestExactQuantiseRoundsBeforeItAddsTheZero(t *testing.T) {
	eachPath(t, func(t *testing.T, _ *rand.Rand) {
		x, ranges := slices.Repeat([]float32{-3, 1.5, 4.5, 7.5, 762}, 17), make([]float32, 2)
		y := make([]uint8, len(x))
		fail.Check(quantise(kernel.Quantise{Y: kernel.HostBuffer(y), Ranges: kernel.HostBuffer(ranges), X: kernel.HostBuffer(x), Exact: true}))
		if want := slices.Repeat([]uint8{0, 1, 3, 3, 255}, 17); !slices.Equal(y, want) || !slices.Equal(ranges, []float32{3, 1}) {
			t.Errorf("got %v in the range %v, want %v", y, ranges, want)
		}
	})
}

func TestQuantiseSaturates(t *testing.T) {
	eachPath(t, func(t *testing.T, _ *rand.Rand) {
		x := slices.Repeat([]float32{-1e30, -21, 1, 3, 489, 1e30, float32(math.NaN())}, 15)
		y := make([]uint8, len(x))
		fail.Check(quantise(kernel.Quantise{Y: kernel.HostBuffer(y), X: kernel.HostBuffer(x), Range: kernel.Range{Scale: 2, Zero: 10}}))
		if want := slices.Repeat([]uint8{0, 0, 10, 12, 254, 255, 0}, 15); !slices.Equal(y, want) {
			t.Errorf("got %v, want %v", y, want)
		}
	})
}

func TestMaxPool(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, g := range append(bytetest.Geometries()[15:], bytetest.Geometry(1, 64, 1, 1, 2, 2, 1, 0, 20, 20)) {
			x, y := make([]uint8, g.Batch*g.In.Volume()*g.InChannels), make([]uint8, g.Batch*g.Out.Volume()*g.InChannels)
			for i := range x {
				x[i] = uint8(r.IntN(256))
			}
			fail.Check(maxPool(kernel.ByteMaxPool{Window: g.Window, Batch: g.Batch, Channels: g.InChannels,
				Y: kernel.HostBuffer(y), X: kernel.HostBuffer(x)}))
			for i, got := range y {
				row, want := i/g.InChannels, uint8(0)
				for _, at := range bytetest.Inputs(g.Window, row%g.Out.Volume()) {
					if at >= 0 {
						want = max(want, x[(row/g.Out.Volume()*g.In.Volume()+at)*g.InChannels+i%g.InChannels])
					}
				}
				if got != want {
					t.Fatalf("%+v: output %d is %d, want %d", g, i, got, want)
				}
			}
		}
	})
}

func BenchmarkConvolve(b *testing.B) {
	for _, g := range []kernel.ConvGeometry{
		bytetest.Product(128, 384, 384), bytetest.Geometry(1, 64, 64, 1, 3, 1, 1, 1, 56, 56), bytetest.Geometry(1, 64, 256, 1, 1, 1, 1, 0, 56, 56),
	} {
		for _, span := range []int{0, 1, 2, 4} {
			b.Run(fmt.Sprintf("%dx%dx%d/span=%d", g.Batch*g.Out.Volume(), g.Panels().Terms(), g.OutChannels, span), func(b *testing.B) {
				c := bytetest.NewCase(rand.New(rand.NewPCG(1, 2)), g, span)
				c.Y = kernel.HostBuffer(make([]uint8, len(c.Sums)))
				for b.Loop() {
					fail.Check(convolve(c.ByteConv))
				}
				b.ReportMetric(float64(len(c.Sums)*g.Panels().Terms())*float64(b.N)/b.Elapsed().Seconds()/1e9, "GMAC/s")
			})
		}
	}
}
