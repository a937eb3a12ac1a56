package onnxexport

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

const (
	// Once the same ops have passed at enough sizes, they run only with arrays of up to maxCheap elements.
	enough, maxCheap = 3, 1 << 20
	// maxVerified is the most elements of one array in a run, unless those of the samples' are more.
	maxVerified = 1 << 26
	tolerance   = 1e-4 // of an output's largest element
)

// verify runs whole at the size of each of others, and fails unless it gives the model's outputs.
// like is one of the probes that it was merged from.
func (e *exporter) verify(whole *draft, like *probe, others []*probe) {
	var run func([]array.Array) []array.Array
	var weights []array.Array
	for _, name := range whole.weightNames() {
		weights = append(weights, e.weights[name])
	}
	slices.SortStableFunc(others, func(a, b *probe) int { return a.largest - b.largest })
	passed := map[uint64]int{}
	for _, p := range others {
		if passed[p.fingerprint] >= enough && p.largest > maxCheap {
			continue
		}
		passed[p.fingerprint]++
		err := fail.Try(func() {
			if p.largest > max(maxVerified, 4*e.probes[0].largest) {
				fail.With("that is too large to compare")
			}
			if run == nil {
				run = e.Load(fail.Must(proto.Marshal(e.file(whole, true))))
			}
			in, want := e.expected(p.in)
			for i, got := range run(slices.Concat(in, weights)) {
				fail.Check(differs(got, want[i], i))
			}
		})
		switch {
		case err == nil:
		case p.fingerprint == like.fingerprint:
			fail.With("its numbers follow another rule for inputs %v than for longer ones, and %w", p.in, err)
		default:
			fail.With("%v: the ops for inputs %v are not those for %v, and %w", p.firstDifference(like.draft), p.in, like.in, err)
		}
	}
}

// expected returns inputs of the given sizes, and the model's outputs for them. Integers may be lengths or
// indices, so if the samples' do not suit the size, it tries ones and then zeros.
func (e *exporter) expected(specs []array.Spec) (in, out []array.Array) {
	o := e.outline(specs)
	if o.Key != nil {
		fail.With("a model that draws random numbers cannot be compared")
	}
	leaves := slices.Clone(o.Inputs)
	var weights []kernel.Buffer
	for _, w := range o.Weights {
		leaves, weights = append(leaves, w.Leaf), append(weights, e.weights[w.Name].Buffer)
	}
	p := plan.Compile(leaves, o.Outputs, plan.Options{Backend: array.Host})
	for _, spec := range p.Out {
		out = append(out, fail.Must(array.New(array.Host, spec)))
	}
	var err error
	for _, limit := range []float64{math.Inf(1), 1, 0} {
		in = e.madeUp(specs, limit)
		if err = p.Run(new(plan.Frame), buffersOf(out), append(buffersOf(in), weights...), kernel.Buffer{}); err == nil {
			break
		}
	}
	fail.Check(err)
	return in, out
}

func buffersOf(arrays []array.Array) (buffers []kernel.Buffer) {
	for _, a := range arrays {
		buffers = append(buffers, a.Buffer)
	}
	return buffers
}

// madeUp returns inputs in which a one-hot array is plain indices. A sample may be all zeros, which would hide faults.
func (e *exporter) madeUp(specs []array.Spec, limit float64) (in []array.Array) {
	r := rand.New(rand.NewPCG(2, 2))
	for i, spec := range specs {
		if !e.pinned[i].IsZero() {
			in = append(in, e.pinned[i])
			continue
		}
		elements, sample := make([]float64, spec.Len()), []float64{1}
		if spec.Classes == 0 && dtype.IsInteger(spec.Dtype) {
			sample = append(sample, fail.Must(e.Samples[i].Floats())...)
		}
		for j := range elements {
			switch {
			case spec.Classes > 0:
				elements[j] = float64(r.IntN(spec.Classes))
			case isBool(spec.Dtype):
				elements[j] = float64(min(r.IntN(4), 1))
			case dtype.IsInteger(spec.Dtype):
				elements[j] = min(max(sample[r.IntN(len(sample))], float64(r.IntN(2))), limit)
			default:
				elements[j] = r.Float64()
			}
		}
		in = append(in, fail.Must(array.FromFloats(spec.WithShape(spec.Shape...), elements)))
	}
	return in
}

func differs(got, want array.Array, output int) error {
	if !slices.Equal(got.Shape, want.Shape) {
		return fmt.Errorf("output %d would have shape %v, not %v", output, got.Shape, want.Shape)
	}
	a, b, scale := fail.Must(got.Floats()), fail.Must(want.Floats()), 0.0
	for _, x := range b {
		if math.Abs(x) < 1e30 { // and not a mask
			scale = max(scale, math.Abs(x))
		}
	}
	for i, x := range a {
		if x != b[i] && !(math.Abs(x-b[i]) <= tolerance*scale) && (!math.IsNaN(x) || !math.IsNaN(b[i])) {
			return fmt.Errorf("output %d would have %.6g in place of %.6g", output, x, b[i])
		}
	}
	return nil
}
