package convolve

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

func TestIntegersAreExactAndWrap(t *testing.T) {
	t.Run("int8", integersMatchDirect[int8])
	t.Run("int32", integersMatchDirect[int32])
	t.Run("int64", integersMatchDirect[int64])
	t.Run("uint64", integersMatchDirect[uint64])
}

func integersMatchDirect[T dtype.Integers](t *testing.T) {
	fast, slow := &kernel.Backend{}, &kernel.Backend{}
	RegisterInteger[T](fast)
	direct.Register(slow, arith.Integers[T]())
	for _, host := range []*kernel.Backend{fast, slow} {
		kernel.Implement(host, dtype.Of[T](), func(k kernel.Map) error {
			for i, x := range kernel.Elems[T](k.X) {
				kernel.Elems[T](k.Y)[i] = max(x, 0)
			}
			return nil
		})
	}
	ones := []int{1, 1}
	window, err := kernel.Sliding{Kernel: []int{3, 3}, Stride: ones, Dilation: ones, PadBegin: ones, PadEnd: ones}.Over([]int{12, 12})
	if err != nil {
		t.Fatal(err)
	}
	suitsWinograd := kernel.ConvGeometry{Window: window, Batch: 2, InChannels: 32, OutChannels: 32, Groups: 1}
	rapid.Check(t, func(t *rapid.T) {
		g := rapid.OneOf(rapid.Custom(drawGeometry), rapid.Just(suitsWinograd)).Draw(t, "geometry")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		// Each operand has one sign, so that the forward sums have about so many bits: around a mantissa's.
		sumBits := []int{12, 23, 24, 25, 26, 27, 52, 53, 54, 55, 56, 120}[random.IntN(12)]
		width := max(sumBits-bits.Len(uint(g.GroupIn()*g.Kernel.Volume())), 0) / 2
		operand := func(n int) kernel.Buffer {
			all, sign := make([]T, n), T(1-2*random.IntN(2))
			for i := range all {
				all[i] = sign * T(random.Uint64N(1<<width)|3<<width>>1)
			}
			return kernel.HostBuffer(all)
		}
		x, dy := operand(g.Batch*g.InChannels*g.In.Volume()), operand(g.Batch*g.OutChannels*g.Out.Volume())
		w, bias := operand(g.OutChannels*g.GroupIn()*g.Kernel.Volume()), operand(g.OutChannels)
		fn := []kernel.Activation{kernel.Identity, kernel.ReLU}[random.IntN(2)]
		results := func(host *kernel.Backend) (all [4][]T) {
			stale := func(i int, like kernel.Buffer) kernel.Buffer {
				all[i] = slices.Repeat([]T{77}, like.Len)
				return kernel.HostBuffer(all[i])
			}
			for _, err := range []error{
				kernel.Run(host, kernel.Conv{ConvGeometry: g, Y: stale(0, dy), X: x, W: w, Bias: bias, Fn: fn}),
				kernel.Run(host, kernel.ConvInputGrad{ConvGeometry: g, DX: stale(1, x), DY: dy, W: w}),
				kernel.Run(host, kernel.ConvWeightGrad{ConvGeometry: g, DW: stale(2, w), DBias: stale(3, bias), X: x, DY: dy}),
			} {
				if err != nil {
					t.Fatal(err)
				}
			}
			return all
		}
		got, want := results(fast), results(slow)
		for i, name := range []string{"y", "dx", "dw", "dbias"} {
			if !slices.Equal(got[i], want[i]) {
				t.Fatalf("%s differs from the direct kernel's", name)
			}
		}
	})
}

func TestASumJustPastAMantissaIsExact(t *testing.T) {
	host, one := &kernel.Backend{}, kernel.Spatial{1, 1, 1}
	RegisterInteger[int64](host)
	g := kernel.ConvGeometry{Window: kernel.Window{In: one, Out: one, Kernel: one, Stride: one, Dilation: one},
		Batch: 1, InChannels: 1, OutChannels: 1, Groups: 1}
	of := func(v int64) kernel.Buffer { return kernel.HostBuffer([]int64{v}) }
	for _, x := range []int64{1 << 24, 1 << 53, -1<<24 - 2, -1<<53 - 2} {
		y := of(0)
		err := kernel.Run(host, kernel.Conv{ConvGeometry: g, Y: y, X: of(x), W: of(1), Bias: of(1)})
		if got := kernel.Elems[int64](y)[0]; err != nil || got != x+1 {
			t.Errorf("%d + 1 is %d, %v", x, got, err)
		}
	}
}
