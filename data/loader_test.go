package data_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
	"github.com/nn/nn/onehot"
)

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func ints(v data.Value) (all []int) {
	for _, f := range optest.Floats(v) {
		all = append(all, int(f))
	}
	return all
}

// numbered has each sample's number as an int, twice as floats, and as a class.
func numbered(n int) data.Dataset {
	pairs := make([]float32, 2*n)
	for i := range pairs {
		pairs[i] = float32(i / 2)
	}
	return optest.Must(data.Arrays(optest.Of(upTo(n), n), optest.Of(pairs, n, 2), optest.Must(onehot.FromIndices(upTo(n), n))))
}

// batches returns the samples of each batch, checking that its arrays agree.
func batches(t optest.T, e *data.Epoch) (all [][]int) {
	for e.Next() {
		b := e.Batch()
		samples := ints(b[0])
		if _, hot := b[2].(*onehot.Array); !hot || !slices.Equal(ints(b[2]), samples) || !slices.Equal(slices.Compact(ints(b[1])), samples) {
			t.Fatalf("the arrays of a batch disagree: %v", b)
		}
		all = append(all, samples)
	}
	optest.NoError(t, e.Err())
	return all
}

func TestEpochCoversEachSampleOnce(t *testing.T) {
	property.Check(t, 100, func(t *rapid.T) {
		n, size := rapid.IntRange(1, 40).Draw(t, "samples"), rapid.IntRange(1, 45).Draw(t, "size")
		options, want := []data.Option{data.BatchSize(size), data.Shuffle(3)}, n
		if size <= n && rapid.Bool().Draw(t, "drop last") {
			options, want = append(options, data.DropLast()), n/size*size
		}
		if rapid.Bool().Draw(t, "bucket") {
			options = append(options, data.Bucket(upTo(n)))
		}
		plain := batches(t, optest.Must(data.FromDataset(numbered(n), options...)).Epoch())
		seen := slices.Compact(slices.Sorted(slices.Values(slices.Concat(plain...))))
		if len(seen) != want || len(slices.Concat(plain...)) != want || len(plain) != (want+size-1)/size {
			t.Fatalf("batches are %v", plain)
		}
		ahead := optest.Must(data.FromDataset(numbered(n), append(options, data.Prefetch(rapid.IntRange(0, 3).Draw(t, "prefetch")))...))
		if got := batches(t, ahead.Epoch().Reuse()); !slices.EqualFunc(got, plain, slices.Equal) || ahead.Len() != len(plain) {
			t.Fatalf("with reuse and prefetch, batches are %v, want %v", got, plain)
		}
	})
}

func TestEpochsAreIndependentAndCanBeSought(t *testing.T) {
	loader := optest.Must(data.FromDataset(numbered(20), data.BatchSize(5), data.Shuffle(1)))
	var outer []data.Value
	var inner [][][]int
	for b, err := range loader.All() {
		optest.NoError(t, err)
		outer, inner = append(outer, b[0]), append(inner, batches(t, loader.Epoch()))
	}
	if slices.Equal(inner[0][0], inner[1][0]) {
		t.Fatalf("two epochs both start with %v", inner[0][0])
	}
	optest.NoError(t, loader.Seek(0, 1))
	for i, want := range batches(t, loader.Epoch()) {
		if got := ints(outer[1+i]); !slices.Equal(got, want) {
			t.Fatalf("batch %d of the outer loop is %v, want %v", 1+i, got, want)
		}
	}
}

type custom struct {
	calls, active atomic.Int32
	fail          func(first int)
}

var errBroken = errors.New("broken sample")

func (*custom) Len() int { return 100 }

func (c *custom) Batch(samples []int) ([]data.Value, error) {
	c.calls.Add(1)
	defer c.active.Add(-1)
	if c.active.Add(1) > 1 || samples[0] == 50 && c.fail == nil {
		return nil, errBroken
	}
	if c.fail != nil {
		c.fail(samples[0])
	}
	return []data.Value{optest.Of(samples, len(samples))}, nil
}

func TestUsersDatasetWithPrefetch(t *testing.T) {
	start := func(d *custom) *data.Epoch {
		return optest.Must(data.FromDataset(d, data.BatchSize(10), data.Prefetch(2))).Epoch()
	}
	e, good := start(new(custom)), 0
	for ; e.Next(); good++ {
		if got := ints(e.Batch()[0])[0]; got != 10*good {
			t.Fatalf("batch %d starts at %d", good, got)
		}
	}
	if good != 5 || !errors.Is(e.Err(), errBroken) {
		t.Fatalf("got %d batches and then %v", good, e.Err())
	}

	stopped := new(custom)
	e = start(stopped)
	e.Next()
	if e.Close(); e.Err() != nil || e.Next() || e.Err() == nil || stopped.active.Load() != 0 || stopped.calls.Load() > 3 {
		t.Fatalf("after Close there are %d calls, %d active", stopped.calls.Load(), stopped.active.Load())
	}

	e = start(&custom{fail: func(int) { panic("no such file") }})
	e.Next()
	optest.WantError(t, e.Err(), "batch 0", "panic", "no such file")

	e = start(&custom{fail: func(int) { runtime.Goexit() }}) // as t.Fatal does
	e.Next()
	optest.WantError(t, e.Err(), "batch 0", "runtime.Goexit")
}

