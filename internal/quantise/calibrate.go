package quantise

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// calibrate runs the samples in floats, and keeps the range of what each convolution reads and writes.
// It then quantises the weights that they have used.
func (q *Int8) calibrate(m *engine.Model, samples []array.Array) {
	runs, extents := runsOf(m, samples), map[string]*extent{}
	q.observing = true
	for i, in := range runs {
		if err := fail.Try(func() { observe(m, in, extents) }); err != nil {
			fail.With("sample %d: %w", i, err)
		}
	}
	q.observing = false
	for name, e := range extents {
		low, high := slices.Min(e.low), slices.Max(e.high)
		if low == high { // samples that leave a layer at zero say nothing of it
			continue
		}
		if q.ranges[name] = kernel.RangeOf(low, high); len(e.low) > 1 {
			q.balances[name] = e.balanced()
		}
	}
	m.Compile(new(engine.Tracer), engine.Evaluation, runs[0], m.Forward())
}

// extent is the least and the largest of 0 and some values: for each channel, or for all.
type extent struct{ low, high []float32 }

// balance is the range of values whose channels have each been divided by a factor, in 255ths.
// A depthwise convolution multiplies them back at no cost, and so quiet channels keep their precision.
type balance struct {
	kernel.Range
	Factors []uint8
}

func (b balance) factors() []float32 {
	factors := make([]float32, len(b.Factors))
	for i, f := range b.Factors {
		factors[i] = float32(f) / math.MaxUint8
	}
	return factors
}

// balanced goes half the way to equal channels, which leaves room for those that only the samples kept quiet.
func (e *extent) balanced() balance {
	const leastShare = 1.0 / 64
	var widest, low, high float32
	for i := range e.low {
		widest = max(widest, e.high[i]-e.low[i])
	}
	b := balance{Factors: make([]uint8, len(e.low))}
	for i := range e.low {
		b.Factors[i] = uint8(math.MaxUint8 * math.Sqrt(max(float64((e.high[i]-e.low[i])/widest), leastShare)))
	}
	for i, factor := range b.factors() {
		low, high = min(low, e.low[i]/factor), max(high, e.high[i]/factor)
	}
	b.Range = kernel.RangeOf(low, high)
	return b
}

// runsOf cuts samples into the shortest lists that the model takes as its inputs.
func runsOf(m *engine.Model, samples []array.Array) [][]array.Array {
	var refusals []error
	for n := 1; n <= len(samples); n++ {
		if len(samples)%n != 0 {
			continue
		}
		runs := slices.Collect(slices.Chunk(samples, n))
		err := fail.Try(func() {
			for _, in := range runs {
				m.Calls(in)
			}
		})
		if err == nil {
			return runs
		}
		refusals = append(refusals, err)
	}
	if len(refusals) == 1 {
		fail.With("the model refuses the sample: %w", refusals[0])
	}
	fail.With("the model refuses the %d samples one by one (%w), and as the inputs of one run (%w)",
		len(samples), refusals[0], refusals[len(refusals)-1])
	return nil
}

// observe widens the extents by those of one run.
func observe(m *engine.Model, in []array.Array, extents map[string]*extent) {
	var names []string
	build := func(s *engine.Scope, inputs []*node) (results []*node, _ error) {
		outputs := s.Fuse(fail.Must(s.Forward(inputs)))
		found, byID := findSites(s, outputs), func(a, b *site) int { return cmp.Compare(a.out.ID(), b.out.ID()) }
		watch := func(name string, n *node, channels int) {
			x := ops.Reshape(n, n.Shape()[0], channels, -1)
			names, results = append(names, name), append(results, ops.Stack(0, ops.Min(x, []int{0, 2}), ops.Max(x, []int{0, 2})))
		}
		for _, at := range slices.SortedFunc(maps.Values(found.sites), byID) {
			if at.rank == 0 || at.rangeName("") == "" {
				continue
			}
			if watch(at.rangeName("input"), at.x, 1); found.onlyDepthwise(at.out) {
				watch(at.outputName(), at.out, at.OutChannels)
			} else {
				watch(at.outputName(), at.out, 1)
			}
		}
		if results == nil {
			return inputs[:1], nil
		}
		return results, nil
	}
	m.Rehearse(engine.Evaluation, in, new(plan.Study), build, func(r *engine.Rehearsal) {
		r.Run(func(int, []array.Array) {})
		for i, name := range names {
			seen := kernel.Elems[float32](r.Result(i).Buffer)
			low, high := seen[:len(seen)/2], seen[len(seen)/2:]
			if width := float64(slices.Max(high)) - float64(slices.Min(low)); !(width <= math.MaxFloat32) {
				fail.With("the values at %s go from %v to %v, want finite ones", name, slices.Min(low), slices.Max(high))
			}
			if extents[name] == nil {
				extents[name] = &extent{make([]float32, len(low)), make([]float32, len(low))}
			}
			extents[name].widen(low, high)
		}
	})
}

// widen keeps channels apart only while every use of the weights has the same ones.
func (e *extent) widen(low, high []float32) {
	if len(low) != len(e.low) {
		e.low, e.high = []float32{slices.Min(e.low)}, []float32{slices.Max(e.high)}
	}
	for i := range low {
		at := i % len(e.low)
		e.low[at], e.high[at] = min(e.low[at], low[i]), max(e.high[at], high[i])
	}
}
