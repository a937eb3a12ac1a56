package cpu

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// draw makes the arguments of one run of a property. Every eighth is large enough to be shared.
type draw struct {
	*testing.T
	*rand.Rand
	large bool
}

func forDraws(t *testing.T, properties ...func(draw)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	for path := range isa.Paths {
		t.Run(path, func(t *testing.T) {
			r := rand.New(rand.NewPCG(3, 4))
			for run := range 80 {
				for _, property := range properties {
					property(draw{t, r, run%8 == 7})
				}
			}
		})
	}
}

// shape returns axes of very different lengths, and their product.
func (s draw) shape(rank int) (shape []int, size int) {
	goal := 1 + s.IntN(600)
	if s.large {
		goal = 70000
	}
	size = 1
	for i := range rank {
		room := goal / size
		if i < rank-1 {
			room = int(math.Pow(float64(room), s.Float64()))
		}
		shape, size = append(shape, room), size*room
	}
	s.Shuffle(rank, func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
	return shape, size
}

// integers returns values in [0, limit). Sums of them are exact in any order.
func integers[T dtype.Reals](s draw, n, limit int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(s.IntN(limit))
	}
	return x
}

// indices returns indices below limit, and the same in a buffer of some index type.
func (s draw) indices(n, limit int) ([]int, kernel.Buffer) {
	types := []kernel.Dtype{dtype.Of[int](), dtype.Of[int64](), dtype.Of[int32](), dtype.Of[uint32]()}
	if limit <= 256 {
		types = append(types, dtype.Of[uint8](), dtype.Of[uint16]())
	}
	index := integers[int](s, n, limit)
	b, _ := Backend.Alloc(types[s.IntN(len(types))], n)
	mustRun(s, kernel.Convert{Dst: b, Src: kernel.HostBuffer(index)})
	return index, b
}

func mustRun[K kernel.Kernel](t testing.TB, k K) {
	if err := kernel.Run(Backend, k); err != nil {
		t.Fatal(err)
	}
}

func expectEach[T dtype.Reals](s draw, about any, got []T, tolerance float64, want func(i int) float64) {
	s.Helper()
	for i, v := range got {
		if w := want(i); float64(v) != w && !(math.Abs(float64(v)-w) <= tolerance*(1+math.Abs(w))) {
			s.Fatalf("%v: %T element %d is %v, want %v", about, v, i, v, w)
		}
	}
}

func tolerance[T kernel.Float]() float64 {
	if dtype.Of[T]().Size() == 4 {
		return 2e-6
	}
	return 1e-13
}

func activated(fn kernel.Activation, x float64) float64 {
	return []float64{x, max(x, 0), math.Tanh(x), 1 / (1 + math.Exp(-x))}[fn]
}

// strides lays shape out with its axes in the given order, innermost first. Some axes
// get stride 0 if broadcast is set, and a gap after them if gaps is.
func (s draw) strides(shape, order []int, broadcast, gaps bool) (strides []int, size int) {
	strides, size = make([]int, len(shape)), 1
	for _, a := range order {
		if broadcast && s.IntN(4) == 0 {
			continue
		}
		if gaps && s.IntN(6) == 0 {
			size++
		}
		strides[a], size = size, size*shape[a]
	}
	return strides, size
}

func offsetOf(i int, shape, strides []int) (offset int) {
	for a, n := range slices.Backward(shape) {
		offset, i = offset+i%n*strides[a], i/n
	}
	return offset
}

func TestBinaryBroadcasts(t *testing.T) {
	forDraws(t, binaryProperty[float32], binaryProperty[float64])
}

func binaryProperty[T kernel.Float](s draw) {
	shape, size := s.shape(1 + s.IntN(4))
	order := []int{3, 2, 1, 0}[4-len(shape):]
	aStrides, aLen := s.strides(shape, order, true, false)
	bStrides, bLen := s.strides(shape, order, true, false)
	dst, a, b := make([]T, size), integers[T](s, aLen, 99), integers[T](s, bLen, 99)
	mustRun(s, kernel.Binary{
		Fn: kernel.Sub, Dst: kernel.HostBuffer(dst), A: kernel.HostBuffer(a), B: kernel.HostBuffer(b),
		Shape: shape, AStrides: aStrides, BStrides: bStrides,
	})
	expectEach(s, [][]int{shape, aStrides, bStrides}, dst, 0, func(i int) float64 {
		return float64(a[offsetOf(i, shape, aStrides)] - b[offsetOf(i, shape, bStrides)])
	})
}

func TestElementwise(t *testing.T) {
	forDraws(t, elementwiseProperty[float32], elementwiseProperty[float64])
}

