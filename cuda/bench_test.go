//go:build gpu

package cuda

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// onDevice reports the device's time for f, as µs/run. It replays a graph of many runs, so launches cost little.
func onDevice(b *testing.B, g *gpu, name string, f func(*queue)) {
	b.Run(name, func(b *testing.B) {
		const runs = 20
		lane := must(g.NewLane())
		job := kernel.Job{Head: func(*kernel.Backend) error {
			g.main.err = nil
			for range runs {
				g.main.scratchUsed = 0
				f(g.main)
			}
			return g.main.err
		}}
		for range 3 {
			check(b, lane.Run(job))
		}
		check(b, g.Sync())
		start := time.Now()
		for b.Loop() {
			check(b, lane.Run(job))
			check(b, g.Sync())
		}
		b.ReportMetric(float64(time.Since(start).Nanoseconds())/1e3/runs/float64(b.N), "µs/run")
		b.ReportMetric(0, "ns/op")
	})
}

// noise returns n random floats on the device, which repeat after the first million.
func noise(g *gpu, n int) kernel.Buffer {
	b, some := must(g.Alloc(tensor.Float32, n)), random(rand.New(rand.NewPCG(1, 2)), tensor.Float32, min(n, 1<<20))
	for at := 0; at < n; at += some.Len {
		must(0, g.Upload(b.Slice(at, min(at+some.Len, n)), some))
	}
	return b
}

func BenchmarkMatMul(b *testing.B) {
	g := ownGPU(b)
	for _, s := range []struct {
		m, n, k        int
		transA, transB bool
	}{
		{128, 256, 784, false, false}, {784, 256, 128, true, false}, {128, 256, 128, false, true}, {128, 10, 128, false, false},
		{1, 256, 784, false, false}, {32, 1024, 256, false, false}, {64, 2048, 512, false, false}, {256, 128, 3136, false, false},
		{2048, 100, 256, false, false}, {256, 100, 2048, true, false}, {256, 1024, 2048, true, false}, {512, 512, 512, false, false},
		{2048, 2048, 2048, false, false},
	} {
		k := kernel.MatMul{C: noise(g, s.m*s.n), A: noise(g, s.m*s.k), B: noise(g, s.k*s.n), Batch: 1, M: s.m, N: s.n, K: s.k, TransA: s.transA, TransB: s.transB}
		p, name := productOf(k), fmt.Sprintf("%dx%dx%d/", s.m, s.n, s.k)
		onDevice(b, g, name+"chosen", func(q *queue) { q.multiply(p) })
		onDevice(b, g, name+"cuBLAS", func(q *queue) { q.multiplyWithCuBLAS(&p) })
		for _, t := range tiles {
			onDevice(b, g, fmt.Sprint(name, "tile", t.side), func(q *queue) { q.multiplyTiled(&p, t) })
		}
	}
}

