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

// anyBits returns a host buffer of random bools, or of elements with random bits.
func anyBits(r *rand.Rand, dt kernel.Dtype, n int) kernel.Buffer {
	b := blank(dt, n)
	for i := range b.Size() {
		b.Bytes()[i] = byte(r.Uint32())
		if dt == tensor.Bool {
			b.Bytes()[i] &= 1
		}
	}
	return b
}

func TestEveryExactKernelOfTheCPUIsImplemented(t *testing.T) {
	have := testGPUs()[0].main.backend.Signatures()
	exact := []string{"Convert", "Binary", "IntegerBinary", "Compare", "Where", "Sum", "Mean", "Max", "Min", "ArgMax"}
	for _, s := range cpu.Backend.Signatures() {
		if slices.Contains(exact, s.Kernel.Name()) && dtype.Is(s.Elem, dtype.Bool|dtype.Integer) && !slices.Contains(have, s) {
			t.Errorf("%v has no CUDA implementation for %v", s.Kernel, s.Elem)
		}
	}
}

func TestEveryPairOfTypesConverts(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, from := range plainTypes {
		for _, to := range plainTypes {
			matchesCPU(t, kernel.Convert{Dst: blank(to, 5), Src: numbers(from, 0, 1, 2.75, 100, 127)})
			if dtype.Is(from, dtype.Bool|dtype.Integer) {
				matchesCPU(t, kernel.Convert{Dst: blank(to, 40), Src: anyBits(r, from, 40)})
			}
		}
	}
	matchesCPU(t, kernel.Convert{Dst: blank(tensor.Uint64, 1), Src: numbers(tensor.Float64, 1<<63+1<<20)})
	matchesCPU(t, kernel.Convert{Dst: blank(tensor.Bool, 3), Src: kernel.HostBuffer([]complex128{0, 1i, complex(nan, 0)})})
}

func TestHalvesHaveTheBitsOfTheCPUs(t *testing.T) {
	halves, floats := make([]uint16, 1<<16), []float32{}
	for i := range halves {
		halves[i] = uint16(i)
		for _, low := range []uint32{0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001} {
			floats = append(floats, math.Float32frombits(uint32(i)<<16|low))
		}
	}
	for _, dt := range dtype.All(dtype.Half) {
		src := kernel.HostBuffer(halves).View(0, dt, len(halves))
		matchesCPUWith(t, comparison{tolerance: math.SmallestNonzeroFloat64},
			kernel.Convert{Dst: blank(tensor.Float32, src.Len), Src: src}, nil)
		matchesCPU(t, kernel.Convert{Dst: blank(dt, len(floats)), Src: kernel.HostBuffer(floats)})
	}
}

func TestExactKernelsStayInsideTheirBuffers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range dtype.All(dtype.Bool | dtype.Integer) {
		for _, types := range kernel.CompareTypes(dt) {
			matchesCPU(t, kernel.Compare{Relation: kernel.Less, Dst: blank(dt, 301),
				A: anyBits(r, types[1], 301), B: anyBits(r, types[2], 301)})
		}
		yes := anyBits(r, dt, 301)
		matchesCPU(t, kernel.Where{Dst: yes, Condition: anyBits(r, tensor.Bool, 301), Yes: yes, No: anyBits(r, dt, 301)})
		for _, s := range [][3]int{{1, 1, 1}, {3, 65, 1}, {2, 4097, 3}, {5, 7, 70}} {
			k := kernel.Max{Dst: blank(dt, s[0]*s[2]), X: anyBits(r, dt, s[0]*s[1]*s[2]), Outer: s[0], Len: s[1], Inner: s[2]}
			matchesCPU(t, k)
			matchesCPU(t, kernel.Min(k))
			matchesCPU(t, kernel.ArgMax{Index: blank(tensor.Uint16, k.Dst.Len), X: k.X, Classes: k.Len})
			if dt == tensor.Bool {
				k.Dst = blank(tensor.Int64, k.Dst.Len)
			} else {
				matchesCPU(t, kernel.Mean(k))
			}
			matchesCPU(t, kernel.Sum{Dst: k.Dst, X: k.X, Outer: k.Outer, Len: k.Len, Inner: k.Inner, Divisor: 1})
		}
	}
}

func TestElementsOfEverySizeAreChosenAndMoved(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range []kernel.Dtype{tensor.Uint8, tensor.Int16, tensor.Int32, tensor.Complex64, tensor.Complex128} {
		lines, x, src := linesOf(r, 2, 7, 5, 3), random(r, dt, 2*5*3), random(r, dt, 2*7*3)
		condition := anyBits(r, tensor.Bool, x.Len)
		matchesCPU(t, kernel.Where{Dst: blank(dt, x.Len), Condition: condition, Yes: x, No: random(r, dt, x.Len)})
		matchesCPU(t, kernel.Gather{Lines: lines, Dst: blank(dt, src.Len), X: x})
		matchesCPU(t, kernel.Scatter{Scattering: kernel.Scattering{Lines: lines, X: x, Src: src}, Dst: blank(dt, x.Len)})
	}
}
