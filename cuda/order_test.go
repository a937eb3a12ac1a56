//go:build gpu

package cuda

import (
	"bytes"
	"io/fs"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/geometrytest"
)

// pairOf returns two devices. On the stand-in driver they run their threads in opposite orders.
func pairOf(options ...Option) func() [2]*gpu {
	return sync.OnceValue(func() [2]*gpu {
		return [2]*gpu{openGPU(0, options...), openGPU(min(1, must(cu.NumDevices())-1), options...)}
	})
}

var orderedPair, unorderedPair = pairOf(), pairOf(Unordered())

// repeats reports whether a kernel leaves the same bits on both devices.
func repeats[K kernel.Kernel](t *testing.T, pair [2]*gpu, k K) bool {
	var results [2][]byte
	for i, g := range pair {
		moved, copies := k, []kernel.Buffer(nil)
		replaceBuffers(reflect.ValueOf(&moved).Elem(), func(host kernel.Buffer) kernel.Buffer {
			copies = append(copies, uploaded(g, host))
			return copies[len(copies)-1]
		})
		check(t, kernel.Run(g.main.backend, moved))
		for _, b := range copies {
			results[i] = append(results[i], downloaded(g, b).Bytes()...)
			g.Free(b)
		}
	}
	return bytes.Equal(results[0], results[1])
}

// orderCheck notes the kernels whose bits do vary under Unordered, which shows that their cases could fail.
type orderCheck struct {
	*testing.T
	varied map[string]bool
}

func keepsOrder[K kernel.Kernel](t orderCheck, k K) {
	t.Helper()
	if !repeats(t.T, orderedPair(), k) {
		t.Fatalf("%s gives other bits in another order of threads", describe(k))
	}
	name := reflect.TypeFor[K]().Name()
	t.varied[name] = t.varied[name] || !repeats(t.T, unorderedPair(), k)
}

// linesOf addresses the middle axis of [outer, rows, inner].
func linesOf(r *rand.Rand, outer, length, rows, inner int) kernel.Lines {
	return kernel.Lines{Index: randomIndices(r, tensor.Int32, outer*length*inner, rows), Len: length, IndexStride: inner,
		Rows: rows, Stride: inner, Shape: []int{outer, inner}, IndexStrides: []int{length * inner, 1}, Strides: []int{rows * inner, 1}}
}

func TestTheOrderOfThreadsChangesNoBit(t *testing.T) {
	defer func(was int) { maxSummedCells = was }(maxSummedCells)
	maxSummedCells = 40
	forFloats(t, func(test *testing.T, dt kernel.Dtype, r *rand.Rand) {
		t := orderCheck{test, map[string]bool{}}
		for range 25 {
			pool := geometrytest.Pool(r)
			x, y := random(r, dt, pool.Planes*pool.In.Volume()), random(r, dt, pool.Planes*pool.Out.Volume())
			winners := blank(tensor.Int32, y.Len)
			check(t, kernel.Run(cpu.Backend, kernel.MaxPool{PoolGeometry: pool, Y: blank(dt, y.Len), Winner: winners, X: x}))
			keepsOrder(t, kernel.MaxPoolGrad{PoolGeometry: pool, DX: x, DY: y, Winner: winners})
			keepsOrder(t, kernel.AvgPoolGrad{PoolGeometry: pool, DX: x, DY: y})

			s := geometrytest.Resample(r)
			resample := kernel.ResampleGrad{ResampleGeometry: s, DX: blank(dt, s.Planes*s.In.Volume()), DY: random(r, dt, s.Planes*s.Out.Volume())}
			keepsOrder(t, resample)
			matchesCPU(test, resample)

			g := geometrytest.Grid(r)
			sample := kernel.GridSampleGrad{GridGeometry: g, DX: blank(dt, g.Batch*g.Channels*g.Plane()), DY: random(r, dt, g.Batch*g.Channels*g.Points),
				Grid: generated(dt, g.Batch*g.Points*g.Rank, func() float64 { return float64(r.IntN(256)-128) / 128 })}
			keepsOrder(t, sample)
			matchesCPU(test, sample)
		}
		const picks = 2*maxOrderedPicks + 5
		for _, rows := range []int{3, 9} {
			keepsOrder(t, kernel.AddRows{Dst: random(r, dt, 2*rows*2), Src: random(r, dt, 2*picks*2),
				Index: randomIndices(r, tensor.Int32, picks, rows), Outer: 2, Rows: rows, Width: 2, Clear: rows == 3})
		}
		nearOne := func() float64 { return 1 + r.NormFloat64()/50 }
		zeros := func() float64 { return math.Copysign(0, r.NormFloat64()) }
		for _, length := range []int{1, maxWalkedLine, 5 * maxWalkedLine} {
			for combine := kernel.CombineNone; combine <= kernel.CombineMin; combine++ {
				for _, next := range []func() float64{nearOne, zeros} {
					s := kernel.Scattering{Lines: linesOf(r, 2, length, 5, 3), Combine: combine, X: random(r, dt, 30), Src: generated(dt, 6*length, next)}
					k := kernel.Scatter{Scattering: s, Dst: blank(dt, 30)}
					keepsOrder(t, k)
					if matchesCPU(test, k); combine != kernel.CombineSum {
						back := kernel.ScatterGrad{Scattering: s, DX: blank(dt, 30), DSrc: blank(dt, s.Src.Len), Y: k.Dst, DY: random(r, dt, 30)}
						keepsOrder(t, back)
					}
				}
			}
		}
		for _, name := range []string{"MaxPoolGrad", "AvgPoolGrad", "ResampleGrad", "GridSampleGrad", "AddRows", "Scatter", "ScatterGrad"} {
			if onStandIn() && !t.varied[name] {
				t.Errorf("the cases of %s do not depend on order", name)
			}
		}
	})
}

