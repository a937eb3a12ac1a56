package convolve

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// unfolded takes that way whatever it costs.
type unfolded struct{}

func (unfolded) Conv(c kernel.Conv) error {
	produceUnfolded[float32](&c.ConvGeometry, false, c.Y, c.X, c.W, c.Bias, c.Fn)
	return nil
}

func (unfolded) ConvInputGrad(c kernel.ConvInputGrad) error {
	produceUnfolded[float32](&c.ConvGeometry, true, c.DX, c.DY, c.W, c.Bias, c.Fn)
	return nil
}

func (unfolded) ConvWeightGrad(c kernel.ConvWeightGrad) error {
	weightGradUnfolded[float32](&c)
	return nil
}

// ofHalves hands the weights on as bfloat16.
type ofHalves struct{ convolver }

func halved(w kernel.Buffer) kernel.Buffer {
	halves := make([]dtype.BFloat16, w.Len)
	for i, x := range kernel.Elems[float32](w) {
		halves[i] = dtype.ToBFloat16(x)
	}
	b := kernel.HostBuffer(halves)
	b.Memo = new(kernel.Memo)
	return b
}

func (k ofHalves) Conv(c kernel.Conv) error {
	c.W = halved(c.W)
	return k.convolver.Conv(c)
}

func (k ofHalves) ConvInputGrad(c kernel.ConvInputGrad) error {
	c.W = halved(c.W)
	return k.convolver.ConvInputGrad(c)
}

// exactOperands are all bfloat16 already, so rounding changes no result.
func exactOperands(g kernel.ConvGeometry) *operands[float32] {
	o := randomOperands[float32](g, 1)
	for _, values := range [][]float32{o.x, o.w, o.dy} {
		for i, x := range values {
			values[i] = dtype.ToBFloat16(x).Float32()
		}
	}
	return o
}

func matchesReference(t rapid.TB, o *operands[float32], k convolver) {
	for _, which := range []pass{forward, inputGrad, weightGrad} {
		got, want := o.run(t, k, which), o.run(t, reference[float32](), which)
		for i := range got {
			if err := compare(got[i], want[i]); err != nil {
				t.Fatalf("%T, pass %d of %+v: %v", k, which, o.ConvGeometry, err)
			}
		}
	}
}

func TestUnfoldingMatchesReference(t *testing.T) {
	for range isa.MixedPaths {
		rapid.Check(t, func(t *rapid.T) {
			o := exactOperands(drawGeometry(t))
			if rapid.Bool().Draw(t, "epilogue") {
				o.fn, o.inputFn, o.inputBias = kernel.ReLU, kernel.ReLU, slices.Repeat([]float32{0.5}, o.InChannels)
			}
			matchesReference(t, o, rapid.SampledFrom([]convolver{unfolded{}, ofHalves{unfolded{}}}).Draw(t, "way"))
		})
	}
}

func TestWeightsInBFloat16MatchReference(t *testing.T) {
	k := ofHalves{New[float32]()}
	rapid.Check(t, func(t *rapid.T) { matchesReference(t, exactOperands(drawGeometry(t)), k) })
}

func TestOnlyConvolutionsThatGainAreUnfolded(t *testing.T) {
	geometry := func(channels, pad int, in ...int) kernel.ConvGeometry {
		each := func(n int) []int { return slices.Repeat([]int{n}, len(in)) }
		w, err := kernel.Sliding{Kernel: each(2*pad + 1), Stride: each(1), Dilation: each(1), PadBegin: each(pad), PadEnd: each(pad)}.Over(in)
		if err != nil {
			t.Fatal(err)
		}
		return kernel.ConvGeometry{Window: w, Batch: 4, InChannels: channels, OutChannels: channels, Groups: 1}
	}
	for range isa.MixedPaths {
		k := New[float32]()
		for g, want := range map[kernel.ConvGeometry]bool{
			geometry(129, 2, 300): true, geometry(64, 1, 56, 56): false, geometry(8, 2, 300): false, geometry(64, 1, 8): false,
		} {
			w := kernel.Buffer{Len: g.InChannels * g.OutChannels * g.Kernel.Volume()}
			for _, which := range []pass{forward, inputGrad, weightGrad} {
				if got := k.unfolds(keyOf(&g, which), w, true); got != want || k.unfolds(keyOf(&g, which), w, false) {
					t.Errorf("pass %d of %+v unfolds: %v", which, g, got)
				}
			}
		}
		matchesReference(t, exactOperands(geometry(129, 2, 75)), unfolded{})
	}
}
