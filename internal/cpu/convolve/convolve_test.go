package convolve

import (
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

// TestMain makes the cases the same each time, unless flags choose others.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "50", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func drawGeometry(t *rapid.T) kernel.ConvGeometry {
	rank := rapid.SampledFrom([]int{1, 2, 2, 2, 3}).Draw(t, "rank")
	each := func(name string, values ...int) []int {
		return rapid.SliceOfN(rapid.SampledFrom(values), rank, rank).Draw(t, name)
	}
	s := kernel.Sliding{Kernel: each("kernel", []int{3, 3, 1, 2, 4, 5, 6, 7, 9}[:12-3*rank]...),
		Stride: each("stride", 1, 1, 1, 2, 2, 3, 5, 40), Dilation: each("dilation", 1, 1, 1, 1, 2, 11),
		PadBegin: each("before", 0, 1, 2, 6), PadEnd: each("after", 0, 1, 3)}
	in := rapid.SliceOfN(rapid.IntRange(1, []int{0, 150, 19, 6}[rank]), rank, rank).Draw(t, "in")
	for a := range in { // so that there is an output
		s.PadEnd[a] = max(s.PadEnd[a], (s.Kernel[a]-1)*s.Dilation[a]+1-in[a]-s.PadBegin[a])
	}
	if rapid.IntRange(0, 3).Draw(t, "whole blocks") == 3 {
		for a := max(rank-2, 0); a < rank; a++ {
			out := []int{0, 64, 8, 8}[rank] * rapid.IntRange(1, 2).Draw(t, "blocks")
			in[a], s.Stride[a], s.PadBegin[a] = out, 1, min(s.PadBegin[a], s.Kernel[a]-1)
			s.PadEnd[a] = (s.Kernel[a]-1)*s.Dilation[a] - s.PadBegin[a]
		}
	}
	w, err := s.Over(in)
	if err != nil {
		t.Fatal(err)
	}
	groups, most := rapid.SampledFrom([]int{1, 1, 2, 3, 9, 19}).Draw(t, "groups"), 36
	if groups > 1 {
		most = 20 / groups * 2
	}
	return kernel.ConvGeometry{Window: w, Groups: groups, Batch: rapid.IntRange(1, 3).Draw(t, "batch"),
		InChannels:  groups * rapid.IntRange(1, most).Draw(t, "group in"),
		OutChannels: groups * rapid.IntRange(1, most).Draw(t, "group out")}
}

// operands holds the inputs of all passes.
type operands[T kernel.Float] struct {
	kernel.ConvGeometry
	x, w, bias, dy []T
	fn, inputFn    kernel.Activation
	inputBias      []T
	memo           *kernel.Memo // of w
}

func randomOperands[T kernel.Float](g kernel.ConvGeometry, seed uint64) *operands[T] {
	random := rand.New(rand.NewPCG(seed, 0))
	normal := func(n int) []T {
		all := aligned[T](n)
		for i := range all {
			all[i] = T(random.NormFloat64())
		}
		return all
	}
	return &operands[T]{ConvGeometry: g, x: normal(g.Batch * g.InChannels * g.In.Volume()), bias: normal(g.OutChannels),
		w: normal(g.OutChannels * g.GroupIn() * g.Kernel.Volume()), dy: normal(g.Batch * g.OutChannels * g.Out.Volume())}
}

// stale returns memory for the results of a pass, full of NaN.
func (o *operands[T]) stale(which pass) (results [2][]T) {
	for i, like := range [][][]T{forward: {o.dy}, inputGrad: {o.x}, weightGrad: {o.w, o.bias}}[which] {
		results[i] = aligned[T](len(like))
		for j := range like {
			results[i][j] = T(math.NaN())
		}
	}
	return results
}

func (o *operands[T]) runInto(results [2][]T, k convolver, which pass) error {
	buffer := kernel.HostBuffer[T]
	x, w, dy, out := buffer(o.x), buffer(o.w), buffer(o.dy), buffer(results[0])
	w.Memo = o.memo
	switch which {
	case forward:
		return k.Conv(kernel.Conv{ConvGeometry: o.ConvGeometry, Y: out, X: x, W: w, Bias: buffer(o.bias), Fn: o.fn})
	case inputGrad:
		return k.ConvInputGrad(kernel.ConvInputGrad{ConvGeometry: o.ConvGeometry, DX: out, DY: dy, W: w, Bias: buffer(o.inputBias), Fn: o.inputFn})
	}
	return k.ConvWeightGrad(kernel.ConvWeightGrad{ConvGeometry: o.ConvGeometry, DW: out, DBias: buffer(results[1]), X: x, DY: dy})
}

func (o *operands[T]) run(t rapid.TB, k convolver, which pass) [2][]T {
	results := o.stale(which)
	if err := o.runInto(results, k, which); err != nil {
		t.Fatal(err)
	}
	return results
}

