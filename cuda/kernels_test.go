//go:build gpu

package cuda

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

var (
	activations = []kernel.Activation{kernel.Identity, kernel.ReLU, kernel.Tanh, kernel.Sigmoid}
	inf, nan    = math.Inf(1), math.NaN()
)

func TestEveryFloatKernelOfTheCPUIsImplemented(t *testing.T) {
	have := testGPUs()[0].main.backend.Signatures()
	for _, s := range cpu.Backend.Signatures() {
		if dtype.IsFloat(s.Elem) && !slices.Contains(have, s) {
			t.Errorf("%v has no CUDA implementation for %v", s.Kernel, s.Elem)
		}
	}
}

func TestFillCopyAndExpand(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range plainTypes {
		for _, n := range []int{1, 6, 48, 1001} {
			matchesCPU(t, kernel.Fill{Dst: blank(dt, n)})
			matchesCPU(t, kernel.Fill{Dst: blank(dt, n), Value: 3.5})
			matchesCPU(t, kernel.Copy{Dst: blank(dt, n), Src: random(r, dt, n)})
			matchesCPU(t, kernel.Expand{Dst: blank(dt, 7*n), Index: randomIndices(r, tensor.Uint32, n, 7), Classes: 7, On: 2.5, Off: 0})
		}
	}
	matchesCPU(t, kernel.Fill{Dst: blank(tensor.Int32, 5), Value: -3})
	matchesCPU(t, kernel.Copy{Dst: blank(tensor.Float32, 300_001), Src: random(r, tensor.Float32, 300_001)})
}

// layout returns strides that lay the axes out in the given order, with `gap` more elements
// along each, and the length that they span.
func layout(shape, order []int, gap int) (strides []int, n int) {
	strides, n = make([]int, len(shape)), 1
	for _, axis := range slices.Backward(order) {
		strides[axis] = n
		n *= shape[axis] + gap
	}
	return strides, n
}

func TestCopyStrided(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	shapes := [][]int{{5}, {3, 8}, {40, 33}, {64, 16}, {2, 17, 3, 35}, {3, 4, 12}, {2, 1, 2, 3, 2, 1, 2, 4}}
	for _, dt := range []kernel.Dtype{tensor.Uint8, tensor.Int16, tensor.Float32, tensor.Float64, tensor.Complex128} {
		for _, shape := range shapes {
			for trial := range 6 {
				rowMajor := r.Perm(len(shape))
				order := slices.Clone(rowMajor)
				if slices.Sort(rowMajor); trial < 2 {
					order = rowMajor
				}
				dstStrides, dstLen := layout(shape, rowMajor, trial%2*(8-len(shape))/2)
				srcStrides, srcLen := layout(shape, order, trial/4)
				if trial == 3 {
					srcStrides[r.IntN(len(shape))] = 0
				}
				matchesCPU(t, kernel.CopyStrided{
					Dst: random(r, dt, dstLen), Src: random(r, dt, srcLen), Shape: shape, DstStrides: dstStrides, SrcStrides: srcStrides,
				})
			}
		}
	}
}

func TestConvert(t *testing.T) {
	types := slices.Concat(floats, indexTypes)
	for _, from := range types {
		for _, to := range types {
			matchesCPU(t, kernel.Convert{Dst: blank(to, 5), Src: numbers(from, 0, 1, 2.75, 200, 255)})
		}
	}
	for _, to := range types {
		matchesCPU(t, kernel.Convert{Dst: blank(to, 3), Src: kernel.HostBuffer([]int64{-1, 70000, 1<<60 + 1})})
		matchesCPU(t, kernel.Convert{Dst: blank(to, 2), Src: kernel.HostBuffer([]int8{-1, 127})})
		matchesCPU(t, kernel.Convert{Dst: blank(to, 2), Src: kernel.HostBuffer([]int16{-300, 300})})
		matchesCPU(t, kernel.Convert{Dst: blank(to, 2), Src: kernel.HostBuffer([]uint64{7, 1 << 63})})
	}
}

func TestActivations(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, fn := range activations {
			for _, x := range []kernel.Buffer{random(r, dt, 1), random(r, dt, 70_001), numbers(dt, nan, inf, -inf, 0, 100, -100)} {
				y, dy := blank(dt, x.Len), random(r, dt, x.Len)
				matchesCPU(t, kernel.Map{Formula: kernel.Formula{Fn: fn}, Y: y, X: x})
				matchesCPU(t, kernel.Map{Formula: kernel.Formula{Fn: fn}, Y: x, X: x})
				matchesCPU(t, kernel.MapGrad{Formula: kernel.Formula{Fn: fn}, DX: blank(dt, x.Len), DY: dy, At: y})
				matchesCPU(t, kernel.MapGrad{Formula: kernel.Formula{Fn: fn}, DX: dy, DY: dy, At: y})
			}
		}
	})
}

