package data_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
)

func TestShardsMakeUpEachBatch(t *testing.T) {
	property.Check(t, 300, func(t *rapid.T) {
		n, count := rapid.IntRange(1, 30).Draw(t, "samples"), rapid.IntRange(1, 6).Draw(t, "parts")
		size := rapid.IntRange(1, n).Draw(t, "batch size")
		options := []data.Option{data.BatchSize(size), data.Shuffle(1), data.Prefetch(rapid.IntRange(0, 2).Draw(t, "prefetch"))}
		if rapid.Bool().Draw(t, "drop last") {
			options = append(options, data.DropLast())
		}
		loader := optest.Must(data.FromDataset(optest.Must(data.Arrays(optest.Random(1, n))), options...))
		first := rapid.IntRange(0, loader.Len()-1).Draw(t, "first batch")
		start := func() *data.Epoch {
			optest.NoError(t, loader.Seek(2, first))
			return loader.Epoch().Reuse()
		}
		whole, shards := start(), make([]*data.Epoch, count)
		for part := range shards {
			shards[part] = start().Shard(part, count)
		}
		for whole.Next() {
			var joined []float64
			want := optest.Floats(whole.Batch()[0])
			for part, e := range shards {
				if !e.Next() {
					t.Fatalf("part %d ended early with %v", part, e.Err())
				}
				var got []float64
				if len(e.Batch()) > 0 {
					got = optest.Floats(e.Batch()[0])
				}
				even, lonely := len(got) == size/count || len(got) == size/count+1, len(got) == 1 && len(want) > 1
				if joined = append(joined, got...); len(want) == size && !even || len(want) < size && lonely {
					t.Fatalf("part %d has %d of %d samples", part, len(got), len(want))
				}
			}
			if !slices.Equal(joined, want) {
				t.Fatalf("the parts hold %v, want %v", joined, want)
			}
		}
		if slices.ContainsFunc(shards, (*data.Epoch).Next) {
			t.Fatalf("a part has a batch too many")
		}
	})
}

func TestABadShardIsAnError(t *testing.T) {
	loader := optest.Must(data.FromDataset(optest.Must(data.Arrays(optest.Random(1, 4)))))
	for _, e := range []*data.Epoch{loader.Epoch().Shard(2, 2), loader.Epoch().Shard(0, 0), loader.Epoch().Shard(0, 2).Shard(0, 2)} {
		if e.Next() {
			t.Fatal("it has a batch")
		}
		optest.WantError(t, e.Err(), "cannot take part")
	}
}