func elementwiseProperty[T kernel.Float](s draw) {
	_, n := s.shape(1)
	x, y, dx, key := integers[T](s, n, 4), make([]T, n), make([]T, n), []int64{s.Int64(), 5}
	xs, ys := kernel.HostBuffer(x), kernel.HostBuffer(y)
	mustRun(s, kernel.Map{Formula: kernel.Formula{Fn: kernel.Tanh}, Y: ys, X: xs})
	mustRun(s, kernel.MapGrad{Formula: kernel.Formula{Fn: kernel.Tanh}, DX: kernel.HostBuffer(dx), DY: xs, At: ys})
	expectEach(s, "tanh gradient", dx, tolerance[T](), func(i int) float64 { return float64(x[i]) / math.Pow(math.Cosh(float64(x[i])), 2) })
	mustRun(s, kernel.Dropout{Y: ys, X: xs, Key: kernel.HostBuffer(key), Salt: 9, Rate: 0.75})
	expectEach(s, "dropout", y, 0, func(i int) float64 {
		if kernel.Keeps(kernel.DropoutSeed(key, 9), i, 0.75) {
			return 4 * float64(x[i])
		}
		return 0
	})
}

func TestSumOfAnyAxis(t *testing.T) { forDraws(t, sumProperty[float32], sumProperty[float64]) }

func sumProperty[T kernel.Float](s draw) {
	shape, size := s.shape(3)
	outer, n, inner := shape[0], shape[1], shape[2]
	dst, x := integers[T](s, outer*inner, 9), integers[T](s, size, 9)
	mustRun(s, kernel.Sum{Dst: kernel.HostBuffer(dst), X: kernel.HostBuffer(x), Outer: outer, Len: n, Inner: inner, Divisor: 2})
	expectEach(s, shape, dst, 0, func(i int) (sum float64) {
		for j := range n {
			sum += float64(x[(i/inner*n+j)*inner+i%inner]) / 2
		}
		return sum
	})
}

func TestLongSumsStayAccurate(t *testing.T) {
	x := slices.Repeat([]float32{0.1}, 1<<22)
	for _, inner := range []int{1, 2, 32} {
		dst, n := make([]float32, inner), len(x)/inner
		mustRun(t, kernel.Sum{Dst: kernel.HostBuffer(dst), X: kernel.HostBuffer(x), Outer: 1, Len: n, Inner: inner, Divisor: float64(n)})
		expectEach(draw{T: t}, inner, dst, 1e-7, func(int) float64 { return 0.1 })
	}
}

func TestBatchedMatMul(t *testing.T) { forDraws(t, matMulProperty[float32], matMulProperty[float64]) }

func matMulProperty[T kernel.Float](s draw) {
	shape, _ := s.shape(3)
	batch, m, n, k := 1+s.IntN(5), shape[0], shape[1], shape[2]
	c, a, b, bias := make([]T, batch*m*n), integers[T](s, batch*m*k, 4), integers[T](s, batch*k*n, 4), integers[T](s, n, 4)
	transA, transB := s.IntN(2), s.IntN(2)
	mustRun(s, kernel.MatMul{
		C: kernel.HostBuffer(c), A: kernel.HostBuffer(a), B: kernel.HostBuffer(b), Bias: kernel.HostBuffer(bias),
		Batch: batch, M: m, N: n, K: k, TransA: transA == 1, TransB: transB == 1,
	})
	expectEach(s, shape, c, 0, func(at int) float64 {
		p, i, j := at/(m*n), at/n%m, at%n
		sum := bias[j]
		for l := range k {
			sum += a[p*m*k+[]int{i*k + l, l*m + i}[transA]] * b[p*k*n+[]int{l*n + j, j*k + l}[transB]]
		}
		return float64(sum)
	})
}

func TestMoves(t *testing.T) {
	forDraws(t, movesProperty[float32], movesProperty[int64], movesProperty[uint8])
}

func movesProperty[T dtype.Reals](s draw) {
	shape, size := s.shape(1 + s.IntN(4))
	dstStrides, dstLen := s.strides(shape, s.Perm(len(shape)), false, true)
	srcStrides, srcLen := s.strides(shape, s.Perm(len(shape)), true, true)
	dst, src, want := make([]T, dstLen), integers[T](s, srcLen, 120), slices.Repeat([]T{123}, dstLen)
	mustRun(s, kernel.Fill{Dst: kernel.HostBuffer(dst), Value: 123})
	mustRun(s, kernel.CopyStrided{Dst: kernel.HostBuffer(dst), Src: kernel.HostBuffer(src), Shape: shape, DstStrides: dstStrides, SrcStrides: srcStrides})
	for i := range size {
		want[offsetOf(i, shape, dstStrides)] = src[offsetOf(i, shape, srcStrides)]
	}
	copied := make([]T, dstLen)
	mustRun(s, kernel.Copy{Dst: kernel.HostBuffer(copied), Src: kernel.HostBuffer(dst)})
	expectEach(s, [][]int{shape, dstStrides, srcStrides}, copied, 0, func(i int) float64 { return float64(want[i]) })
}

func TestRows(t *testing.T) { forDraws(t, rowsProperty[float32], rowsProperty[float64]) }