func BenchmarkKernels(b *testing.B) {
	g, r := ownGPU(b), rand.New(rand.NewPCG(1, 2))
	adam := kernel.Coefficients{Rate: 1e-3, Shrink: 1, Beta1: 0.9, Beta2: 0.999, Correction: 1, Epsilon: 1e-8}
	for _, s := range [][2]int{{128, 10}, {128, 256}, {128, 1000}, {2048, 100}, {2048, 1024}, {4096, 4096}, {2240, 30000}} {
		rows, width, n, name := s[0], s[1], s[0]*s[1], fmt.Sprintf("%dx%d/", s[0], s[1])
		x, y, m, v, row := noise(g, n), noise(g, n), noise(g, n), noise(g, n), noise(g, width)
		check(b, kernel.Run(g.main.backend, kernel.Fill{Dst: v, Value: 1}))
		classes, picks := uploaded(g, randomIndices(r, tensor.Int, rows, width)), uploaded(g, randomIndices(r, tensor.Int, rows, min(rows, 100)))
		c := kernel.Classification{Logits: x, Target: classes, Classes: width, Saved: noise(g, 2*rows+1)}
		for _, k := range []struct {
			name string
			run  func(*queue)
		}{
			{"copy", func(q *queue) { q.copy(kernel.Copy{Dst: y, Src: x}) }},
			{"relu grad", func(q *queue) {
				q.mapGrad(kernel.MapGrad{Formula: kernel.Formula{Fn: kernel.ReLU}, DX: y, DY: m, At: x})
			}},
			{"add row", func(q *queue) {
				q.binary(kernel.Binary{Dst: y, A: x, B: row, Shape: s[:], AStrides: []int{width, 1}, BStrides: []int{0, 1}})
			}},
			{"epilogue", func(q *queue) {
				q.finishProduct(output{c: dense(y, rows, width), bias: row, fn: kernel.ReLU, batches: 1, m: rows, n: width}, kernel.Buffer{}, 0)
			}},
			{"column sums", func(q *queue) { q.sum(kernel.Sum{Dst: row, X: x, Outer: 1, Len: rows, Inner: width, Divisor: 1}) }},
			{"take rows", func(q *queue) {
				q.takeRows(kernel.TakeRows{Dst: y, Src: x, Index: picks, Outer: 1, Rows: rows, Width: width})
			}},
			{"add rows", func(q *queue) {
				q.addRows(kernel.AddRows{Dst: y, Src: x, Index: picks, Outer: 1, Rows: rows, Width: width})
			}},
			{"cross-entropy", func(q *queue) { q.crossEntropy(kernel.CrossEntropy{Classification: c, Loss: row.Slice(0, 1)}) }},
			{"cross-entropy grad", func(q *queue) {
				q.crossEntropyGrad(kernel.CrossEntropyGrad{Classification: c, DLogits: y, DLoss: row})
			}},
			{"arg max", func(q *queue) { q.argMax(kernel.ArgMax{Index: classes, X: x, Classes: width}) }},
			{"adam", func(q *queue) {
				q.solverStep(kernel.SolverStep{Rule: kernel.Adam, Coefficients: adam, Slots: []kernel.Slot{{W: y, G: x, M: m, V: v}}})
			}},
		} {
			onDevice(b, g, name+k.name, k.run)
		}
	}
}

func BenchmarkAttention(b *testing.B) {
	plain, rounding := ownGPU(b), ownGPU(b, TensorCores())
	for _, s := range []sizes{
		{Batch: 16, Heads: 8, Queries: 256, Keys: 256, Depth: 64}, {Batch: 2, Heads: 8, Queries: 1024, Keys: 1024, Depth: 128},
		{Batch: 1, Heads: 8, Queries: 1, Keys: 1024, Depth: 64}, {Batch: 16, Heads: 8, Queries: maxFewQueries, Keys: 256, Depth: 64},
	} {
		for i, g := range []*gpu{plain, rounding} {
			k := randomAttention(rand.New(rand.NewPCG(1, 2)), tensor.Float32, kernel.Attention{AttentionGeometry: s})
			replaceBuffers(reflect.ValueOf(&k).Elem(), func(host kernel.Buffer) kernel.Buffer { return uploaded(g, host) })
			name := fmt.Sprintf("%dx%dx%dx%d/%s/", s.Batch*s.Heads, s.Queries, s.Keys, s.Depth, []string{"float32", "tf32"}[i])
			onDevice(b, g, name+"tiles", func(q *queue) { q.attendInTiles(kernel.Attend{Attention: k.Attention}) })
			if s.Queries > maxFewQueries {
				onDevice(b, g, name+"grad", func(q *queue) { q.attendGrad(k) })
			} else if g == plain {
				onDevice(b, g, name+"few", func(q *queue) { q.attendFew(kernel.Attend{Attention: k.Attention}) })
			}
		}
	}
}

// BenchmarkLaunch is the host's time for one kernel.
func BenchmarkLaunch(b *testing.B) {
	g := ownGPU(b)
	k := kernel.TakeRows{Dst: noise(g, 4), Src: noise(g, 4), Index: uploaded(g, numbers(tensor.Int, 0)), Outer: 1, Rows: 1, Width: 4}
	check(b, kernel.Run(g.main.backend, k))
	for b.Loop() {
		check(b, kernel.Run(g.main.backend, k))
	}
}
