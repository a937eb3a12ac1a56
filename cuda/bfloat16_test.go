//go:build gpu

package cuda

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// roundingGPU returns a device with bfloat16 products. On the stand-in driver those are the mock's, so the test
// runs again with that, and gets nil the first time.
func roundingGPU(t *testing.T) *gpu {
	t.Helper()
	if onStandIn() && !withMocks(t, allFiles) {
		return nil
	}
	g := ownGPU(t)
	if why := g.WhyNotRound(); !g.hasBFloat16 || why != "" && !onStandIn() {
		t.Skip(why)
	}
	return g
}

// roundAll rounds float32 buffers in place, so that products in bfloat16 lose nothing more.
func roundAll(buffers ...kernel.Buffer) {
	for _, b := range buffers {
		for i, x := range kernel.Elems[float32](b) {
			kernel.Elems[float32](b)[i] = dtype.ToBFloat16(x).Float32()
		}
	}
}

func asHalves(b kernel.Buffer) kernel.Buffer {
	halves := blank(bfloat16, b.Len)
	halves.Memo = new(kernel.Memo)
	return must(halves, kernel.Run(cpu.Backend, kernel.Convert{Dst: halves, Src: b}))
}

func TestRoundedProducts(t *testing.T) {
	g, r := roundingGPU(t), rand.New(rand.NewPCG(1, 2))
	if g == nil {
		return
	}
	for _, s := range [][4]int{{1, 9, 7, 601}, {3, 5, 1, 513}, {1, 1, 30, 520}, {1, 33, 32, 513}} {
		randomProducts(r, tensor.Float32, s[0], s[1], s[2], s[3], func(k kernel.MatMul) {
			a, b := uploaded(g, k.A), uploaded(g, k.B)
			roundAll(k.A, k.B)
			check(t, kernel.Run(cpu.Backend, k))
			want := k.C
			if k.A, k.B, k.C = a, b, must(g.Alloc(tensor.Float32, want.Len)); !k.Bias.IsZero() {
				k.Bias = uploaded(g, k.Bias)
			}
			if p := productOf(k); p.repaysRounding() {
				check(t, kernel.Run(g.main.backend.Rounding(), k))
			} else {
				check(t, within(g, func(q *queue) { q.multiplyRounded(p) }))
			}
			check(t, comparison{}.differences(downloaded(g, k.C), want))
		})
	}
	randomProducts(r, tensor.Float32, 1, 3, 20, 17, func(k kernel.MatMul) {
		roundAll(k.A)
		k.B, k.MayRound = asHalves(k.B), true
		matchesCPUWith(t, comparison{gpus: []*gpu{g, g}}, k, nil)
	})
}

func TestThinProductsStayFloat32(t *testing.T) {
	for s, want := range map[[3]int]bool{{1, 4096, 4096}: false, {4096, 10, 4096}: false, {1 << 20, 64, 1}: false,
		{32, 32, 600}: true, {24, 4096, 4096}: true} {
		if p := (product{m: s[0], n: s[1], k: s[2]}); p.repaysRounding() != want {
			t.Errorf("%v: want %v", s, want)
		}
	}
}

