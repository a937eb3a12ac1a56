package data

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// Weighted fills each epoch with so many random draws, with replacement. Each sample is as likely as its weight.
// The seed is that of [Shuffle] or [Seed]. A sample that comes twice gets other random numbers from [Map].
func Weighted(weights []float64, draws int) Option {
	weights = append([]float64{}, weights...)
	return func(l *Loader) { l.weights, l.samples = weights, draws }
}

func (l *Loader) checkWeights() {
	if l.weights == nil {
		return
	}
	if len(l.weights) != l.dataset.Len() || l.samples < 1 {
		fail.With("got %d weights for %d samples, and %d draws; want a weight for each and at least 1 draw",
			len(l.weights), l.dataset.Len(), l.samples)
	}
	fail.Check(pool.CheckRoom(l.samples, 16))
	for i, w := range l.weights {
		if usable := w >= 0 && !math.IsInf(w, 0); !usable {
			fail.With("sample %d has weight %v, want a finite one of at least 0", i, w)
		}
	}
	if slices.Max(l.weights) == 0 {
		fail.With("all %d weights are 0", len(l.weights))
	}
}

func (l *Loader) drawByWeight(random *rand.PCG) []int {
	ends, total, largest := make([]float64, len(l.weights)), 0.0, slices.Max(l.weights)
	for i, w := range l.weights {
		total += w / largest // so that it cannot overflow
		ends[i] = total
	}
	samples, r := make([]int, l.samples), rand.New(random)
	for i := range samples {
		samples[i] = sort.SearchFloat64s(ends, (1-r.Float64())*total) // never at 0, where a weight of 0 may end
	}
	return samples
}

// drawsOf numbers the samples of an epoch: each by itself, plus the dataset's length for each time it came before.
func (l *Loader) drawsOf(samples []int) []int {
	draws := slices.Clone(samples)
	if l.weights != nil {
		times := make([]int, len(l.weights))
		for i, s := range samples {
			draws[i] += times[s] * len(times)
			times[s]++
		}
	}
	return draws
}

// Balance returns the weights with which [Weighted] draws each class equally often. A sample's class is its last array,
// which is one-hot or one number, as it is before any [Map]. No image of an [ImageFolder] is read.
func Balance(d Dataset) (_ []float64, err error) {
	defer fail.Guard("balance", &err)
	classes, counts := make([]float64, 0, lengthOf(d)), map[float64]float64{}
	eachBatch(targetsOf(d), func(values []Value, samples int) {
		a := hostArray(len(values)-1, values[len(values)-1])
		if a.Len() != samples || !dtype.IsReal(a.Dtype) {
			fail.Shape.With("the last array of %d samples is %v, want one class for each", samples, a.Spec)
		}
		classes = append(classes, fail.Must(array.Array{Spec: a.WithShape(samples), Backend: a.Backend, Buffer: a.Buffer}.Floats())...)
	})
	for i, class := range classes {
		if class != math.Trunc(class) {
			fail.With("sample %d has the class %v, want a whole number", i, class)
		}
		counts[class]++
	}
	weights := make([]float64, len(classes))
	for i, class := range classes {
		weights[i] = 1 / counts[class]
	}
	return weights, nil
}

func targetsOf(d Dataset) Dataset {
	if s, isSubset := d.(*subset); isSubset {
		return &subset{targetsOf(s.base), s.samples}
	}
	if s, ours := d.(*source); ours && s.targets != nil {
		return targetsOf(s.targets)
	}
	return d
}

// eachBatch visits all of d in order.
func eachBatch(d Dataset, visit func(values []Value, samples int)) {
	const size = 64
	e := fail.Must(FromDataset(d, BatchSize(size))).Epoch().Reuse()
	defer e.Close()
	for left := d.Len(); e.Next(); left -= size {
		if len(e.Batch()) == 0 {
			fail.With("a batch has no arrays")
		}
		visit(e.Batch(), min(left, size))
	}
	fail.Check(e.Err())
}
