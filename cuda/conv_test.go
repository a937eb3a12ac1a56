//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/geometrytest"
)

// square returns a 2-D convolution padded by half its kernel.
func square(batch, in, out, side, size, stride, groups int) kernel.ConvGeometry {
	both := func(n int) []int { return []int{n, n} }
	s := kernel.Sliding{Kernel: both(size), Stride: both(stride), Dilation: both(1), PadBegin: both(size / 2), PadEnd: both(size / 2)}
	return kernel.ConvGeometry{Window: must(s.Over(both(side))), Batch: batch, InChannels: in, OutChannels: out, Groups: groups}
}

func randomConv(r *rand.Rand, channels int) kernel.ConvGeometry {
	groups := 1 + r.IntN(2)*r.IntN(3)
	return kernel.ConvGeometry{Window: geometrytest.Window(r, false), Batch: 1 + r.IntN(3),
		InChannels: groups * (1 + r.IntN(channels)), OutChannels: groups * (1 + r.IntN(channels)), Groups: groups}
}

// realConvs is the layers of some well-known networks.
var realConvs = []kernel.ConvGeometry{
	square(256, 1, 32, 28, 3, 1, 1), square(256, 32, 64, 14, 3, 1, 1),
	square(128, 16, 16, 32, 3, 1, 1), square(128, 16, 32, 32, 3, 2, 1), square(128, 32, 32, 16, 3, 1, 1), square(128, 64, 64, 8, 3, 1, 1),
	square(16, 128, 128, 28, 3, 1, 1), square(8, 3, 64, 112, 7, 2, 1), square(16, 96, 96, 56, 3, 1, 96), square(32, 256, 64, 14, 1, 1, 1),
	square(8, 256, 256, 7, 3, 1, 1), square(1, 64, 64, 56, 3, 1, 1),
}

// checkPasses compares all three passes with the CPU's.
func checkPasses(t *testing.T, r *rand.Rand, dt kernel.Dtype, g kernel.ConvGeometry, c comparison, run func(*queue, *convolution)) {
	t.Helper()
	x, y := random(r, dt, g.Batch*g.InChannels*g.In.Volume()), random(r, dt, g.Batch*g.OutChannels*g.Out.Volume())
	w := random(r, dt, g.OutChannels*g.GroupIn()*g.Kernel.Volume())
	forward := kernel.Conv{ConvGeometry: g, Y: blank(dt, y.Len), X: x, W: w}
	weights := kernel.ConvWeightGrad{ConvGeometry: g, DW: blank(dt, w.Len), X: x, DY: y}
	if r.IntN(3) > 0 {
		forward.Bias, weights.DBias = random(r, dt, g.OutChannels), blank(dt, g.OutChannels)
	}
	if dtype.IsFloat(dt) {
		forward.Fn = kernel.Activation(r.IntN(2))
	}
	matchesCPUWith(t, c, forward, func(q *queue, k kernel.Conv) { run(q, new(forwardOf(k))) })
	matchesCPUWith(t, c, weights, func(q *queue, k kernel.ConvWeightGrad) { run(q, new(weightGradOf(k))) })
	matchesCPUWith(t, c, kernel.ConvInputGrad{ConvGeometry: g, DX: blank(dt, x.Len), DY: y, W: w},
		func(q *queue, k kernel.ConvInputGrad) { run(q, new(inputGradOf(k))) })
}

// convComparison is the tolerance of the reference cases, since the CPU may use Winograd's method.
func convComparison(dt kernel.Dtype) comparison {
	if dt == tensor.Float32 {
		return comparison{tolerance: 2e-4}
	}
	return comparison{tolerance: 1e-9}
}

func trials(emulated, hardware int) int {
	if onHardware() {
		return hardware
	}
	return emulated
}

