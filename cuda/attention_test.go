//go:build gpu

package cuda

import (
	"cmp"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/kernel"
)

// randomAttention packs the operands if there are as many keys as queries. Groups and ValueDepth may be left out.
func randomAttention(r *rand.Rand, dt kernel.Dtype, a kernel.Attention) kernel.AttendGrad {
	a.Groups, a.ValueDepth, a.Scale = cmp.Or(a.Groups, a.Heads), cmp.Or(a.ValueDepth, a.Depth), 1/math.Sqrt(float64(a.Depth))
	q, k, v := a.Widths()
	queries, keys := a.Batch*a.Queries, a.Batch*a.Keys
	operands := func(of func(n int) kernel.Buffer) kernel.QKV {
		if queries == keys {
			return kernel.QKV{Q: of(queries * (q + k + v))}
		}
		return kernel.QKV{Q: of(queries * q), K: of(keys * k), V: of(keys * v)}
	}
	a.In = operands(func(n int) kernel.Buffer { return random(r, dt, n) })
	if a.Y, a.Softmax = blank(dt, queries*a.Heads*a.ValueDepth), blank(dt, 2*queries*a.Heads); a.Rate > 0 {
		a.Key, a.Salt = numbers(tensor.Int64, 5, 6), 7
	}
	if shape := a.BiasShape(); a.BiasStrides != [4]int{} {
		a.Bias = random(r, dt, shape[0]*shape[1]*shape[2]*shape[3])
	}
	return kernel.AttendGrad{Attention: a, DY: random(r, dt, a.Y.Len), DIn: operands(func(n int) kernel.Buffer { return blank(dt, n) })}
}

type sizes = kernel.AttentionGeometry

// attentionMatchesCPU tries every pass of the tiled kernels.
func attentionMatchesCPU(t *testing.T, c comparison, dt kernel.Dtype, r *rand.Rand) {
	for _, a := range []kernel.Attention{
		{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 1, Keys: 1, Depth: 1}},
		{AttentionGeometry: sizes{Batch: 3, Heads: 2, Queries: 5, Keys: 70, Depth: 3}, Lengths: numbers(tensor.Int32, 70, 0, 9)},
		{AttentionGeometry: sizes{Batch: 1, Heads: 2, Queries: 64, Keys: 64, Depth: 32, Causal: true}},
		{AttentionGeometry: sizes{Batch: 2, Heads: 1, Queries: 131, Keys: 131, Depth: 40, Causal: true, Rate: 0.25},
			Lengths: numbers(tensor.Int64, 66, 131)},
		{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 70, Keys: 9, Depth: 140, Causal: true}},
		{AttentionGeometry: sizes{Batch: 1, Heads: 2, Queries: 9, Keys: 130, Depth: 70, Causal: true, Rate: 0.5}},
		{AttentionGeometry: sizes{Batch: 2, Heads: 4, Groups: 2, Queries: 70, Keys: 70, Depth: 4, ValueDepth: 7, Window: 5,
			BiasStrides: [4]int{0, 4900, 70, 1}}, Starts: numbers(tensor.Int32, 66, 3)},
		{AttentionGeometry: sizes{Batch: 2, Heads: 2, Groups: 1, Queries: 67, Keys: 140, Depth: 3, ValueDepth: 135, Causal: true,
			Window: 30, BiasStrides: [4]int{140, 0, 0, 1}}, Offsets: numbers(tensor.Int64, 73, 10)},
		{AttentionGeometry: sizes{Batch: 2, Heads: 2, Queries: 70, Keys: 20, Depth: 9, ValueDepth: 2, Causal: true, Shift: -50,
			BiasStrides: [4]int{0, 0, 20, 1}}},
	} {
		k := randomAttention(r, dt, a)
		matchesCPUWith(t, c, kernel.Attend{Attention: k.Attention}, nil)
		matchesCPUWith(t, c, k, nil)
		if !k.Bias.IsZero() {
			matchesCPUWith(t, c, kernel.AttendBiasGrad{Attention: k.Attention, DY: k.DY, DBias: random(r, dt, k.Bias.Len)}, nil)
		}
		k.Softmax = kernel.Buffer{}
		matchesCPUWith(t, c, kernel.Attend{Attention: k.Attention}, nil)
	}
	cached := kernel.Attention{AttentionGeometry: sizes{Batch: 2, Heads: 4, Groups: 2, Queries: 2, Keys: 80, Depth: 5,
		ValueDepth: 3, Causal: true, Cached: true}, Offsets: numbers(tensor.Int32, 70, 0), Lengths: numbers(tensor.Int32, 72, 1)}
	matchesCPUWith(t, c, kernel.Attend{Attention: randomAttention(r, dt, cached).Attention}, nil)
	tooLong := kernel.Attention{AttentionGeometry: sizes{Batch: 2, Heads: 1, Queries: 2, Keys: 3, Depth: 2},
		Lengths: numbers(tensor.Int32, 3, 4)}
	matchesCPUWith(t, c, kernel.Attend{Attention: randomAttention(r, dt, tooLong).Attention}, nil)
}

