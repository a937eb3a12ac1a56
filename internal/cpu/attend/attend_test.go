package attend

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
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

func operands[T kernel.Float](g kernel.AttentionGeometry, packed bool, next func() float64) kernel.QKV {
	q, k, v := g.Widths()
	queries, keys := g.Batch*g.Queries, g.Batch*g.Keys
	if packed {
		return kernel.QKV{Q: filled[T](queries*(q+k+v), next)}
	}
	return kernel.QKV{Q: filled[T](queries*q, next), K: filled[T](keys*k, next), V: filled[T](keys*v, next)}
}

// trial is a problem without its numbers.
type trial struct {
	kernel.AttentionGeometry
	packed  bool
	bias    int // its length
	extents []Extent
}

func (c trial) extent(sequence int) Extent { return c.extents[sequence] }

// randomPasses has random inputs, and outputs that are all blank().
func randomPasses[T kernel.Float](c trial, blank func() float64) (k kernel.AttendGrad, dBias kernel.Buffer) {
	r, rows := rand.New(rand.NewPCG(1, 2)), c.Batch*c.Queries*c.Heads
	k.AttentionGeometry, k.Key = c.AttentionGeometry, kernel.HostBuffer([]int64{3, 4})
	k.In, k.DIn = operands[T](c.AttentionGeometry, c.packed, r.NormFloat64), operands[T](c.AttentionGeometry, c.packed, blank)
	k.Y, k.DY, k.Softmax = filled[T](rows*c.ValueDepth, blank), filled[T](rows*c.ValueDepth, r.NormFloat64), filled[T](2*rows, blank)
	if c.bias > 0 {
		k.Bias = filled[T](c.bias, func() float64 { return r.NormFloat64() + math.Log(float64(r.IntN(5))) })
		dBias = kernel.HostBuffer(make([]T, c.bias))
	}
	return k, dBias
}

// byDefinition adds the results of all passes to the outputs, a query at a time.
func byDefinition[T kernel.Float](k kernel.AttendGrad, dBias kernel.Buffer, extent func(int) Extent) {
	p := newProblem[T](k.Attention, extent)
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
	dq, dk, dv := k.Apart(k.DIn)
	for n := range k.Batch * k.Heads * k.Queries {
		h, i := p.head(n/k.Queries), n%k.Queries
		q, y, dy := row(h.q, i, k.Depth), row(h.own(k.Output(k.Y)), i, k.ValueDepth), row(h.own(k.Output(k.DY)), i, k.ValueDepth)
		weights, grads, total, mean := make([]float64, k.Keys), make([]float64, k.Keys), 0.0, 0.0
		for j := h.Start; j < h.Length; j++ {
			if lead := j - i - k.Shift - h.Offset; k.Causal && lead > 0 || k.Window > 0 && max(lead, -lead) >= k.Window {
				continue
			}
			weights[j] = math.Exp(dot(q, row(h.k, j, k.Depth)) * k.Scale)
			if !k.Bias.IsZero() {
				weights[j] *= math.Exp(float64(h.biasFrom(k.Bias, i, j)[0]))
			}
			total += weights[j]
		}
		if total == 0 {
			continue
		}
		for j := range weights {
			if weights[j] /= total; kernel.Keeps(p.seed, (h.index*k.Keys+j)*k.Queries+i, k.Rate) {
				add(y, weights[j]/(1-k.Rate), row(h.v, j, k.ValueDepth))
				add(row(h.shared(dv), j, k.ValueDepth), weights[j]/(1-k.Rate), dy)
				grads[j] = dot(dy, row(h.v, j, k.ValueDepth)) / (1 - k.Rate)
			}
			mean += weights[j] * grads[j]
		}
		for j := range weights {
			grad := weights[j] * (grads[j] - mean)
			add(row(h.own(dq), i, k.Depth), grad*k.Scale, row(h.k, j, k.Depth))
			add(row(h.shared(dk), j, k.Depth), grad*k.Scale, q)
			if k.BiasStrides[3] != 0 {
				h.biasFrom(dBias, i, j)[0] += T(grad)
			}
		}
	}
}