func TestDirectConv(t *testing.T) {
	for i, dt := range convTypes {
		r := rand.New(rand.NewPCG(uint64(i), 2))
		for range trials(6, 30) {
			checkPasses(t, r, dt, randomConv(r, 5), comparison{}, (*queue).convolveDirect)
		}
		checkPasses(t, r, dt, square(3, 1, 2, 30, 3, 1, 1), comparison{tolerance: 2e-4}, (*queue).convolveDirect)
	}
}

func TestTiledConv(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for range trials(20, 150) {
			checkPasses(t, r, dt, randomConv(r, 12), convComparison(dt), (*queue).convolveTiled)
		}
		for _, g := range []kernel.ConvGeometry{square(3, 15, 70, 13, 3, 1, 1), square(2, 132, 6, 17, 1, 2, 2), square(1, 2, 3, 3, 2, 5, 1)} {
			checkPasses(t, r, dt, g, convComparison(dt), (*queue).convolveTiled)
		}
	})
}

func TestPatchConv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	s := kernel.Sliding{Kernel: []int{3, 3}, Stride: []int{1, 1}, Dilation: []int{1, 1}, PadBegin: []int{1, 1}, PadEnd: []int{1, 1}}
	for _, size := range [][5]int{ // batch, channels in and out, height and width
		{1, 1, 1, 1, 1}, {2, 3, 16, 8, 8}, {3, 9, 5, 7, 13}, {1, 70, 19, 5, 4}, {5, 17, 33, 6, 12}, {9, 20, 3, 32, 32}, {2, 8, 8, 2, 135},
	} {
		g := kernel.ConvGeometry{Window: must(s.Over(size[3:])), Batch: size[0], InChannels: size[1], OutChannels: size[2], Groups: 1}
		checkPasses(t, r, tensor.Float32, g, convComparison(tensor.Float32), (*queue).convolvePatches)
	}
}

func TestConvAppliesEveryActivation(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, filters := range []int{1, 5} {
			for _, fn := range activations {
				matchesCPU(t, kernel.Conv{ConvGeometry: square(1, 2, filters, 3, 1, 1, 1), Fn: fn,
					Y: blank(dt, filters*9), X: random(r, dt, 2*9), W: random(r, dt, filters*2), Bias: random(r, dt, filters)})
			}
		}
	})
}

// With TF32 the tolerance is that of its 10 bits.
func TestConvAtRealSizes(t *testing.T) {
	if !onHardware() {
		t.Skip("too large for the stand-in driver")
	}
	r := rand.New(rand.NewPCG(1, 2))
	for _, g := range realConvs {
		checkPasses(t, r, tensor.Float32, g, convComparison(tensor.Float32), (*queue).convolveOwn)
		checkPasses(t, r, tensor.Float32, g, comparison{tolerance: 1e-2}, (*queue).convolve)
	}
}

func TestEveryCuDNNAlgorithm(t *testing.T) {
	if !onHardware() || must(testGPUs()[0].libraries())[1].Unused != nil {
		t.Skip("needs a GPU and cuDNN")
	}
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		geometries := []kernel.ConvGeometry{square(4, 32, 64, 14, 3, 1, 1), square(2, 8, 8, 9, 3, 2, 8), square(2, 16, 8, 7, 1, 1, 1)}
		for range 12 {
			geometries = append(geometries, randomConv(r, 12))
		}
		ran := map[convPass]int{}
		for _, g := range geometries {
			for nth := range len(cudnnPasses[forwardPass].algorithms) {
				checkPasses(t, r, dt, g, convComparison(dt), func(q *queue, c *convolution) {
					defer func(was bool) { q.noTF32 = was }(q.noTF32)
					if q.noTF32 = true; c.suitsCuDNN() {
						if ways := q.cuDNNWays(c); nth < len(ways) {
							q.convolveWithCuDNN(c, ways[nth])
							ran[c.pass]++
							return
						}
					}
					q.convolveOwn(c)
				})
			}
		}
		if t.Logf("runs of each pass: %v", ran); len(ran) != len(cudnnPasses) {
			t.Error("cuDNN never took one of the passes")
		}
	})
}