// These add into shared elements too, each from one thread.
func TestCTCAndAttentionKeepOrder(t *testing.T) {
	forFloats(t, func(test *testing.T, dt kernel.Dtype, r *rand.Rand) {
		t := orderCheck{test, map[string]bool{}}
		a := kernel.Alignment{Transcription: kernel.Transcription{Steps: 40, Batch: 2, Classes: 3, Labels: 12, Blank: 2}}
		a.LogProbs, a.Target = random(r, dt, 40*2*3), randomIndices(r, tensor.Int32, 2*12, 2)
		a.Saved = blank(tensor.Float64, 2*a.SavedPerSample())
		forward, g := kernel.CTC{Alignment: a, Loss: blank(dt, 2)}, orderedPair()[0]
		keepsOrder(t, forward)
		replaceBuffers(reflect.ValueOf(&forward).Elem(), func(host kernel.Buffer) kernel.Buffer { return uploaded(g, host) })
		check(t, kernel.Run(g.main.backend, forward))
		a.Saved = downloaded(g, forward.Saved)
		keepsOrder(t, kernel.CTCGrad{Alignment: a, DLogProbs: blank(dt, a.LogProbs.Len), DLoss: random(r, dt, 2)})

		for _, strides := range [][4]int{{0, 0, 0, 1}, {0, 0, 70, 1}} {
			k := randomAttention(r, dt, kernel.Attention{AttentionGeometry: kernel.AttentionGeometry{
				Batch: 2, Heads: 2, Groups: 1, Queries: 70, Keys: 70, Depth: 4, BiasStrides: strides}})
			check(t, kernel.Run(cpu.Backend, kernel.Attend{Attention: k.Attention}))
			keepsOrder(t, k)
			keepsOrder(t, kernel.AttendBiasGrad{Attention: k.Attention, DY: k.DY, DBias: random(r, dt, k.Bias.Len)})
		}
	})
}

func TestOrderFreeSumsKeepTheirRange(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		huge, tiny, epsilon := 1e35, 1e-36, 0x1p-23
		if dt == tensor.Float64 {
			huge, tiny, epsilon = 1e305, 1e-305, 0x1p-52
		}
		const length = 4 * maxWalkedLine
		g := orderedPair()[0]
		for _, c := range [][3]float64{ // the first term, each other, and the sum
			{huge, huge, length * huge}, {tiny, -tiny, (2 - length) * tiny}, {1, epsilon / 4, 1 + (length-1)*epsilon/4},
			{inf, 1, inf}, {inf, -inf, nan}, {nan, 1, nan}, {0, 0, 0},
		} {
			l, dst := linesOf(r, 1, length, 1, 1), must(g.Alloc(dt, 1))
			l.Index = uploaded(g, l.Index)
			src := uploaded(g, numbers(dt, append([]float64{c[0]}, slices.Repeat(c[1:2], length-1)...)...))
			check(t, kernel.Run(g.main.backend, kernel.Scatter{Scattering: kernel.Scattering{Lines: l, Combine: kernel.CombineSum, Src: src}, Dst: dst}))
			got := floatsOf(downloaded(g, dst))[0]
			if near := math.Abs(got/c[2]-1) <= 2*epsilon; !near && got != c[2] && (!math.IsNaN(got) || !math.IsNaN(c[2])) {
				t.Errorf("%v and then %v add up to %v, want %v", c[0], c[1], got, c[2])
			}
		}
	})
}

// A new kernel that combines floats atomically needs an ordered way, and a case above.
func TestOnlyKnownKernelsCombineFloatsAtomically(t *testing.T) {
	known := []string{"add_rows_atomic", "avg_pool_grad", "grid_sample_grad", "max_pool_grad", "resample_grad", "scatter_reduce", "scatter_sum", "scatter_tally"}
	entry, atomic := regexp.MustCompile(`^(\w+)_b?float\d+\(`), regexp.MustCompile(`\b(atom|red)\.\S*(\.b?f\d|cas)`)
	var found []string
	for _, file := range must(fs.Glob(ptx, "kernels/*.ptx")) {
		for _, text := range strings.Split(string(must(ptx.ReadFile(file))), ".entry ")[1:] {
			body, _, _ := strings.Cut(text, ".func ")
			if name := entry.FindStringSubmatch(body); name != nil && atomic.MatchString(body) {
				found = append(found, name[1])
			}
		}
	}
	if slices.Sort(found); !slices.Equal(slices.Compact(found), known) {
		t.Errorf("got %v, want %v", slices.Compact(found), known)
	}
}
