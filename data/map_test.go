package data_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
	"github.com/nn/nn/onehot"
)

// drawing appends a random number to a sample.
func drawing(sample []data.Value, r *rand.Rand) ([]data.Value, error) {
	return append(sample, optest.Of([]float64{r.Float64()}, 1)), nil
}

// drawn returns the first array and the last of each sample to come.
func drawn(t optest.T, e *data.Epoch) (all [][2]float64) {
	for e.Next() {
		if b := e.Batch(); len(b) > 0 {
			for i, number := range optest.Floats(b[len(b)-1]) {
				all = append(all, [2]float64{optest.Floats(b[0])[i], number})
			}
		}
	}
	optest.NoError(t, e.Err())
	return all
}

func TestRandomNumbersFollowFromSeedEpochAndSample(t *testing.T) {
	property.Check(t, 40, func(t *rapid.T) {
		n := rapid.IntRange(2, 30).Draw(t, "samples")
		d := optest.Must(data.Map(numbered(n), drawing))
		if rapid.Bool().Draw(t, "nested") {
			d = optest.Must(data.Zip(numbered(n), optest.Must(data.Subset(d, make([]int, n)))))
		}
		sampler := data.Option(nil)
		if rapid.Bool().Draw(t, "weighted") {
			sampler = data.Weighted(slices.Repeat([]float64{1}, n), n)
		}
		epoch := func(seed int64, number, batch int, options ...data.Option) *data.Epoch {
			l := optest.Must(data.FromDataset(d, append(options, sampler, data.Shuffle(seed))...))
			optest.NoError(t, l.Seek(number, batch))
			return l.Epoch().Reuse()
		}
		want, size := drawn(t, epoch(1, 3, 0)), rapid.IntRange(1, n-1).Draw(t, "batch")
		resumed := epoch(1, 3, 1, data.BatchSize(size), data.Workers(rapid.IntRange(1, 4).Draw(t, "workers")))
		if got := drawn(t, resumed); !slices.Equal(got, want[size:]) {
			t.Fatalf("from the second batch on: %v, want the end of %v", got, want)
		}
		var shared [][2]float64
		for part := range 3 {
			shared = append(shared, drawn(t, epoch(1, 3, 0, data.BatchSize(size)).Shard(part, 3))...)
		}
		if len(shared) != n || slices.ContainsFunc(want, func(s [2]float64) bool { return !slices.Contains(shared, s) }) {
			t.Fatalf("three ranks got %v, want %v", shared, want)
		}
		seen := map[float64]bool{}
		for _, s := range slices.Concat(want, drawn(t, epoch(2, 3, 0)), drawn(t, epoch(1, 4, 0))) {
			seen[s[1]] = true
		}
		if len(seen) != 3*n {
			t.Fatalf("%d draws over seeds and epochs gave %d numbers", 3*n, len(seen))
		}
	})
}

func TestEachMapHasItsOwnRandomNumbers(t *testing.T) {
	generated := optest.Must(data.Generate(3, func(_ int, r *rand.Rand) ([]data.Value, error) { return drawing(nil, r) }))
	twice := optest.Must(data.Map(generated, drawing))
	var all []float64
	for _, v := range optest.Must(optest.Must(data.Zip(twice, twice)).Batch([]int{0, 2})) {
		all = append(all, optest.Floats(v)...)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(all)))) != 8 {
		t.Fatalf("two views of two maps drew %v", all)
	}
}

func TestMapKeepsLayoutsAndTheSource(t *testing.T) {
	words := []data.Value{optest.Of([]float32{1, 2}, 2), optest.Of([]float32{3}, 1)}
	sequences := optest.Must(data.Sequences(words, data.Padding{Lengths: true}))
	for _, on := range optest.Devices() {
		targets := optest.Must(data.Arrays(optest.Must(on.Upload(optest.Of([]float32{5, 6, 7, 8}, 2, 2)))))
		d := optest.Must(data.Map(optest.Must(data.Zip(sequences, targets)), func(s []data.Value, _ *rand.Rand) ([]data.Value, error) {
			s[0].(*tensor.Dense).Float32s()[0] *= 10
			s[2].(*tensor.Dense).Float32s()[1] = 0
			return s, nil
		}))
		for range 2 {
			got := optest.Must(d.Batch([]int{1, 0}))
			optest.Close(t, "the sequences", got[0], optest.Of([]float32{30, 10, 0, 2}, 2, 2), 0)
			optest.Close(t, "the lengths", got[1], optest.Of([]int{1, 2}, 2), 0)
			optest.Close(t, "the targets", got[2], optest.Of([]float32{7, 0, 5, 0}, 2, 2), 0)
		}
	}
	batches(t, optest.Must(data.FromDataset(optest.Must(data.Map(numbered(5))), data.BatchSize(2))).Epoch())
}

