package convolve

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

func checkAllPasses[T kernel.Float](t rapid.TB, o *operands[T]) {
	t.Helper()
	for which := range weightGrad + 1 {
		got, want := o.run(t, New[T](), which), o.run(t, reference[T](), which)
		check(t, passNames[which], compare(got[0], want[0]), compare(got[1], want[1]))
	}
}

func TestHugeSettingsTakeLittleMemory(t *testing.T) {
	const huge = 1 << 30
	for _, s := range []shape{
		{"stride", 2, 3, 5, []int{4, 4, 4}, 2, huge, 0, 1, 1},
		{"stride and padding", 2, 3, 5, []int{4, 4, 4}, 2, huge, huge, 1, 1},
		{"dilation", 2, 3, 5, []int{4, 4, 4}, 3, 1, huge, huge, 1},
		{"all three", 2, 4, 4, []int{4, 4, 4}, 2, huge / 2, huge, huge, 4},
	} {
		t.Run(s.name, func(t *testing.T) { checkAllPasses(t, randomOperands[float32](s.geometry(t), 1)) })
	}
}

// Sums this long are cut into parts. Terms of one sign, as after a ReLU, make their errors add up.
func TestLongSumsKeepTheTolerance(t *testing.T) {
	for _, s := range []shape{
		{"many channels", 1, 700, 17, []int{6, 6}, 5, 1, 2, 1, 1},
		{"many positions", 3, 2, 16, []int{140, 140}, 3, 1, 1, 1, 1},
		{"wide filter", 2, 20, 18, []int{16, 16}, 7, 1, 3, 1, 1},
		{"wide row", 1, 3, 3, []int{3, 9001}, 3, 1, 1, 1, 3},
	} {
		o := randomOperands[float32](s.geometry(t), 1)
		for i, x := range o.x {
			o.x[i] = float32(math.Abs(float64(x))) + 1
		}
		t.Run(s.name, func(t *testing.T) { checkAllPasses(t, o) })
	}
}

var midSized = shape{"", 6, 20, 24, []int{18, 18}, 3, 1, 1, 1, 1}

// A call that finds the workers taken runs all its tasks itself.
func TestConcurrentCallsGiveTheSameBits(t *testing.T) {
	o, k := randomOperands[float32](midSized.geometry(t), 1), New[float32]()
	for which := range weightGrad + 1 {
		want := o.run(t, k, which)
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				got := o.stale(which)
				if err := o.runInto(got, k, which); err != nil || !slices.Equal(got[0], want[0]) || !slices.Equal(got[1], want[1]) {
					t.Errorf("%s pass differs from one call to the next; error: %v", passNames[which], err)
				}
			})
		}
		calls.Wait()
	}
}

func TestSteadyCallsAllocateNoArrays(t *testing.T) {
	const calls, mostBytes = 20, 2048
	o, k := randomOperands[float32](midSized.geometry(t), 1), New[float32]()
	for which := range weightGrad + 1 {
		results := o.run(t, k, which)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range calls {
			check(t, passNames[which], o.runInto(results, k, which))
		}
		runtime.ReadMemStats(&after)
		if bytes := (after.TotalAlloc - before.TotalAlloc) / calls; bytes > mostBytes {
			t.Errorf("%s pass allocates %d bytes a call, want at most %d", passNames[which], bytes, mostBytes)
		}
	}
}

func TestScratchDoesNotGrowWithTheBatchOrTheImage(t *testing.T) {
	const mostBytes = 8 << 20
	k := New[float32]()
	for _, s := range []shape{
		{"batch", 100_000, 64, 64, []int{28, 28}, 3, 1, 1, 1, 1},
		{"image", 1, 64, 64, []int{20_000, 20_000}, 3, 1, 1, 1, 1},
		{"channels", 64, 2048, 2048, []int{7, 7}, 1, 1, 0, 1, 1},
	} {
		for which := range weightGrad + 1 {
			p := k.cache.get(k.routines, planKey{ConvGeometry: s.geometry(t), pass: which, workers: 64})
			if bytes := 4 * p.base().needs.total(p.slab, k.routines.Lanes); bytes > mostBytes || p.tasks() < 32 {
				t.Errorf("large %s, %s pass: %d bytes in each of %d tasks for 64 workers", s.name, passNames[which], bytes, p.tasks())
			}
		}
	}
}

// One memo serves every batch and size, whichever methods they get.
func TestFixedWeightsArePackedOnce(t *testing.T) {
	for _, s := range []shape{
		{"winograd", 0, 40, 37, nil, 3, 1, 1, 1, 1},
		{"planar", 0, 3, 2, nil, 5, 1, 2, 1, 1},
		{"across groups", 0, 40, 40, nil, 5, 2, 2, 1, 20},
		{"strided", 0, 20, 33, nil, 4, 2, 1, 1, 1},
	} {
		k, memo := New[float32](), new(kernel.Memo)
		var w []float32
		for _, size := range []int{2, 7, 24} {
			s.batch, s.size = 1+size%3, []int{size, size + 1}
			o := randomOperands[float32](s.geometry(t), 1)
			if w == nil {
				w = o.w
			}
			o.w, o.memo = w, memo
			for _, which := range []pass{forward, inputGrad} {
				want := o.run(t, reference[float32](), which)[0]
				check(t, s.name, compare(o.run(t, k, which)[0], want))
				saved := slices.Clone(w)
				clear(w)
				check(t, s.name+" from the memo", compare(o.run(t, k, which)[0], want))
				copy(w, saved)
			}
		}
	}
}