func TestPooling(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for trial := range trials(40, 300) {
			g, countPad := geometrytest.Pool(r), r.IntN(2) == 0
			if trial%20 == 0 { // more than there are slots
				g.Planes = 2*2048*testGPUs()[0].processors/(g.Out.Volume()+g.In.Volume()) + 1
			}
			tied := generated(dt, g.Planes*g.In.Volume(), func() float64 { return []float64{-inf, -1, 0, 0, 1, 1, 2, nan}[r.IntN(7+trial%2)] })
			x, y := random(r, dt, tied.Len), random(r, dt, g.Planes*g.Out.Volume())
			winners := blank(tensor.Int32, y.Len)
			matchesCPU(t, kernel.MaxPool{PoolGeometry: g, Y: blank(dt, y.Len), X: x})
			matchesCPU(t, kernel.MaxPool{PoolGeometry: g, Y: blank(dt, y.Len), Winner: winners, X: tied})
			matchesCPU(t, kernel.MaxPoolGrad{PoolGeometry: g, DX: blank(dt, x.Len), DY: y, Winner: winners})
			matchesCPU(t, kernel.AvgPool{PoolGeometry: g, Y: blank(dt, y.Len), X: x, CountPad: countPad})
			matchesCPU(t, kernel.AvgPoolGrad{PoolGeometry: g, DX: blank(dt, x.Len), DY: y, CountPad: countPad})
		}
	})
}

func TestResampling(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range convTypes {
		for range trials(25, 100) {
			g := geometrytest.Resample(r)
			x, y := random(r, dt, g.Planes*g.In.Volume()), random(r, dt, g.Planes*g.Out.Volume())
			if dtype.IsFloat(dt) || !g.Sampling.Interpolates() {
				matchesCPU(t, kernel.Resample{ResampleGeometry: g, Y: blank(dt, y.Len), X: x})
			}
			if dtype.IsFloat(dt) {
				matchesCPU(t, kernel.ResampleGrad{ResampleGeometry: g, DX: blank(dt, x.Len), DY: y})
			}
		}
	}
}

// The input is ones but for its last three elements, which the last output of each kernel reads.
func TestConvAndPoolingPastTwoBillionElements(t *testing.T) {
	if !onHardware() {
		t.Skip("too large for the stand-in driver")
	}
	const batch, length = 1<<11 + 1, 1 << 20
	g, three := testGPUs()[1], numbers(tensor.Float32, 2, 9, 4)
	b := g.main.backend
	s := kernel.Sliding{Kernel: []int{3}, Stride: []int{length - 3}, Dilation: []int{1}, PadBegin: []int{0}, PadEnd: []int{0}}
	geometry := kernel.ConvGeometry{Window: must(s.Over([]int{length})), Batch: batch, InChannels: 1, OutChannels: 1, Groups: 1}
	x, y, w := must(g.Alloc(tensor.Float32, batch*length)), must(g.Alloc(tensor.Float32, batch*2)), must(g.Alloc(tensor.Float32, 3))
	defer g.Free(x)
	ends := func(err error, of kernel.Buffer, want ...float64) {
		t.Helper()
		got := blank(tensor.Float32, len(want))
		check(t, errors.Join(err, g.Download(got, of.Slice(of.Len-got.Len, of.Len))))
		if !slices.Equal(floatsOf(got), want) {
			t.Errorf("the result ends with %v, want %v", floatsOf(got), want)
		}
	}
	check(t, errors.Join(kernel.Run(b, kernel.Fill{Dst: x, Value: 1}), g.Upload(x.Slice(x.Len-3, x.Len), three), g.Upload(w, three)))
	ends(kernel.Run(b, kernel.Conv{ConvGeometry: geometry, Y: y, X: x, W: w}), y, 15, 101)
	ends(kernel.Run(b, kernel.MaxPool{PoolGeometry: kernel.PoolGeometry{Window: geometry.Window, Planes: batch}, Y: y, X: x}), y, 1, 9)
	others := float64(y.Len - 1)
	ends(kernel.Run(b, kernel.ConvWeightGrad{ConvGeometry: geometry, DW: w, X: x, DY: y}), w, others+18, others+81, others+36)
	ends(kernel.Run(b, kernel.ConvInputGrad{ConvGeometry: geometry, DX: x, DY: y, W: w}), x, 0, 9*(others+18), 9*(others+81), 9*(others+36))
}

