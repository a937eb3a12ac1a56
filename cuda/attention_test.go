//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/kernel"
)

// randomAttention packs the operands if there are as many keys as queries.
func randomAttention(r *rand.Rand, dt kernel.Dtype, g kernel.Attention) kernel.AttendGrad {
	queries, keys := g.Batch*g.Queries*g.Width(), g.Batch*g.Keys*g.Width()
	operands := func(of func(n int) kernel.Buffer) kernel.QKV {
		if queries == keys {
			return kernel.QKV{Q: of(3 * queries)}
		}
		return kernel.QKV{Q: of(queries), K: of(keys), V: of(keys)}
	}
	g.In = operands(func(n int) kernel.Buffer { return random(r, dt, n) })
	if g.Y, g.Softmax = blank(dt, queries), blank(dt, 2*queries/g.Depth); g.Rate > 0 {
		g.Key, g.Salt = numbers(tensor.Int64, 5, 6), 7
	}
	return kernel.AttendGrad{Attention: g, DY: random(r, dt, queries), DIn: operands(func(n int) kernel.Buffer { return blank(dt, n) })}
}

func TestAttention(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, g := range []kernel.Attention{
			{Batch: 1, Heads: 1, Queries: 1, Keys: 1, Depth: 1},
			{Batch: 3, Heads: 2, Queries: 5, Keys: 70, Depth: 3, Lengths: numbers(tensor.Int32, 70, 0, 9)},
			{Batch: 1, Heads: 2, Queries: 64, Keys: 64, Depth: 32, Causal: true},
			{Batch: 2, Heads: 1, Queries: 131, Keys: 131, Depth: 40, Causal: true, Rate: 0.25, Lengths: numbers(tensor.Int64, 66, 131)},
			{Batch: 1, Heads: 1, Queries: 70, Keys: 9, Depth: 140, Causal: true},
			{Batch: 1, Heads: 2, Queries: 9, Keys: 130, Depth: 70, Causal: true, Rate: 0.5},
		} {
			k := randomAttention(r, dt, g)
			matchesCPU(t, kernel.Attend{Attention: k.Attention})
			check(t, kernel.Run(cpu.Backend, kernel.Attend{Attention: k.Attention}))
			matchesCPU(t, k)
			k.Softmax = kernel.Buffer{}
			matchesCPU(t, kernel.Attend{Attention: k.Attention})
		}
		tooLong := kernel.Attention{Batch: 2, Heads: 1, Queries: 2, Keys: 3, Depth: 2, Lengths: numbers(tensor.Int32, 3, 4)}
		matchesCPU(t, kernel.Attend{Attention: randomAttention(r, dt, tooLong).Attention})
	})
}