func reference[T kernel.Float]() convolver {
	host := &kernel.Backend{}
	kernel.Implement(host, dtype.Of[T](), func(k kernel.Map) error {
		for i, x := range kernel.Elems[T](k.X) {
			kernel.Elems[T](k.Y)[i] = map[kernel.Activation]T{kernel.ReLU: max(x, 0), kernel.Tanh: T(math.Tanh(float64(x)))}[k.Fn]
		}
		return nil
	})
	return direct.New(host, arith.Floats[T]())
}

// compare checks got to within the tolerance of the largest magnitude, which counts as 1 at least.
func compare[T kernel.Float](got, want []T) error {
	tolerance, largest := 1e-9, 1.0
	if _, single := any(got).([]float32); single {
		tolerance = 2e-4
	}
	for _, x := range want {
		if !math.IsNaN(float64(x)) {
			largest = max(largest, math.Abs(float64(x)))
		}
	}
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if agree := math.Abs(g-w) <= tolerance*largest || math.IsNaN(g) && math.IsNaN(w); !agree {
			return fmt.Errorf("element %d of %d is %v, want %v", i, len(want), g, w)
		}
	}
	return nil
}

// forcing returns kernels that use the given plan.
func forcing[T kernel.Float](r *lines.Routines[T], g kernel.ConvGeometry, which pass, p *plan[T]) *Kernels[T] {
	p.finish(which)
	k := &Kernels[T]{routines: r}
	k.cache.plans = map[planKey]*plan[T]{keyOf(&g, which): p}
	return k
}

// scramble replaces a plan's schedule with any valid one.
func scramble[T kernel.Float](t *rapid.T, p *plan[T], which pass) {
	p.tiling = rapid.SampledFrom(slices.Collect(p.base().tilings(which))).Draw(t, "tiling")
	p.slab = rapid.IntRange(1, p.bundles).Draw(t, "slab")
	p.shards = rapid.IntRange(1, min(p.count(), 5)).Draw(t, "shards")
	p.workers = rapid.IntRange(1, 2).Draw(t, "workers")
}

// everyWay yields kernels that compute a pass by each method with each set of routines.
func everyWay[T kernel.Float](t *rapid.T, g kernel.ConvGeometry, which pass) iter.Seq2[*Kernels[T], *plan[T]] {
	return func(yield func(*Kernels[T], *plan[T]) bool) {
		for range isa.Paths {
			r := lines.New[T]()
			for _, p := range candidates(r, planKey{ConvGeometry: g, pass: which, workers: 2}) {
				if rapid.IntRange(0, 3).Draw(t, "scrambled") > 0 {
					scramble(t, p, which)
				}
				if !yield(forcing(r, g, which, p), p) {
					return
				}
			}
		}
	}
}

func everyMethodMatchesDirect[T kernel.Float](t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := randomOperands[T](drawGeometry(t), rapid.Uint64().Draw(t, "seed"))
		o.fn = rapid.SampledFrom([]kernel.Activation{kernel.Identity, kernel.ReLU}).Draw(t, "fn")
		if rapid.Bool().Draw(t, "no bias") {
			o.bias = nil
		} else {
			o.inputBias, o.inputFn = slices.Clone(o.x[:o.InChannels]), o.fn
		}
		poisoned := rapid.IntRange(0, 3).Draw(t, "poisoned") == 3
		for _, which := range []pass{forward, weightGrad, inputGrad} {
			src := map[pass][]T{forward: o.x, inputGrad: o.dy}[which]
			if src != nil && poisoned {
				src[rapid.IntRange(0, len(src)-1).Draw(t, "NaN")] = T(math.NaN())
			}
			want := o.run(t, reference[T](), which)
			for k, p := range everyWay[T](t, o.ConvGeometry, which) {
				for i, got := range o.run(t, k, which) {
					check(t, fmt.Sprintf("%s pass, result %d, %s", passNames[which], i, describe(p)),
						compare(got, want[i]))
				}
			}
		}
	})
}

func describe[T kernel.Float](p *plan[T]) string {
	name := "implicit"
	switch m := p.method.(type) {
	case *winograd[T]:
		name = fmt.Sprintf("winograd %dx%d", m.down.Data.In, m.across.Data.In)
	case *planar[T]:
		name = "planar"
	case *implicit[T]:
		if m.acrossGroups {
			name = "across groups"
		}
	}
	return fmt.Sprintf("%s, backward %v, box %v, slab %d/%d, %d shards", name, p.backward, p.size, p.slab, p.bundles, p.shards)
}

func TestEveryMethodMatchesDirect(t *testing.T) {
	t.Run("float32", everyMethodMatchesDirect[float32])
	t.Run("float64", everyMethodMatchesDirect[float64])
}

// aligned returns memory as an arena has it.
func aligned[T kernel.Float](n int) []T { return pool.Borrow[T](n).Data[:n:n] }