func TestSplitIsSeededAndDisjoint(t *testing.T) {
	deal := func(seed int64) (parts [][]int) {
		for _, d := range optest.Must(data.Split(numbered(10), seed, 0.7, 0.2, 0.1)) {
			parts = append(parts, slices.Concat(batches(t, optest.Must(data.FromDataset(d, data.BatchSize(3))).Epoch())...))
			if got := ints(optest.Must(d.Batch([]int{0}))[0]); got[0] != parts[len(parts)-1][0] {
				t.Fatalf("Batch gives %v", got)
			}
		}
		return parts
	}
	parts := deal(1)
	all := slices.Concat(parts...)
	if len(parts[0]) != 7 || len(parts[1]) != 2 || !slices.Equal(slices.Sorted(slices.Values(all)), upTo(10)) ||
		!slices.Equal(all, slices.Concat(deal(1)...)) || slices.Equal(all, slices.Concat(deal(2)...)) {
		t.Fatalf("parts are %v", parts)
	}
}

func wantBatch(t *testing.T, got []data.Value, want ...*tensor.Dense) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("the batch has %d arrays, want %d", len(got), len(want))
	}
	for i, v := range got {
		if shape := v.Shape(); !slices.Equal(ints(v), want[i].Ints()) || !slices.Equal(shape[:want[i].Dims()], want[i].Shape()) {
			t.Fatalf("array %d is %v of shape %v, want %v", i, ints(v), shape, want[i])
		}
	}
}

func TestSequencesArePadded(t *testing.T) {
	for _, d := range optest.Devices() {
		var hot, dense []data.Value
		for _, s := range [][]int{{1}, {2, 3, 4}, {5, 6}} {
			hot = append(hot, optest.Must(optest.Must(onehot.FromIndices(s, 9)).To(d)))
			dense = append(dense, optest.Must(d.Upload(optest.Of(s, len(s)))))
		}
		both := optest.Must(data.Zip(optest.Must(data.Sequences(hot, data.Padding{With: 8, Lengths: true})),
			optest.Must(data.Sequences(dense, data.Padding{With: -1, Layout: data.BatchFirst}))))
		wantBatch(t, optest.Must(both.Batch([]int{2, 0})), optest.Of([]int{5, 1, 6, 8}, 2, 2), optest.Of([]int{2, 1}, 2), optest.Of([]int{5, 6, 1, -1}, 2, 2))
		if got := data.Lengths(hot); !slices.Equal(got, []int{1, 3, 2}) {
			t.Fatalf("lengths are %v", got)
		}
	}
}

func TestBucketsHoldSimilarLengths(t *testing.T) {
	loader := optest.Must(data.FromDataset(numbered(200), data.BatchSize(10), data.Shuffle(1), data.Bucket(upTo(200))))
	var firsts []int
	for _, b := range batches(t, loader.Epoch()) {
		if firsts = append(firsts, b[0]); slices.Max(b)-slices.Min(b) != 9 {
			t.Fatalf("a batch has lengths %v", b)
		}
	}
	if slices.IsSorted(firsts) {
		t.Fatal("the batches come in order of length")
	}
}

func TestWindowsStreamsAndOtherAxes(t *testing.T) {
	text := optest.Must(onehot.FromIndices(upTo(10), 10))
	windows := optest.Must(data.Windows(text, 3, 2, data.StepsFirst))
	if windows.Len() != 4 {
		t.Fatalf("there are %d windows", windows.Len())
	}
	wantBatch(t, optest.Must(windows.Batch([]int{3, 0})), optest.Of([]int{6, 0, 7, 1, 8, 2}, 3, 2), optest.Of([]int{7, 1, 8, 2, 9, 3}, 3, 2))

	e := optest.Must(data.Streams(text, 2, 2, data.BatchFirst)).Epoch()
	e.Next()
	wantBatch(t, e.Batch(), optest.Of([]int{0, 1, 4, 5}, 2, 2), optest.Of([]int{1, 2, 5, 6}, 2, 2))
	e.Next()
	wantBatch(t, e.Batch(), optest.Of([]int{2, 3, 6, 7}, 2, 2), optest.Of([]int{3, 4, 7, 8}, 2, 2))

	columns := optest.Must(data.ArraysAlong(1, optest.Of(upTo(6), 2, 3)))
	wantBatch(t, optest.Must(columns.Batch([]int{2, 0})), optest.Of([]int{2, 0, 5, 3}, 2, 2))
}

