package cpu

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func randomBuffer[T dtype.Reals](n int, limit float64) kernel.Buffer {
	b, _ := Backend.Alloc(dtype.Of[T](), n)
	x := kernel.Elems[T](b)
	for i := range x[:min(n, 1<<20)] {
		x[i] = T(limit * rand.Float64())
	}
	for done := 1 << 20; done < n; {
		done += copy(x[done:], x[:done])
	}
	return b
}

func floats(n int) kernel.Buffer { return randomBuffer[float32](n, 1) }

// timeKernel reports the bytes of the main array as the throughput.
func timeKernel[K kernel.Kernel](b *testing.B, name any, main kernel.Buffer, k K) {
	b.Run(fmt.Sprint(name), func(b *testing.B) {
		b.SetBytes(int64(main.Size()))
		b.ReportAllocs()
		for b.Loop() {
			mustRun(b, k)
		}
	})
}

func TestSmallKernelsDoNotAllocate(t *testing.T) {
	x, y, index := floats(6400), floats(6400), randomBuffer[uint32](50, 50)
	take := kernel.TakeRows{Dst: y, Src: x, Index: index, Outer: 1, Rows: 50, Width: 128}
	product := kernel.MatMul{C: y, A: x, B: x, Batch: 1, M: 20, N: 20, K: 20, TransB: true}
	total := kernel.Sum{Dst: y, X: x, Outer: 1, Len: 640, Inner: 10, Divisor: 1}
	if n := testing.AllocsPerRun(10, func() { mustRun(t, take); mustRun(t, product); mustRun(t, total) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkElementwise(b *testing.B) {
	for _, n := range []int{1 << 10, 1 << 16, 1 << 22} {
		x, y := floats(n), floats(n)
		timeKernel(b, fmt.Sprint("fill/", n), x, kernel.Fill{Dst: y, Value: 1})
		timeKernel(b, fmt.Sprint("copy/", n), x, kernel.Copy{Dst: y, Src: x})
		timeKernel(b, fmt.Sprint("tanh/", n), x, kernel.Map{Formula: kernel.Formula{Fn: kernel.Tanh}, Y: y, X: x})
		timeKernel(b, fmt.Sprint("dropout/", n), x, kernel.Dropout{Y: y, X: x, Key: randomBuffer[int64](2, 99), Rate: 0.1})
		timeKernel(b, fmt.Sprint("adam/", n), x, kernel.SolverStep{
			Rule: kernel.Adam, Slots: []kernel.Slot{{W: y, G: x, M: floats(n), V: floats(n)}},
			Coefficients: kernel.Coefficients{Rate: 1e-3, Shrink: 1, Beta1: 0.9, Beta2: 0.999, Correction: 1, Epsilon: 1e-8},
		})
	}
}

func BenchmarkSum(b *testing.B) {
	for _, s := range [][3]int{{1, 1 << 20, 1}, {1, 128, 256}, {1, 700, 10000}, {1, 1 << 18, 3}, {1 << 18, 3, 1}, {1 << 14, 4, 4}} {
		x := floats(s[0] * s[1] * s[2])
		timeKernel(b, s, x, kernel.Sum{Dst: floats(s[0] * s[2]), X: x, Outer: s[0], Len: s[1], Inner: s[2], Divisor: 1})
	}
}

func BenchmarkCopyStrided(b *testing.B) {
	for _, s := range [][3]int{{1024, 1024, 1}, {1000, 300, 1}, {1 << 16, 3, 1}, {3, 1 << 16, 1}, {64, 64, 32}, {256, 256, 3}} {
		x := floats(s[0] * s[1] * s[2]) // its first two axes change places
		timeKernel(b, s, x, kernel.CopyStrided{
			Dst: floats(x.Len), Src: x, Shape: s[:], DstStrides: []int{s[2], s[0] * s[2], 1}, SrcStrides: []int{s[1] * s[2], s[2], 1},
		})
	}
}

func BenchmarkCrossEntropy(b *testing.B) {
	for _, s := range [][2]int{{128, 10}, {2048, 100}, {700, 10000}} {
		k := kernel.Classification{
			Logits: floats(s[0] * s[1]), Target: randomBuffer[uint32](s[0], float64(s[1])), Classes: s[1], Saved: floats(2*s[0] + 1),
		}
		timeKernel(b, fmt.Sprint(s, "forward"), k.Logits, kernel.CrossEntropy{Classification: k, Loss: floats(1)})
		timeKernel(b, fmt.Sprint(s, "backward"), k.Logits, kernel.CrossEntropyGrad{Classification: k, DLogits: floats(k.Logits.Len), DLoss: floats(1)})
	}
}

func BenchmarkRows(b *testing.B) {
	taken, scores, added := randomBuffer[float64](50*128, 1), randomBuffer[float64](128*1000, 1), floats(4096*64)
	timeKernel(b, "take", taken, kernel.TakeRows{
		Dst: taken, Src: randomBuffer[float64](100*128, 1), Index: randomBuffer[uint32](50, 100), Outer: 1, Rows: 100, Width: 128,
	})
	timeKernel(b, "argmax", scores, kernel.ArgMax{Index: randomBuffer[uint32](128, 1), X: scores, Classes: 1000})
	timeKernel(b, "add", added, kernel.AddRows{
		Dst: floats(512 * 64), Src: added, Index: randomBuffer[int64](4096, 512), Outer: 1, Rows: 512, Width: 64, Clear: true,
	})
	b.Run("take from memory", func(b *testing.B) {
		const samples, batch, width = 60000, 128, 784
		order, batchData := kernel.HostBuffer(rand.Perm(samples)), floats(batch*width)
		data := kernel.HostBuffer(append([]float32(nil), kernel.Elems[float32](floats(samples*width))...))
		for i := 0; b.Loop(); i = (i + batch) % (samples - batch) {
			mustRun(b, kernel.TakeRows{Dst: batchData, Src: data, Index: order.Slice(i, i+batch), Outer: 1, Rows: samples, Width: width})
		}
	})
}
