package quantise

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// calibrate runs the samples in floats, and keeps the range of what each convolution reads and writes.
// It then quantises the weights that they have used.
func (q *Int8) calibrate(m *engine.Model, samples []array.Array) {
	runs, extents := runsOf(m, samples), map[string][2]float32{}
	q.observing = true
	for i, in := range runs {
		if err := fail.Try(func() { observe(m, in, extents) }); err != nil {
			fail.With("sample %d: %w", i, err)
		}
	}
	q.observing = false
	for name, e := range extents {
		if e[0] < e[1] { // samples that leave a layer at zero say nothing of it
			q.ranges[name] = kernel.RangeOf(e[0], e[1])
		}
	}
	m.Compile(new(engine.Tracer), engine.Evaluation, runs[0], m.Forward())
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
func observe(m *engine.Model, in []array.Array, extents map[string][2]float32) {
	var names []string
	build := func(s *engine.Scope, inputs []*node) (results []*node, _ error) {
		outputs := s.Fuse(fail.Must(s.Forward(inputs)))
		byID := func(a, b *site) int { return cmp.Compare(a.out.ID(), b.out.ID()) }
		for _, at := range slices.SortedFunc(maps.Values(findSites(s, outputs).sites), byID) {
			if at.rank == 0 || at.rangeName("") == "" {
				continue
			}
			names = append(names, at.rangeName("input"), at.rangeName("output"))
			for _, n := range []*node{at.x, at.out} {
				flat := graph.Reshape(n, []int{graph.SpecOf(n).Len()})
				results = append(results, ops.Stack(0, ops.Min(flat, nil), ops.Max(flat, nil)))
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
			seen, e := kernel.Elems[float32](r.Result(i).Buffer), extents[name]
			if width := float64(seen[1]) - float64(seen[0]); math.IsNaN(width) || math.IsInf(width, 0) {
				fail.With("the values at %s go from %v to %v, want finite ones", name, seen[0], seen[1])
			}
			extents[name] = [2]float32{min(e[0], seen[0]), max(e[1], seen[1])}
		}
	})
}