func TestMapNamesTheSampleThatFails(t *testing.T) {
	for want, sample := range map[string]func(i int) ([]data.Value, error){
		"sample 2: broken":  func(int) ([]data.Value, error) { return nil, errors.New("broken") },
		"sample 2: array 0": func(int) ([]data.Value, error) { return []data.Value{nil}, nil },
		"no arrays":         func(int) ([]data.Value, error) { return nil, nil },
		"must be alike":     func(i int) ([]data.Value, error) { return []data.Value{optest.Random32(1, i)}, nil },
	} {
		d := optest.Must(data.Generate(9, func(i int, _ *rand.Rand) ([]data.Value, error) { return sample(i) }))
		_, err := d.Batch([]int{2, 3})
		optest.WantError(t, err, want)
	}
}

// meeting returns from a call only once three are under way.
type meeting struct{ arrived sync.WaitGroup }

func (*meeting) Len() int { return 3 }

func (m *meeting) Batch(samples []int) ([]data.Value, error) {
	m.arrived.Done()
	m.arrived.Wait()
	return numbered(3).Batch(samples)
}

func TestWorkersGatherAtOnceAndDeliverInOrder(t *testing.T) {
	var d meeting
	d.arrived.Add(3)
	got := batches(t, optest.Must(data.FromDataset(&d, data.BatchSize(1), data.Workers(3))).Epoch())
	if !slices.Equal(slices.Concat(got...), upTo(3)) {
		t.Fatalf("got the batches %v", got)
	}
}

func TestWeightedDrawsByWeight(t *testing.T) {
	const draws = 8000
	weights, counts := []float64{0, 1, 0, 3, 4, 0}, make([]float64, 6)
	loader := optest.Must(data.FromDataset(numbered(6), data.Weighted(weights, draws), data.BatchSize(500)))
	for e := loader.Epoch(); e.Next(); {
		for _, s := range ints(e.Batch()[0]) {
			counts[s]++
		}
	}
	for i, w := range weights {
		if want := draws * w / 8; math.Abs(counts[i]-want) > 4*math.Sqrt(want) {
			t.Errorf("weights %v gave the counts %v", weights, counts)
		}
	}
	other := optest.Must(data.FromDataset(numbered(6), data.Weighted([]float64{1, 1, 0, 3, 4, 0}, draws), data.BatchSize(500)))
	if optest.Must(other.Outline()) == optest.Must(loader.Outline()) {
		t.Error("other weights have the same outline")
	}
	for want, weights := range map[string][]float64{"1 weights for 2": {1}, "weight NaN": {1, math.NaN()}, "are 0": {0, 0}} {
		_, err := data.FromDataset(numbered(2), data.Weighted(weights, 2))
		optest.WantError(t, err, want)
	}
}

func TestBalanceReadsOnlyTheClasses(t *testing.T) {
	unread := optest.Must(data.Generate(5, func(int, *rand.Rand) ([]data.Value, error) { return nil, errors.New("read") }))
	classes := optest.Must(data.Arrays(optest.Must(onehot.FromIndices([]int{2, 0, 2, 2, 0}, 3))))
	d := optest.Must(data.Subset(optest.Must(data.Map(optest.Must(data.Zip(unread, classes)), drawing)), []int{0, 1, 2}))
	if got := optest.Must(data.Balance(d)); !slices.Equal(got, []float64{0.5, 1, 0.5}) {
		t.Fatalf("got the weights %v", got)
	}
}