func TestBinary(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for fn := kernel.Add; fn <= kernel.Div; fn++ {
			a := random(r, dt, 1000)
			matchesCPU(t, kernel.Binary{Fn: fn, Dst: a, A: a, B: random(r, dt, 1000), Shape: []int{1000}, AStrides: []int{1}, BStrides: []int{1}})
			matchesCPU(t, kernel.Binary{Fn: fn, Dst: a, A: random(r, dt, 1), B: a, Shape: []int{1000}, AStrides: []int{0}, BStrides: []int{1}})
			matchesCPU(t, kernel.Binary{
				Fn: fn, Dst: blank(dt, 5*7*33), A: random(r, dt, 5*33), B: random(r, dt, 7),
				Shape: []int{5, 7, 33}, AStrides: []int{33, 0, 1}, BStrides: []int{0, 1, 0},
			})
		}
	})
}

func TestSum(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range [][3]int{{1, 1, 1}, {1, 5, 1}, {300, 3, 1}, {3, 1000, 1}, {1, 200_003, 1}, {1, 128, 10}, {1, 9000, 5}, {4, 37, 70}, {7000, 9, 3}, {2, 1, 600}} {
			x := generated(dt, s[0]*s[1]*s[2], r.Float64)
			matchesCPU(t, kernel.Sum{Dst: blank(dt, s[0]*s[2]), X: x, Outer: s[0], Len: s[1], Inner: s[2], Divisor: 4})
		}
	})
}

func TestDropout(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		key := kernel.HostBuffer([]int64{-7, 3})
		for _, rate := range []float64{0, 0.3, 0.99} {
			matchesCPU(t, kernel.Dropout{Y: blank(dt, 5000), X: random(r, dt, 5000), Key: key, Salt: 1<<63 + 5, Rate: rate})
			matchesCPU(t, kernel.Dropout{Y: blank(dt, 3), X: numbers(dt, nan, inf, 1), Key: key, Rate: rate})
		}
	})
}

func TestTakeRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i, dt := range plainTypes {
		for _, width := range []int{1, 6, 48} {
			k := kernel.TakeRows{
				Dst: blank(dt, 3*20*width), Src: random(r, dt, 3*9*width), Index: randomIndices(r, indexTypes[i%len(indexTypes)], 20, 9),
				Outer: 3, Rows: 9, Width: width,
			}
			matchesCPU(t, k)
			if dtype.IsFloat(dt) {
				k.Fn = kernel.Tanh
				matchesCPU(t, k)
				k.Bias = random(r, dt, width)
				matchesCPU(t, k)
			}
		}
	}
}

func TestPutRows(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, src := range []kernel.Buffer{{}, random(r, dt, 3*100)} {
			matchesCPU(t, kernel.PutRows{Dst: random(r, dt, 9*100), Src: src, Index: numbers(tensor.Int, 8, 0, 3), Rows: 9, Width: 100})
		}
	})
}

func TestAddRows(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range [][4]int{{1, 1, 1, 1}, {1, 10, 300, 5}, {1, 200, 70, 300}, {3, 40, 40, 7}, {1, 3, maxOrderedPicks, 2}, {2, 50, maxOrderedPicks + 1, 3}} {
			outer, rows, n, width := s[0], s[1], s[2], s[3]
			for _, fromZero := range []bool{false, true} {
				matchesCPU(t, kernel.AddRows{
					Dst: random(r, dt, outer*rows*width), Src: random(r, dt, outer*n*width), Index: randomIndices(r, tensor.Int32, n, rows),
					Outer: outer, Rows: rows, Width: width, Clear: fromZero,
				})
			}
		}
	})
}

func TestArgMax(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range [][2]int{{1, 1}, {600, 10}, {40, 200}, {3, 1000}, {70, 2100}} {
			for _, pool := range [][]float64{{0, 1, 2, 3, 4, 5, 6}, {-inf}, {1, 1, 1, inf, -inf, nan}} {
				x := generated(dt, s[0]*s[1], func() float64 { return pool[r.IntN(len(pool))] })
				matchesCPU(t, kernel.ArgMax{Index: blank(tensor.Uint16, s[0]), X: x, Classes: s[1]})
			}
			matchesCPU(t, kernel.ArgMax{Index: blank(tensor.Int, s[0]), X: random(r, dt, s[0]*s[1]), Classes: s[1]})
		}
	})
}