func TestBadInput(t *testing.T) {
	refused := func(_ any, err error) func(...string) {
		return func(parts ...string) { t.Helper(); optest.WantError(t, err, parts...) }
	}
	x, text := optest.Random32(1, 5, 2), optest.RandomOneHot(1, 4, 6)
	refused(data.NewLoader(x, text))("array 1 has 6 samples but array 0 has 5")
	refused(data.NewLoader(x, nil))("array 1", "nil")
	refused(data.NewLoader(x, x, data.BatchSize(0)))("batch size is 0")
	refused(data.NewLoader(x, x, data.BatchSize(6), data.DropLast()))("6", "5 samples")
	refused(data.NewLoader(x, x, data.Prefetch(-1)))("prefetch is -1")
	refused(data.NewLoader(x, x, data.Bucket(nil)))("0 bucket lengths for 5")
	refused(data.FromDataset(nil))("nil")
	refused(data.Arrays(optest.RandomOneHot(1, 4)))("one-hot [4]", "no axis 0")
	refused(numbered(3).Batch([]int{3}))("sample 3", "[0, 3)")
	refused(data.Split(numbered(3), 1, 0.5, 0.4))("0.9")
	refused(data.Split(numbered(3), 1, 0.9, 0.1))("empty")
	refused(data.Sequences([]data.Value{x, text}, data.Padding{}))("sequence 1", "[6 4]", "[5 2]")
	refused(data.Sequences([]data.Value{text}, data.Padding{With: 4}))("pad with 4")
	refused(data.Windows(text, 6, 1, data.StepsFirst))("6 steps", "sequence of 6")
	refused(data.Streams(text, 3, 2, data.StepsFirst))("3 streams", "2 windows")
}

func ExampleNewLoader() {
	features := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(5, 8))
	labels, _ := onehot.FromIndices([]int{0, 2, 1, 1, 0}, 3)
	loader, _ := data.NewLoader(features, labels, data.BatchSize(3), data.Shuffle(1))
	for batch, err := range loader.All() {
		fmt.Println(batch[0].Shape(), batch[1].Shape(), err)
	}
	// Output:
	// (3, 8) (3, 3) <nil>
	// (2, 8) (2, 3) <nil>
}

func TestPaddingMustFitTheType(t *testing.T) {
	for _, with := range []float64{-100, 0.5, 256} {
		_, err := data.Sequences([]data.Value{tensor.New(tensor.WithBacking([]uint8{1, 2}))}, data.Padding{With: with})
		optest.WantError(t, err, "cannot pad", "uint8")
	}
}

func TestEveryOrderIsEquallyLikely(t *testing.T) {
	loader, counts := optest.Must(data.FromDataset(numbered(3), data.Shuffle(1))), map[string]int{}
	for range 6000 {
		counts[fmt.Sprint(batches(t, loader.Epoch()))]++
	}
	for _, n := range counts {
		if n < 900 || n > 1100 { // 3.5 standard deviations
			t.Fatalf("the orders came %v times", counts)
		}
	}
}

// reusing writes each batch over the last.
type reusing struct{ buffer [4]int }

func (*reusing) Len() int { return 40 }

func (r *reusing) Batch(samples []int) ([]data.Value, error) {
	return []data.Value{tensor.New(tensor.WithBacking(r.buffer[:copy(r.buffer[:], samples)]))}, nil
}

func TestADatasetMayReuseItsBuffer(t *testing.T) {
	for ahead := range 4 {
		loader := optest.Must(data.FromDataset(new(reusing), data.BatchSize(4), data.Prefetch(ahead)))
		var kept []data.Value
		for batch, err := range loader.All() {
			optest.NoError(t, err)
			kept = append(kept, batch[0])
			var got []int
			for e := loader.Epoch().Reuse(); e.Next(); {
				got = append(got, ints(e.Batch()[0])...)
			}
			if !slices.Equal(got, upTo(40)) {
				t.Fatalf("with Prefetch(%d), an inner loop has %v", ahead, got)
			}
		}
		for i, batch := range kept {
			if got := ints(batch); !slices.Equal(got, upTo(40)[4*i:][:4]) {
				t.Fatalf("with Prefetch(%d), batch %d is %v", ahead, i, got)
			}
		}
	}
}