func matchesDefinition[T kernel.Float](t *testing.T, c trial, tolerance float64) {
	t.Helper()
	want, wantBias := randomPasses[T](c, func() float64 { return 0 })
	byDefinition[T](want, wantBias, c.extent)
	for path := range isa.Paths {
		got, gotBias := randomPasses[T](c, math.NaN)
		alone, _ := randomPasses[T](c, math.NaN)
		alone.Softmax = kernel.Buffer{}
		Forward[T](kernel.Attend{Attention: alone.Attention}, c.extent)
		Forward[T](kernel.Attend{Attention: got.Attention}, c.extent)
		Backward[T](got, c.extent)
		if c.BiasStrides[3] != 0 {
			BiasGrad[T](kernel.AttendBiasGrad{Attention: got.Attention, DY: got.DY, DBias: gotBias}, c.extent)
		}
		for name, pair := range map[string][2]kernel.Buffer{
			"y": {got.Y, want.Y}, "y without a backward pass": {alone.Y, want.Y}, "dbias": {gotBias, wantBias},
			"dq": {got.DIn.Q, want.DIn.Q}, "dk": {got.DIn.K, want.DIn.K}, "dv": {got.DIn.V, want.DIn.V},
		} {
			for i, v := range kernel.Elems[T](pair[1]) {
				if have := kernel.Elems[T](pair[0])[i]; !(math.Abs(float64(have-v)) <= tolerance*max(1, math.Abs(float64(v)))) {
					t.Fatalf("%s, %+v: %s[%d] is %v, want %v", path, c, name, i, have, v)
				}
			}
		}
	}
}

func randomTrial(r *rand.Rand) (c trial) {
	pick := func(from ...int) int { return from[r.IntN(len(from))] }
	c.Batch, c.Groups, c.Depth = pick(1, 1, 2, 3), pick(1, 2), pick(1, 3, 8, 21, 32)
	c.Heads, c.ValueDepth, c.Scale = c.Groups*pick(1, 1, 3), pick(c.Depth, c.Depth, 5, 40), 1/math.Sqrt(float64(c.Depth))
	c.Queries, c.Keys = pick(1, 1, 3, 7, 16, 45, 64, 131, 270), pick(1, 5, 64, 129, 270)
	if c.packed = pick(0, 0, 1) == 1; c.packed {
		c.Keys = c.Queries
	}
	c.Causal, c.Rate = pick(0, 1) == 1, float64(pick(0, 0, 0, 1))/4
	c.Window, c.Shift = pick(0, 0, 0, 1, 7, 150), pick(0, 0, c.Keys-c.Queries)
	for range c.Batch {
		c.extents = append(c.extents, Extent{Start: pick(0, 0, r.IntN(c.Keys)), Offset: pick(0, 0, r.IntN(c.Keys)),
			Length: pick(c.Keys, c.Keys, c.Keys, r.IntN(c.Keys), r.IntN(c.Keys), 0)})
	}
	c.bias = pick(0, 1)
	for axis, n := range slices.Backward([]int{c.Batch, c.Heads, c.Queries, c.Keys}) {
		if n > 1 && pick(0, 1, 1) == 1 {
			c.BiasStrides[axis], c.bias = c.bias, c.bias*n
		}
	}
	return c
}

func TestPassesMatchTheDefinition(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	r := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		c := randomTrial(r)
		if testing.Short() && c.Batch*c.Queries*c.Keys*c.Heads*c.Depth > 60_000 {
			continue
		}
		matchesDefinition[float32](t, c, 1e-4)
		matchesDefinition[float64](t, c, 1e-12)
	}
}

func BenchmarkPasses(b *testing.B) {
	for _, g := range []kernel.AttentionGeometry{
		{Batch: 1, Heads: 2, Queries: 10, Depth: 16},
		{Batch: 16, Heads: 4, Queries: 64, Depth: 32, Causal: true},
		{Batch: 4, Heads: 8, Groups: 2, Queries: 256, Depth: 32, Causal: true},
		{Batch: 4, Heads: 12, Queries: 197, Depth: 64},
		{Batch: 1, Heads: 8, Queries: 1024, Depth: 64, Causal: true},
		{Batch: 1, Heads: 1, Queries: 4096, Depth: 128, Causal: true},
	} {
		g.Keys, g.Groups, g.ValueDepth, g.Scale = g.Queries, cmp.Or(g.Groups, g.Heads), g.Depth, 1/math.Sqrt(float64(g.Depth))
		c := trial{AttentionGeometry: g, packed: true, extents: slices.Repeat([]Extent{{Length: g.Keys}}, g.Batch)}
		k, _ := randomPasses[float32](c, math.NaN)
		name := fmt.Sprintf("%dx%dx%dx%d", g.Batch, g.Heads, g.Queries, g.Depth)
		b.Run(name+"/forward", func(b *testing.B) {
			for b.Loop() {
				Forward[float32](kernel.Attend{Attention: k.Attention}, c.extent)
			}
		})
		b.Run(name+"/backward", func(b *testing.B) {
			for b.Loop() {
				Backward[float32](k, c.extent)
			}
		})
	}
}
