package data

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
)

// Loader cuts a dataset into batches. It is safe for concurrent use, and its epochs are
// independent, so loops over it may nest.
type Loader struct {
	dataset  Dataset
	samples  int // in an epoch
	size     int
	shuffle  bool
	seed     int64
	dropLast bool
	prefetch int
	workers  int
	lengths  []int
	weights  []float64

	fetching chan struct{} // has a place for each worker, which nested epochs share

	mu           sync.Mutex
	epoch, batch int // where the next epoch starts
}

// Option is a setting of a [Loader].
type Option func(*Loader)

// BatchSize sets the samples in a batch, by default 32. The last batch may be shorter.
func BatchSize(n int) Option { return func(l *Loader) { l.size = n } }

// Shuffle gives each epoch a new order, which seed and the epoch's number fix.
// Without it, samples come in order.
func Shuffle(seed int64) Option { return func(l *Loader) { l.shuffle, l.seed = true, seed } }

// Seed fixes the random numbers of [Map], [Generate] and [Weighted] in a loader that does not [Shuffle].
// The default is 0.
func Seed(seed int64) Option { return func(l *Loader) { l.seed = seed } }

// DropLast leaves out a short last batch.
func DropLast() Option { return func(l *Loader) { l.dropLast = true } }

// maxPrefetch bounds the goroutines and memory of an epoch.
const maxPrefetch = 1024

// Prefetch gathers up to n batches ahead, at most 1024, in the background and in order.
// It pays for a dataset that reads or decodes files. The default is 0.
func Prefetch(n int) Option { return func(l *Loader) { l.prefetch = n } }

// Workers gathers n batches at once, at most 1024, and prefetches at least as many. They still come in order.
// A dataset of your own is then called from several goroutines, and must not reuse its buffers. The default is 1.
func Workers(n int) Option { return func(l *Loader) { l.workers = n } }

// Bucket batches samples of similar length, given for each, so that sequences need little
// padding. With [Shuffle], batches still differ from epoch to epoch and come in random order.
func Bucket(lengths []int) Option {
	lengths = append([]int{}, lengths...)
	return func(l *Loader) { l.lengths = lengths }
}

// NewLoader returns a loader over inputs and their targets, with a sample at each position
// of the first axis. For other numbers of arrays, pass [Arrays] to [FromDataset].
func NewLoader(inputs, targets Value, options ...Option) (*Loader, error) {
	d, err := Arrays(inputs, targets)
	if err != nil {
		return nil, err
	}
	return FromDataset(d, options...)
}

// FromDataset returns a loader over any dataset, whose length must stay the same.
func FromDataset(d Dataset, options ...Option) (_ *Loader, err error) {
	defer fail.Guard("loader", &err)
	l := &Loader{dataset: d, samples: lengthOf(d), size: 32, workers: 1}
	for set := range option.Given(options) {
		set(l)
	}
	l.checkWeights()
	switch {
	case l.workers < 1 || l.workers > maxPrefetch:
		return nil, fmt.Errorf("got %d workers, want 1 to %d", l.workers, maxPrefetch)
	case l.size < 1:
		return nil, fmt.Errorf("batch size is %d, want at least 1", l.size)
	case l.dropLast && l.size > l.samples:
		return nil, fmt.Errorf("DropLast leaves no batch of %d from %d samples", l.size, l.samples)
	case l.prefetch < 0 || l.prefetch > maxPrefetch:
		return nil, fmt.Errorf("prefetch is %d, want 0 to %d", l.prefetch, maxPrefetch)
	case l.lengths != nil && len(l.lengths) != d.Len():
		return nil, fmt.Errorf("got %d bucket lengths for %d samples", len(l.lengths), d.Len())
	}
	l.size, l.fetching = min(l.size, l.samples), make(chan struct{}, l.workers)
	if l.workers > 1 {
		l.prefetch = max(l.prefetch, l.workers)
	}
	return l, nil
}

// Len returns the number of batches in an epoch.
func (l *Loader) Len() int {
	if l == nil || l.size == 0 { // not from a constructor
		return 0
	}
	if l.dropLast {
		return l.samples / l.size
	}
	return (l.samples + l.size - 1) / l.size
}

// SampleAxis returns the axis that counts samples in a batch's first array: 1 for [StepsFirst].
// It is 0 for a dataset of your own.
func (l *Loader) SampleAxis() int {
	if l == nil {
		return 0
	}
	return sampleAxis(l.dataset)
}

// Epoch starts the next pass over the dataset.
func (l *Loader) Epoch() *Epoch {
	if l.Len() == 0 {
		return &Epoch{err: errors.New("the loader is nil, or not from data.NewLoader or data.FromDataset")}
	}
	l.mu.Lock()
	number, first := l.epoch, l.batch
	l.epoch, l.batch = number+1, 0
	l.mu.Unlock()
	o := &order{samples: l.orderOf(number), seed: l.seed, epoch: number}
	o.draws = l.drawsOf(o.samples)
	base, _ := resolve(l.dataset, o.samples)
	return &Epoch{loader: l, dataset: base, order: o, number: number, size: l.size, started: first, taken: first}
}

// NextEpoch returns the number that the next epoch will have.
func (l *Loader) NextEpoch() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epoch
}

// Seek makes the next epoch the one with the given number, starting at the given batch.
// Both count from 0.
func (l *Loader) Seek(epoch, batch int) error {
	if epoch < 0 || batch < 0 || batch >= l.Len() {
		return fmt.Errorf("loader: cannot seek to epoch %d, batch %d of %d", epoch, batch, l.Len())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch, l.batch = epoch, batch
	return nil
}

// All ranges over the batches of a new epoch each time. It ends after an error.
func (l *Loader) All() iter.Seq2[[]Value, error] {
	return func(yield func([]Value, error) bool) {
		e := l.Epoch()
		defer e.Close()
		for e.Next() {
			if !yield(e.Batch(), nil) {
				return
			}
		}
		if e.Err() != nil {
			yield(nil, e.Err())
		}
	}
}

// bucketPool is how many batches are sorted by length together. More would pad less and vary less.
const bucketPool = 50

// permutation returns each sample once.
func (l *Loader) permutation(random *rand.PCG) []int {
	samples := make([]int, l.samples)
	for i := range samples {
		at := uint64(i)
		if l.shuffle { // inside out, and without the two indirect calls a sample that rand.Shuffle makes
			at, _ = bits.Mul64(random.Uint64(), at+1)
		}
		samples[i] = samples[at]
		samples[at] = i
	}
	return samples
}

func (l *Loader) orderOf(epoch int) []int {
	choose, random := l.permutation, rand.NewPCG(uint64(l.seed), uint64(epoch))
	if l.weights != nil {
		choose = l.drawByWeight
	}
	samples := choose(random)
	if l.lengths == nil {
		return samples
	}
	// The short batch is left out of the sorting, or DropLast would always drop the longest samples.
	full := samples[:l.samples/l.size*l.size]
	for pool := range slices.Chunk(full, bucketPool*l.size) {
		slices.SortStableFunc(pool, func(a, b int) int { return cmp.Compare(l.lengths[a], l.lengths[b]) })
	}
	if l.shuffle || l.weights != nil {
		batches := slices.Collect(slices.Chunk(full, l.size))
		rand.New(random).Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
		copy(full, slices.Concat(batches...))
	}
	return samples
}
