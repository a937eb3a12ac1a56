package attend

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

func filled[T kernel.Float](n int, next func() float64) kernel.Buffer {
	elems := make([]T, n)
	for i := range elems {
		elems[i] = T(next())
	}
	return kernel.HostBuffer(elems)
}

func operands[T kernel.Float](g kernel.Attention, packed bool, next func() float64) kernel.QKV {
	queries, keys := g.Batch*g.Queries*g.Width(), g.Batch*g.Keys*g.Width()
	if packed {
		return kernel.QKV{Q: filled[T](3*queries, next)}
	}
	return kernel.QKV{Q: filled[T](queries, next), K: filled[T](keys, next), V: filled[T](keys, next)}
}

// randomPasses has random inputs, and outputs that are all blank().
func randomPasses[T kernel.Float](g kernel.Attention, packed bool, blank func() float64) kernel.AttendGrad {
	r, n := rand.New(rand.NewPCG(1, 2)), g.Batch*g.Queries*g.Width()
	g.In, g.Key = operands[T](g, packed, r.NormFloat64), kernel.HostBuffer([]int64{3, 4})
	g.Y, g.Softmax = filled[T](n, blank), filled[T](2*n/g.Depth, blank)
	return kernel.AttendGrad{Attention: g, DY: filled[T](n, r.NormFloat64), DIn: operands[T](g, packed, blank)}
}

// byDefinition adds the results of both passes to the outputs of k, a query at a time.
func byDefinition[T kernel.Float](k kernel.AttendGrad, length func(int) int) {
	p := newProblem[T](k.Attention, length)
	dot := func(a, b []T) (sum float64) {
		for d := range a {
			sum += float64(a[d]) * float64(b[d])
		}
		return sum
	}
	add := func(dst []T, by float64, x []T) {
		for d := range dst {
			dst[d] += T(by * float64(x[d]))
		}
	}
	for n := range k.Batch * k.Heads * k.Queries {
		h, i := p.head(n/k.Queries), n%k.Queries
		y, dy := h.row(h.within(k.Y, k.Queries, k.Width()), i), h.row(h.within(k.DY, k.Queries, k.Width()), i)
		dq, dk, dv := h.split(k.DIn)
		if k.Causal {
			h.keys = min(h.keys, i+1)
		}
		weights, grads, total, mean := make([]float64, h.keys), make([]float64, h.keys), 0.0, 0.0
		for j := range weights {
			weights[j] = math.Exp(dot(h.row(h.q, i), h.row(h.k, j)) / math.Sqrt(float64(k.Depth)))
			total += weights[j]
		}
		for j := range weights {
			if weights[j] /= total; kernel.Keeps(p.seed, (h.index*k.Keys+j)*k.Queries+i, k.Rate) {
				add(y, weights[j]/(1-k.Rate), h.row(h.v, j))
				add(h.row(dv, j), weights[j]/(1-k.Rate), dy)
				grads[j] = dot(dy, h.row(h.v, j)) / (1 - k.Rate)
			}
			mean += weights[j] * grads[j]
		}
		for j := range weights {
			grad := weights[j] * (grads[j] - mean) / math.Sqrt(float64(k.Depth))
			add(h.row(dq, i), grad, h.row(h.k, j))
			add(h.row(dk, j), grad, h.row(h.q, i))
		}
	}
}

func matchesDefinition[T kernel.Float](t *testing.T, g kernel.Attention, packed bool, lengths []int, tolerance float64) {
	t.Helper()
	length := func(b int) int { return lengths[b] }
	want := randomPasses[T](g, packed, func() float64 { return 0 })
	byDefinition[T](want, length)
	for path := range isa.Paths {
		got := randomPasses[T](g, packed, math.NaN)
		Forward[T](kernel.Attend{Attention: got.Attention}, length)
		Backward[T](got, length)
		for name, pair := range map[string][2]kernel.Buffer{
			"y": {got.Y, want.Y}, "dq": {got.DIn.Q, want.DIn.Q}, "dk": {got.DIn.K, want.DIn.K}, "dv": {got.DIn.V, want.DIn.V},
		} {
			for i, v := range kernel.Elems[T](pair[1]) {
				if have := kernel.Elems[T](pair[0])[i]; !(math.Abs(float64(have-v)) <= tolerance*max(1, math.Abs(float64(v)))) {
					t.Fatalf("%s, %+v, lengths %v: %s[%d] is %v, want %v", path, g, lengths, name, i, have, v)
				}
			}
		}
	}
}

func TestPassesMatchTheDefinition(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	r := rand.New(rand.NewPCG(5, 6))
	pick := func(from ...int) int { return from[r.IntN(len(from))] }
	for range 60 {
		g := kernel.Attention{Batch: pick(1, 1, 2, 3), Heads: pick(1, 2), Depth: pick(1, 3, 8, 21, 32),
			Queries: pick(1, 7, 16, 45, 64, 131, 270), Keys: pick(1, 5, 64, 129, 270), Causal: pick(0, 1) == 1, Rate: float64(pick(0, 0, 1)) / 4}
		packed, lengths := pick(0, 1) == 1, make([]int, g.Batch)
		if packed {
			g.Keys = g.Queries
		}
		for b := range lengths {
			lengths[b] = pick(g.Keys, g.Keys, g.Keys, r.IntN(g.Keys), r.IntN(g.Keys), 0)
		}
		if testing.Short() && g.Batch*g.Queries*g.Keys*g.Width() > 60_000 {
			continue
		}
		matchesDefinition[float32](t, g, packed, lengths, 1e-4)
		matchesDefinition[float64](t, g, packed, lengths, 1e-12)
	}
}

func BenchmarkPasses(b *testing.B) {
	for _, g := range []kernel.Attention{
		{Batch: 1, Heads: 2, Queries: 10, Depth: 16},
		{Batch: 16, Heads: 4, Queries: 64, Depth: 32, Causal: true},
		{Batch: 4, Heads: 12, Queries: 197, Depth: 64},
		{Batch: 1, Heads: 8, Queries: 1024, Depth: 64, Causal: true},
		{Batch: 1, Heads: 1, Queries: 4096, Depth: 128, Causal: true},
	} {
		g.Keys = g.Queries
		k, length := randomPasses[float32](g, true, math.NaN), func(int) int { return g.Keys }
		name := fmt.Sprintf("%dx%dx%dx%d", g.Batch, g.Heads, g.Queries, g.Depth)
		b.Run(name+"/forward", func(b *testing.B) {
			for b.Loop() {
				Forward[float32](kernel.Attend{Attention: k.Attention}, length)
			}
		})
		b.Run(name+"/backward", func(b *testing.B) {
			for b.Loop() {
				Backward[float32](k, length)
			}
		})
	}
}
