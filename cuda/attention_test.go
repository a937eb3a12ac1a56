//go:build gpu

package cuda

import (
	"cmp"
	"math"
	"math/rand/v2"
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

func TestAttention(t *testing.T) {
	type sizes = kernel.AttentionGeometry
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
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
			matchesCPU(t, kernel.Attend{Attention: k.Attention})
			check(t, kernel.Run(cpu.Backend, kernel.Attend{Attention: k.Attention}))
			matchesCPU(t, k)
			if !k.Bias.IsZero() {
				matchesCPU(t, kernel.AttendBiasGrad{Attention: k.Attention, DY: k.DY, DBias: random(r, dt, k.Bias.Len)})
			}
			k.Softmax = kernel.Buffer{}
			matchesCPU(t, kernel.Attend{Attention: k.Attention})
		}
		cached := kernel.Attention{AttentionGeometry: sizes{Batch: 2, Heads: 4, Groups: 2, Queries: 2, Keys: 80, Depth: 5,
			ValueDepth: 3, Causal: true, Cached: true}, Offsets: numbers(tensor.Int32, 70, 0), Lengths: numbers(tensor.Int32, 72, 1)}
		matchesCPU(t, kernel.Attend{Attention: randomAttention(r, dt, cached).Attention})
		tooLong := kernel.Attention{AttentionGeometry: sizes{Batch: 2, Heads: 1, Queries: 2, Keys: 3, Depth: 2},
			Lengths: numbers(tensor.Int32, 3, 4)}
		matchesCPU(t, kernel.Attend{Attention: randomAttention(r, dt, tooLong).Attention})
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