func TestAttention(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) { attentionMatchesCPU(t, comparison{}, dt, r) })
}

var tensorCorePair = pairOf(TensorCores())

// tf32Tolerance is ten units in the last place of a TF32.
const tf32Tolerance = 10 * 0x1p-10

func TestAttentionOnTensorCores(t *testing.T) {
	gpus := tensorCorePair()
	if !gpus[0].tensorCores && !onStandIn() {
		t.Skip("the GPU has no TF32")
	}
	r := rand.New(rand.NewPCG(1, 2))
	attentionMatchesCPU(t, comparison{tolerance: tf32Tolerance, gpus: gpus[:]}, tensor.Float32, r)

	// A hidden value has a weight of 0, so rounding must leave it finite.
	k := randomAttention(r, tensor.Float32, kernel.Attention{AttentionGeometry: sizes{
		Batch: 1, Heads: 1, Queries: 5, Keys: 6, Depth: 8, BiasStrides: [4]int{0, 0, 0, 1}}})
	kernel.Elems[float32](k.Bias)[0], kernel.Elems[float32](k.In.V)[0] = float32(-inf), math.MaxFloat32
	matchesCPUWith(t, comparison{tolerance: tf32Tolerance, gpus: gpus[:]}, kernel.Attend{Attention: k.Attention}, nil)
	if !repeats(t, gpus, k) {
		t.Error("the gradients have other bits in another order of threads")
	}
}

// attended returns a value of 1 + 2⁻¹², which has all the weight, as a device's attention passes it on.
func attended(t *testing.T, g *gpu) float64 {
	k := randomAttention(rand.New(rand.NewPCG(1, 2)), tensor.Float32,
		kernel.Attention{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 2, Keys: 1, Depth: 1}}).Attention
	k.In.V = numbers(tensor.Float32, 1+0x1p-12)
	replaceBuffers(reflect.ValueOf(&k).Elem(), func(host kernel.Buffer) kernel.Buffer { return uploaded(g, host) })
	check(t, kernel.Run(g.main.backend, kernel.Attend{Attention: k}))
	return floatsOf(downloaded(g, k.Y))[0]
}

func TestAttentionRoundsOnlyWhenAsked(t *testing.T) {
	if attended(t, ownGPU(t)) == 1 || attended(t, ownGPU(t, TensorCores(), NoTF32())) == 1 {
		t.Error("it has rounded to TF32")
	}
	if g := ownGPU(t, TensorCores()); (g.tensorCores || onStandIn()) && attended(t, g) != 1 {
		t.Error("it has not used tensor cores")
	}
}