func rowsProperty[T kernel.Float](s draw) {
	shape, size := s.shape(3)
	outer, n, width, rows := shape[0], shape[1], shape[2], 1+s.IntN(2*shape[1])
	index, indices := s.indices(n, rows)
	inTable := func(i int) int { return (i/width/n*rows+index[i/width%n])*width + i%width }
	table, taken := integers[T](s, outer*rows*width, 9), make([]T, size)
	bias, fn := integers[T](s, width*s.IntN(2), 3), kernel.Activation(s.IntN(2)*s.IntN(4))
	mustRun(s, kernel.TakeRows{
		Dst: kernel.HostBuffer(taken), Src: kernel.HostBuffer(table), Index: indices, Bias: kernel.HostBuffer(bias),
		Outer: outer, Rows: rows, Width: width, Fn: fn,
	})
	expectEach(s, shape, taken, tolerance[T](), func(i int) float64 {
		if len(bias) > 0 {
			return activated(fn, float64(table[inTable(i)]+bias[i%width]))
		}
		return activated(fn, float64(table[inTable(i)]))
	})

	want, fromZero := slices.Clone(table), s.IntN(2) == 0
	if fromZero {
		clear(want)
	}
	for i, v := range taken {
		want[inTable(i)] += v
	}
	mustRun(s, kernel.AddRows{
		Dst: kernel.HostBuffer(table), Src: kernel.HostBuffer(taken), Index: indices, Outer: outer, Rows: rows, Width: width, Clear: fromZero,
	})
	expectEach(s, shape, table, 0, func(i int) float64 { return float64(want[i]) })
}

func TestArgMaxUndoesExpand(t *testing.T) {
	forDraws(t, func(s draw) {
		shape, size := s.shape(2)
		index, indices := s.indices(shape[0], shape[1])
		dense, back := kernel.HostBuffer(make([]float64, size)), make([]int, shape[0])
		mustRun(s, kernel.Expand{Dst: dense, Index: indices, Classes: shape[1], On: -1, Off: -2})
		mustRun(s, kernel.Fill{Dst: indices})
		mustRun(s, kernel.ArgMax{Index: indices, X: dense, Classes: shape[1]})
		mustRun(s, kernel.Convert{Dst: kernel.HostBuffer(back), Src: indices})
		expectEach(s, shape, back, 0, func(i int) float64 { return float64(index[i]) })
	})
}

func TestBadIndexIsReportedBeforeAnyWrite(t *testing.T) {
	for bad, index := range map[int64]kernel.Buffer{
		-1: kernel.HostBuffer([]int32{0, -1}), 2: kernel.HostBuffer([]uint8{0, 2}),
		1 << 40: kernel.HostBuffer([]int64{0, 1 << 40}), 1 << 31: kernel.HostBuffer([]uint32{0, 1 << 31}),
	} {
		out := []float32{7, 7, 7, 7, 7}
		dst, src := kernel.HostBuffer(out[:4]), kernel.HostBuffer(make([]float32, 4))
		classes := kernel.Classification{Logits: src, Target: index, Classes: 2, Saved: kernel.HostBuffer(out)}
		for i, err := range []error{
			kernel.Run(Backend, kernel.TakeRows{Dst: dst, Src: src, Index: index, Outer: 1, Rows: 2, Width: 2}),
			kernel.Run(Backend, kernel.AddRows{Dst: dst, Src: src, Index: index, Outer: 1, Rows: 2, Width: 2, Clear: true}),
			kernel.Run(Backend, kernel.Expand{Dst: dst, Index: index, Classes: 2}),
			kernel.Run(Backend, kernel.CrossEntropy{Classification: classes, Loss: dst}),
			kernel.Run(Backend, kernel.CrossEntropyGrad{Classification: classes, DLogits: dst, DLoss: src}),
		} {
			got, ok := errors.AsType[*kernel.IndexError](err)
			if !ok || *got != (kernel.IndexError{Index: bad, Position: 1, Limit: 2}) || slices.Min(out) != 7 {
				t.Errorf("kernel %d, index %d: error %v, output %v", i, bad, err, out)
			}
		}
	}
}

func TestSolverStepReachesEverySlot(t *testing.T) {
	forDraws(t, func(s draw) {
		step := kernel.SolverStep{Rule: kernel.Momentum, Coefficients: kernel.Coefficients{Rate: 1, Shrink: 1, Beta1: 2}}
		var want [][]float64
		for range 3 {
			shape, _ := s.shape(2)
			w, g, m := integers[float64](s, shape[0], 99), integers[float64](s, shape[0], 99), integers[float64](s, shape[0], 99)
			step.Slots = append(step.Slots, kernel.Slot{W: kernel.HostBuffer(slices.Clone(w)), G: kernel.HostBuffer(g), M: kernel.HostBuffer(m)})
			for i := range w {
				w[i] -= 2*m[i] + g[i]
			}
			want = append(want, w)
		}
		mustRun(s, step)
		for n, slot := range step.Slots {
			expectEach(s, n, kernel.Elems[float64](slot.W), 0, func(i int) float64 { return want[n][i] })
		}
	})
}