func TestUnfoldedConv(t *testing.T) {
	g, r := roundingGPU(t), rand.New(rand.NewPCG(1, 2))
	if g == nil {
		return
	}
	dt, c := tensor.Float32, comparison{tolerance: 2e-4, gpus: []*gpu{g, g}}
	passes := func(shape kernel.ConvGeometry, run func(*queue, *convolution)) {
		x, y := random(r, dt, shape.Batch*shape.InChannels*shape.In.Volume()), random(r, dt, shape.Batch*shape.OutChannels*shape.Out.Volume())
		w, bias := random(r, dt, shape.OutChannels*shape.InChannels*shape.Kernel.Volume()), random(r, dt, shape.OutChannels)
		roundAll(x, y, w)
		matchesCPUWith(t, c, kernel.Conv{ConvGeometry: shape, Y: blank(dt, y.Len), X: x, W: asHalves(w), Bias: bias, Fn: kernel.ReLU},
			func(q *queue, k kernel.Conv) { run(q, new(forwardOf(k))) })
		matchesCPUWith(t, c, kernel.ConvInputGrad{ConvGeometry: shape, DX: blank(dt, x.Len), DY: y, W: w},
			func(q *queue, k kernel.ConvInputGrad) { run(q, new(inputGradOf(k))) })
		matchesCPUWith(t, c, kernel.ConvWeightGrad{ConvGeometry: shape, DW: blank(dt, w.Len), DBias: bias, X: x, DY: y},
			func(q *queue, k kernel.ConvWeightGrad) { run(q, new(weightGradOf(k))) })
	}
	for range trials(15, 100) {
		shape, samples := randomConv(r, 5), 1+r.IntN(3)
		shape.Groups = 1
		passes(shape, func(q *queue, c *convolution) {
			q.convolveUnfolded(c, samples*max(c.w.Len/c.OutChannels, c.OutChannels)*c.pitch())
		})
	}
	passes(square(3, 32, 32, 25, 3, 1, 1), func(q *queue, c *convolution) {
		if c.mayRound = true; !c.suitsUnfolding() {
			t.Error("the convolution is too small for this test")
		}
		q.convolve(c)
	})
}

func TestRoundedRecurrence(t *testing.T) {
	g, r := roundingGPU(t), rand.New(rand.NewPCG(1, 2))
	if g == nil {
		return
	}
	for _, cell := range cells {
		k := randomRecur(r, tensor.Float32, cell, 3, 4, 20)
		k.MayRound = true
		c := comparison{tolerance: 2e-2, gpus: []*gpu{g, g}}
		if !k.Lengths.IsZero() {
			c.unspecified = []kernel.Buffer{k.Gates, k.Extra}
		}
		bothPassesMatch(t, r, k, c, func(*queue, kernel.Recurrence) residence { return residence{} })
	}
}

// TestAMixedModelTrains takes enough steps to replay a recording.
func TestAMixedModelTrains(t *testing.T) {
	g, r := roundingGPU(t), rand.New(rand.NewPCG(1, 2))
	if g == nil {
		return
	}
	matrix := func(rows, columns int) nn.Value {
		return tensor.New(tensor.WithShape(rows, columns), tensor.WithBacking(kernel.Elems[float32](random(r, tensor.Float32, rows*columns))))
	}
	x, y, gpu := matrix(32, 600), matrix(32, 32), must(Open(0))
	defer func() { check(t, gpu.Close()) }()
	trained := func(options ...nn.Option) kernel.Buffer {
		model := must(nn.NewModel(layers.NewDense(600, 32), append(options, nn.Seed(1))...))
		if p := model.Precision(); p.Mixed != (len(options) > 0) {
			t.Fatal(p)
		}
		trainer := train.New(model, loss.MSE(), solver.NewSGD(1e-3))
		for range 4 {
			must(trainer.Step(x, y))
		}
		return kernel.HostBuffer(must(model.Predict(x)).Float32s())
	}
	got, want := trained(nn.On(gpu), nn.Mixed()), trained()
	check(t, comparison{tolerance: 2e-2}.differences(got, want))
	if (comparison{}).differences(got, want) == nil {
		t.Error("nothing was rounded")
	}
}

func TestADeviceSaysWhyItDoesNotRound(t *testing.T) {
	g := ownGPU(t, OwnKernels())
	if g.hasBFloat16 = true; !strings.Contains(g.WhyNotRound(), "cuda.OwnKernels") {
		t.Errorf("got %q", g.WhyNotRound())
	}
	if g.hasBFloat16 = false; !strings.Contains(g.WhyNotRound(), "capability 8.0") {
		t.Errorf("got %q", g.WhyNotRound())
	}
}