// BenchmarkConv times each pass with our own kernels, and with each of cuDNN's algorithms.
func BenchmarkConv(b *testing.B) {
	g := testGPUs()[0]
	for _, s := range realConvs {
		c := convolution{x: filled(g, s.Batch*s.InChannels*s.In.Volume()), y: filled(g, s.Batch*s.OutChannels*s.Out.Volume()),
			w: filled(g, s.OutChannels*s.GroupIn()*s.Kernel.Volume())}
		bias := filled(g, s.OutChannels)
		for pass, name := range []string{"forward", "input", "weight"} {
			if c.convProblem, c.bias = (convProblem{s, convPass(pass), tensor.Float32}), bias; c.pass == inputPass {
				c.bias = kernel.Buffer{}
			}
			b.Run(fmt.Sprintf("%dx%dx%d-%d-k%ds%dg%d/%s", s.Batch, s.InChannels, s.In[2], s.OutChannels, s.Kernel[2], s.Stride[2], s.Groups, name), func(b *testing.B) {
				check(b, within(g, func(q *queue) {
					reportTime(b, q, "µs-own", func() { q.convolveOwn(&c) })
					if c.suitsPatches() {
						reportTime(b, q, "µs-tiled", func() { q.convolveTiled(&c) })
					}
					for _, way := range q.cuDNNWays(&c) {
						reportTime(b, q, fmt.Sprint("µs-cudnn", way.algorithm), func() { q.convolveWithCuDNN(&c, way) })
					}
				}))
			})
		}
	}
}

func BenchmarkMaxPool(b *testing.B) {
	g, two := testGPUs()[0], []int{2, 2}
	s := kernel.Sliding{Kernel: two, Stride: two, Dilation: []int{1, 1}, PadBegin: []int{0, 0}, PadEnd: []int{0, 0}}
	geometry := kernel.PoolGeometry{Window: must(s.Over([]int{28, 28})), Planes: 256 * 32}
	x, y, winners := filled(g, geometry.Planes*28*28), filled(g, geometry.Planes*14*14), must(g.Alloc(tensor.Int32, geometry.Planes*14*14))
	check(b, within(g, func(q *queue) {
		reportTime(b, q, "µs-forward", func() { q.maxPool(kernel.MaxPool{PoolGeometry: geometry, Y: y, Winner: winners, X: x}) })
		reportTime(b, q, "µs-backward", func() { q.maxPoolGrad(kernel.MaxPoolGrad{PoolGeometry: geometry, DX: x, DY: y, Winner: winners}) })
	}))
}

func filled(g *gpu, n int) kernel.Buffer {
	buffer := must(g.Alloc(tensor.Float32, n))
	return must(buffer, kernel.Run(g.main.backend, kernel.Fill{Dst: buffer, Value: 0.01}))
}

// reportTime reports the device's time for what run queues, in place of the host's.
func reportTime(b *testing.B, q *queue, unit string, run func()) {
	var total time.Duration
	for range b.N {
		total += q.timeOf(run)
	}
	b.ReportMetric(total.Seconds()*1e6/float64(b.N), unit)
	b.ReportMetric(0, "ns/op")
}

// Some of cuDNN's algorithms need no workspace, and may be the first to ask for any.
func TestNoScratchOnANewDevice(t *testing.T) {
	g := openGPU(0)
	defer g.Close()
	check(t, within(g, func(q *queue) {
		if address := q.pointer(q.scratch(tensor.Uint8, 0)); address != 0 {
			t.Errorf("got address %#x, want 0", address)
		}
	}))
}
