package gemm

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nn/nn/internal/cpu/pool"
)

func dense[T Float](m, n, k int, a, b Layout) Product[T] {
	random := func(n int) []T {
		x := pool.Borrow[T](n).Data
		for i := range x {
			x[i] = T(rand.Float64() - 0.5)
		}
		return x
	}
	return Product[T]{
		M: m, N: n, K: k, C: random(m * n), CStride: n,
		A: Matrix[T]{random(m * k), []int{k, m}[a], a},
		B: Matrix[T]{random(PackedLen[T](k, n)), []int{n, k, k * PanelWidth[T]()}[b], b},
	}
}

func gflops[T Float](p Product[T], runs int, elapsed time.Duration) float64 {
	return 2 * float64(p.M) * float64(p.N) * float64(p.K) * float64(runs) / float64(elapsed)
}

// peak returns the best GFLOP/s of the micro-kernel in the first cache, times the cores.
func peak[T Float]() float64 {
	const runs = 200
	p, best := dense[T](4*stripRows, tileWidth[T](), 1024, RowMajor, RowMajor), 0.0
	p.A.Stride, p.B.Stride = 0, 0
	for range 50 {
		start := time.Now()
		for range runs {
			p.strips()
		}
		best = max(best, gflops(p, runs, time.Since(start)))
	}
	return best * float64(pool.Workers())
}

func benchmark[T Float](b *testing.B, p Product[T], run func(Product[T])) float64 {
	for b.Loop() {
		run(p)
	}
	rate := gflops(p, b.N, b.Elapsed())
	b.ReportMetric(rate, "GFLOP/s")
	return rate
}

func benchmarkShare[T Float](b *testing.B) {
	best := peak[T]()
	rate := benchmark(b, dense[T](1024, 1024, 1024, RowMajor, RowMajor), Product[T].Run)
	b.ReportMetric(best, "peak-GFLOP/s")
	b.ReportMetric(100*rate/best, "%peak")
}

// BenchmarkShareOfPeak compares a product of side 1024 with the micro-kernel.
func BenchmarkShareOfPeak(b *testing.B) {
	b.Run("float32", benchmarkShare[float32])
	b.Run("float64", benchmarkShare[float64])
}

// BenchmarkDense times the three products of a dense layer.
func BenchmarkDense(b *testing.B) {
	for _, s := range [][3]int{
		{128, 784, 256}, {128, 256, 128}, {128, 128, 10}, {256, 2048, 2048}, {2048, 256, 1024}, {700, 128, 10000},
		{1, 784, 256}, {1, 4096, 4096}, {8, 1024, 1024}, {32, 1024, 1024}, {77, 333, 555},
	} {
		batch, in, out := s[0], s[1], s[2]
		for i, p := range []Product[float32]{
			dense[float32](batch, out, in, RowMajor, RowMajor),
			dense[float32](batch, in, out, RowMajor, Transposed),
			dense[float32](in, out, batch, Transposed, RowMajor),
		} {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", batch, in, out, []string{"y", "dx", "dw"}[i]), func(b *testing.B) {
				benchmark(b, p, Product[float32].Run)
			})
		}
	}
}

// BenchmarkRecurrentStep times a few rows by packed weights, on one core.
func BenchmarkRecurrentStep(b *testing.B) {
	for _, hidden := range []int{128, 256} {
		for _, rows := range []int{1, 4, 10, 16, 32} {
			b.Run(fmt.Sprintf("%dx%d", rows, hidden), func(b *testing.B) {
				benchmark(b, dense[float32](rows, 4*hidden, hidden, RowMajor, Panels), Product[float32].RunSerial)
			})
		}
	}
}