func TestDenormalsAreFlushedOnlyInside(t *testing.T) {
	if !isa.AVX2 {
		t.Skip("only amd64 flushes them")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	o := randomOperands[float32](shape{"", 1, 2, 2, []int{5}, 2, 1, 0, 1, 1}.geometry(t), 1)
	for i := range o.x {
		o.x[i], o.bias = 1e-40, nil
	}
	if y := o.run(t, New[float32](), forward)[0]; slices.Max(y) != 0 || slices.Min(y) != 0 || float64(o.x[0]/2) == 0 {
		t.Errorf("got %v and then %v, want zeros and then a denormal", y, o.x[0]/2)
	}
}

func shortcutsMatchDirect[T kernel.Float](t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pair := func(name string, low, high int) []int {
			return rapid.SliceOfN(rapid.IntRange(low, high), 2, 2).Draw(t, name)
		}
		stride, channels := rapid.IntRange(1, 2).Draw(t, "stride"), pair("channels", 1, 9)
		s := kernel.Sliding{Kernel: []int{3, 3}, Stride: []int{stride, stride}, Dilation: []int{1, 1}, PadBegin: pair("before", 0, 2), PadEnd: pair("after", 0, 4)}
		g := kernel.ConvGeometry{Batch: rapid.IntRange(1, 4).Draw(t, "batch"), InChannels: channels[0], OutChannels: channels[0], Groups: channels[0]}
		if rapid.IntRange(0, 3).Draw(t, "1x1") == 3 {
			s.Kernel, s.Stride, s.PadBegin, s.PadEnd, g.OutChannels, g.Groups = []int{1, 1}, []int{1, 1}, []int{0, 0}, []int{0, 0}, channels[1], 1
		}
		if s.Kernel[0] == 1 && stride == 2 {
			s.Stride, s.PadEnd, g.OutChannels = pair("strides", 1, 3), pair("after", 0, 1), 64
		}
		var err error
		g.Window, err = s.Over([]int{rapid.SampledFrom([]int{3, 4, 9, 50, 77}).Draw(t, "height"), rapid.SampledFrom([]int{10, 17, 32, 33, 46, 131}).Draw(t, "width")})
		check(t, "geometry", err)
		o := randomOperands[T](g, 1)
		o.inputBias, o.fn = o.x[:g.InChannels], rapid.SampledFrom([]kernel.Activation{kernel.Identity, kernel.ReLU}).Draw(t, "fn")
		o.inputFn = o.fn
		checkAllPasses(t, o)
	})
}

func TestShortcutsMatchDirect(t *testing.T) {
	t.Run("float32", shortcutsMatchDirect[float32])
	t.Run("float64", shortcutsMatchDirect[float64])
}

func TestComplexMatchesDirect(t *testing.T) {
	fast, slow := new(kernel.Backend), new(kernel.Backend)
	register(fast, New[float64](), dtype.Of[complex128]())
	direct.Register(slow, arith.Complexes[complex128]())
	for _, s := range []shape{{"grouped", 2, 4, 6, []int{9, 12}, 3, 2, 1, 1, 2}, {"wide", 3, 9, 11, []int{16, 16}, 3, 1, 1, 1, 1}} {
		g := s.geometry(t)
		o := randomOperands[float64](doubled(g), 1)
		pairs := func(values []float64) kernel.Buffer {
			return kernel.HostBuffer(values).View(0, dtype.Of[complex128](), len(values)/2)
		}
		x, w, dy := pairs(o.x), pairs(o.w[:len(o.w)/2]), pairs(o.dy)
		results := func(b *kernel.Backend) [][]float64 {
			y, dx, dw, dbias := slices.Clone(o.dy), slices.Clone(o.x), make([]float64, 2*w.Len), slices.Clone(o.bias)
			check(t, s.name, kernel.Run(b, kernel.Conv{ConvGeometry: g, Y: pairs(y), X: x, W: w, Bias: pairs(o.bias)}),
				kernel.Run(b, kernel.ConvInputGrad{ConvGeometry: g, DX: pairs(dx), DY: dy, W: w}),
				kernel.Run(b, kernel.ConvWeightGrad{ConvGeometry: g, DW: pairs(dw), DBias: pairs(dbias), X: x, DY: dy}))
			return [][]float64{y, dx, dw, dbias}
		}
		want := results(slow)
		for i, got := range results(fast) {
			check(t, s.name, compare(got, want[i]))
		}
	}
}
