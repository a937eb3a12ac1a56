// Package data cuts samples into batches, and reads them from files.
//
// A [Dataset] gathers any samples into a batch. A [Loader] decides which, epoch by epoch.
package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Value is an array of a batch: a *tensor.Dense, *onehot.Array or *device.Array.
type Value = device.Value

// Dataset is samples numbered from 0.
type Dataset interface {
	Len() int
	// Batch gathers the given samples, in order. For a trainer it returns the model's inputs
	// and then the target. It must not keep or change samples. A loader copies the arrays,
	// so the next call may overwrite them.
	Batch(samples []int) ([]Value, error)
}

// source is a Dataset of this package, which can gather into reused memory.
type source struct {
	len     int
	axis    int   // of the samples in a batch's first array
	content []any // what it is made from, for writeContent
	fill    func(into *batch, samples selection)

	// cut is optional. It gives the samples one by one, which need not be of one shape.
	cut func(within *batch, samples selection) pieces
	// targets is optional: a dataset whose last array is this one's, and is cheaper to gather.
	targets Dataset
}

func (s *source) Len() int { return s.len }

func (s *source) Batch(samples []int) (_ []Value, err error) {
	defer fail.Guard("batch", &err)
	checkSamples(samples, s.len)
	var b batch
	s.fill(&b, newOrder(samples).all())
	return b.values, nil
}

// fill gathers from any dataset.
func fill(d Dataset, into *batch, samples selection) {
	switch d := d.(type) {
	case *source:
		d.fill(into, samples)
	case *subset:
		base, chosen := d.beneath(samples)
		fill(base, into, chosen)
	default:
		for _, v := range fail.Must(d.Batch(slices.Clone(samples.list()))) {
			into.addCopy(v) // the dataset may write its next batch to the same memory
		}
	}
}

func sampleAxis(d Dataset) int {
	base, _ := resolve(d, nil)
	if s, ours := base.(*source); ours {
		return s.axis
	}
	return 0
}

func checkSamples(samples []int, n int) {
	if len(samples) == 0 {
		fail.With("no samples were chosen")
	}
	for _, i := range samples {
		if i < 0 || i >= n {
			fail.With("sample %d is out of range [0, %d)", i, n)
		}
	}
}

func lengthOf(d Dataset) int {
	if array.IsNil(d) || d.Len() < 1 {
		fail.With("the dataset is nil or empty")
	}
	return d.Len()
}

// Arrays returns the dataset whose samples are the positions of each array's first axis.
// It shares the arrays' memory, and gathers each on its own device.
func Arrays(arrays ...Value) (Dataset, error) { return ArraysAlong(0, arrays...) }

// ArraysAlong is [Arrays] with the samples along another axis: 1 for [steps, batch, ...].
func ArraysAlong(axis int, arrays ...Value) (_ Dataset, err error) {
	defer fail.Guard("dataset", &err)
	parts := make([]Dataset, len(arrays))
	for i, v := range arrays {
		a, err := array.Of(v)
		if err != nil {
			return nil, fmt.Errorf("array %d: %w", i, err)
		}
		if axis < 0 || axis >= a.Rank() {
			return nil, fmt.Errorf("array %d is %v, which has no axis %d of samples", i, a.Spec, axis)
		}
		if a.IsEmpty() {
			return nil, fail.Shape.Errorf("array %d is %v, which has an axis of length 0", i, a.Spec)
		}
		content := []any{a, []int{axis}}
		parts[i] = &source{len: a.Shape[axis], axis: axis, content: content, fill: func(into *batch, samples selection) {
			if axis == 0 && !a.Backend.OnHost {
				into.takeAhead(a, samples)
			} else {
				into.take(a, axis, samples.on(a.Backend), samples.len())
			}
		}}
	}
	return join("array", parts), nil
}

// Zip joins datasets of one length: a batch has the arrays of the first, then the second, and so on.
func Zip(datasets ...Dataset) (_ Dataset, err error) {
	defer fail.Guard("zip", &err)
	return join("dataset", slices.Clone(datasets)), nil
}

func join(what string, parts []Dataset) Dataset {
	if len(parts) == 0 {
		fail.With("got no %ss", what)
	}
	for i, p := range parts {
		if lengthOf(p) != parts[0].Len() {
			fail.With("%s %d has %d samples but %[1]s 0 has %[4]d; they must match", what, i, p.Len(), parts[0].Len())
		}
	}
	joined := &source{len: parts[0].Len(), axis: sampleAxis(parts[0]), content: []any{parts}, targets: parts[len(parts)-1]}
	joined.fill = func(into *batch, samples selection) {
		for _, p := range parts {
			fill(p, into, samples)
		}
	}
	joined.cut = func(within *batch, samples selection) pieces { return cutAll(parts, within, samples) }
	return joined
}

type subset struct {
	base    Dataset
	samples []int
}

func (s *subset) Len() int { return len(s.samples) }

func (s *subset) Batch(samples []int) (_ []Value, err error) {
	defer fail.Recover(&err)
	checkSamples(samples, s.Len())
	base, samples := resolve(s, slices.Clone(samples))
	return base.Batch(samples)
}

// beneath is resolve for a selection.
func (s *subset) beneath(samples selection) (Dataset, selection) {
	base, chosen := resolve(s, slices.Clone(samples.list()))
	return base, samples.order.with(chosen, samples.draws()).all()
}

// resolve renumbers samples, in place, for the dataset under any subsets.
func resolve(d Dataset, samples []int) (Dataset, []int) {
	s, ok := d.(*subset)
	if !ok {
		return d, samples
	}
	for i, at := range samples {
		samples[i] = s.samples[at]
	}
	return resolve(s.base, samples)
}

// Subset returns the given samples of d, copying nothing.
func Subset(d Dataset, samples []int) (_ Dataset, err error) {
	defer fail.Guard("subset", &err)
	checkSamples(samples, lengthOf(d))
	return &subset{d, slices.Clone(samples)}, nil
}

// Split deals the samples of d at random into parts with the given shares, which add up to 1.
func Split(d Dataset, seed int64, shares ...float64) (_ []Dataset, err error) {
	defer fail.Guard("split", &err)
	total := 0.0
	for _, share := range shares {
		total += share
	}
	if whole := math.Abs(total-1) < 1e-9; !whole {
		return nil, fmt.Errorf("shares %v add up to %v, want 1", shares, total)
	}
	n := lengthOf(d)
	order := rand.New(rand.NewPCG(uint64(seed), math.MaxUint64)).Perm(n)
	parts, from, dealt := make([]Dataset, len(shares)), 0, 0.0
	for i, share := range shares {
		dealt += share
		to := int(math.Round(dealt / total * float64(n)))
		if to <= from || to > n {
			return nil, fmt.Errorf("shares %v of %d samples leave a part empty", shares, n)
		}
		parts[i], from = &subset{d, order[from:to]}, to
	}
	return parts, nil
}
