//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/bytetest"
)

func TestByteConv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, g := range append(bytetest.Geometries(), bytetest.Product(2, 600, 20)) {
		c := bytetest.NewCase(r, g, 0)
		c.Y = blank(tensor.Int32, len(c.Sums))
		matchesCPU(t, c.ByteConv)
	}
	for _, k := range bytetest.NewCase(r, bytetest.Geometry(2, 6, 10, 2, 2, 1, 1, 1, 4), 4).Endings(r) {
		matchesCPU(t, k)
	}
}

func TestByteMaxPool(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, g := range bytetest.Geometries()[15:] {
		matchesCPU(t, kernel.ByteMaxPool{Window: g.Window, Batch: g.Batch, Channels: g.InChannels,
			Y: blank(tensor.Uint8, g.Batch*g.Out.Volume()*g.InChannels), X: anyBits(r, tensor.Uint8, g.Batch*g.In.Volume()*g.InChannels)})
	}
}

func TestQuantise(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 77, 20_001} {
		x := random(r, tensor.Float32, 4*n)
		kernel.Elems[float32](x)[0], kernel.Elems[float32](x)[2*n-1] = float32(nan), float32(-inf)
		for _, exact := range []bool{false, true} {
			matchesCPU(t, kernel.Quantise{Y: blank(tensor.Uint8, x.Len), Ranges: blank(tensor.Float32, 8), X: x, Exact: exact})
		}
		matchesCPU(t, kernel.Quantise{Y: blank(tensor.Uint8, x.Len), X: x, Range: kernel.Range{Scale: 0.003, Zero: 70}})
	}
}