// Turing has no TF32, and 64 KiB of shared memory.
func TestAttentionOnTheOldestGPU(t *testing.T) {
	if !withMocks(t, nil, "NN_STAND_IN_TURING=1") {
		return
	}
	gpus := tensorCorePair()
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		k := randomAttention(r, dt, kernel.Attention{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 5, Keys: 9, Depth: 70}})
		matchesCPUWith(t, comparison{gpus: gpus[:]}, kernel.Attend{Attention: k.Attention}, nil)
		matchesCPUWith(t, comparison{gpus: gpus[:]}, k, nil)
	})
}

func TestAttentionOfFewQueries(t *testing.T) {
	counts := func(values ...float64) kernel.Buffer { return numbers(tensor.Int32, values...) }
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		few := func(a kernel.Attention) kernel.Attend {
			a = randomAttention(r, dt, a).Attention
			a.Softmax = kernel.Buffer{}
			return kernel.Attend{Attention: a}
		}
		for _, a := range []kernel.Attention{
			{AttentionGeometry: sizes{Batch: 3, Heads: 4, Groups: 2, Queries: 1, Keys: 200, Depth: 70, ValueDepth: 33,
				Causal: true, Cached: true}, Offsets: counts(199, 0, 63), Lengths: counts(200, 1, 64)},
			{AttentionGeometry: sizes{Batch: 2, Heads: 1, Queries: 4, Keys: 130, Depth: 3, Causal: true, Window: 33, Cached: true},
				Offsets: counts(126, 30), Lengths: counts(130, 32), Starts: counts(100, 0)},
			{AttentionGeometry: sizes{Batch: 2, Heads: 2, Queries: 3, Keys: 90, Depth: 32, Window: 17, Shift: 40,
				BiasStrides: [4]int{0, 270, 90, 1}}, Lengths: counts(0, 90)},
			{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 4, Keys: 2, Depth: 2, Causal: true, Shift: -2}},
			{AttentionGeometry: sizes{Batch: 2, Heads: 1, Queries: 1, Keys: 3, Depth: 2}, Lengths: counts(3, 4)},
		} {
			matchesCPU(t, few(a))
		}
		// The first part of the keys is hidden by the bias, or all are. What lies outside the sequence is NaN.
		for _, hidden := range []int{40, 70} {
			k := few(kernel.Attention{AttentionGeometry: sizes{Batch: 1, Heads: 1, Queries: 1, Keys: 70, Depth: 2,
				BiasStrides: [4]int{0, 0, 0, 1}}, Starts: counts(3), Lengths: counts(66)})
			check(t, kernel.Run(cpu.Backend, kernel.Fill{Dst: k.Bias.Slice(0, hidden), Value: -inf}))
			for _, rows := range []kernel.Buffer{k.In.K, k.In.V} {
				check(t, kernel.Run(cpu.Backend, kernel.Fill{Dst: rows.Slice(0, 3*2), Value: nan}))
				check(t, kernel.Run(cpu.Backend, kernel.Fill{Dst: rows.Slice(66*2, rows.Len), Value: nan}))
			}
			matchesCPU(t, k)
		}
	})
}

func TestRotateAndAppend(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for variant := range 4 {
			k := kernel.Rotate{Dst: blank(dt, 6*70), Src: random(r, dt, 6*70), Cos: random(r, dt, 3*9), Sin: random(r, dt, 3*9),
				Width: 70, Heads: 3, Depth: 20, Pairs: 9, Interleaved: variant%2 == 1, Back: variant/2 == 1}
			matchesCPU(t, k)
			k.Dst = k.Src
			matchesCPU(t, k)
		}
		for _, counts := range []kernel.Buffer{{}, numbers(tensor.Int32, 0, 2)} {
			matchesCPU(t, kernel.Append{Cache: random(r, dt, 2*2*8*5), Src: random(r, dt, 2*3*17), Counts: counts,
				Offsets: numbers(tensor.Int32, 5, 1), Ends: blank(tensor.Int32, 2), Batch: 2, Steps: 3, Heads: 2, Depth: 5, First: 4})
		}
	})
}