func TestTopK(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range [][3]int{{1, 1, 1}, {5, 10, 3}, {2, 1000, 40}, {1, 600, 600}} {
			rows, classes, k := s[0], s[1], s[2]
			tied := generated(dt, rows*classes, func() float64 { return []float64{-inf, 0, 1, 1, 2, nan}[r.IntN(6)] })
			for _, x := range []kernel.Buffer{tied, random(r, dt, tied.Len)} {
				matchesCPU(t, kernel.TopK{Index: blank(tensor.Int, rows*k), Values: blank(dt, rows*k), X: x, Classes: classes, K: k})
			}
		}
	})
}

func crossEntropyMatches(t *testing.T, r *rand.Rand, c kernel.Classification) {
	t.Helper()
	dt, losses := c.Logits.Dtype, 1
	if c.Reduction == kernel.ReduceNone {
		losses = c.Target.Len
	}
	c.Saved = blank(dt, 2*c.Target.Len+1)
	matchesCPU(t, kernel.CrossEntropy{Classification: c, Loss: blank(dt, losses)})
	matchesCPU(t, kernel.CrossEntropyGrad{Classification: c, DLogits: c.Logits, DLoss: random(r, dt, losses)})
}

func TestCrossEntropy(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range [][2]int{{1, 2}, {530, 10}, {5, 1100}} {
			for variant := range 12 {
				c := kernel.Classification{
					Logits: random(r, dt, s[0]*s[1]), Target: randomIndices(r, tensor.Uint32, s[0], s[1]), Classes: s[1],
					Ignores: true, Ignore: r.IntN(3) - 1, Reduction: kernel.Reduction(variant % 3), Smoothing: 0.1 * float64(variant%2),
				}
				if variant >= 6 {
					c.ClassWeight = generated(dt, s[1], r.Float64)
				}
				crossEntropyMatches(t, r, c)
			}
		}
		for _, logits := range [][]float64{{1e4, -inf, 1e4 - 1, 0, 0, -inf}, {nan, 0, 1, 0, 1, 2}} {
			crossEntropyMatches(t, r, kernel.Classification{Logits: numbers(dt, logits...), Target: numbers(tensor.Int, 2, 0), Classes: 3})
		}
	})
}

func TestSolverStep(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for rule := kernel.SGD; rule <= kernel.RMSProp; rule++ {
			k := kernel.SolverStep{Rule: rule, Coefficients: kernel.Coefficients{
				Rate: 0.1, Decay: 0.01 * float64(rule%2), Shrink: 0.99, Beta1: 0.9, Beta2: 0.999, Correction: 3, Epsilon: 1e-3,
			}}
			for i := range maxSlots + 3 {
				n := []int{1, 17, slotPerBlock, 2*slotPerBlock + 1}[i*i%11%4]
				s := kernel.Slot{W: random(r, dt, n), G: random(r, dt, n)}
				if rule != kernel.SGD && rule != kernel.RMSProp {
					s.M = random(r, dt, n)
				}
				if rule >= kernel.Adam {
					s.V = generated(dt, n, r.Float64)
				}
				k.Slots = append(k.Slots, s)
			}
			matchesCPU(t, k)
		}
	})
}

func TestBadIndexIsTheCPUsError(t *testing.T) {
	r, dt := rand.New(rand.NewPCG(1, 2)), tensor.Float32
	for _, n := range []int{4, 700, maxOrderedPicks + 1} {
		for _, bad := range []int64{-1, 5, 1 << 40} {
			index := randomIndices(r, tensor.Int64, n, 5)
			for at := n / 2; at < n; at += 3 {
				kernel.Elems[int64](index)[at] = bad
			}
			table, picked := random(r, dt, 5*3), random(r, dt, n*3)
			matchesCPU(t, kernel.TakeRows{Dst: picked, Src: table, Index: index, Outer: 1, Rows: 5, Width: 3})
			matchesCPU(t, kernel.TakeRows{Dst: picked, Src: table, Index: index, Outer: 1, Rows: 5, Width: 3, Fn: kernel.ReLU})
			matchesCPU(t, kernel.AddRows{Dst: table, Src: picked, Index: index, Outer: 1, Rows: 5, Width: 3})
			matchesCPU(t, kernel.Expand{Dst: blank(dt, n*5), Index: index, Classes: 5, On: 1})
			crossEntropyMatches(t, r, kernel.Classification{Logits: random(r, dt, n*5), Target: index, Classes: 5})
		}
	}
}
