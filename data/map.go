package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn/internal/fail"
)

// Transform changes one sample, whose arrays are on the host and have no axis of samples. It may change
// them and the list in place. It runs on several cores at once, and takes all its randomness from r.
type Transform func(sample []Value, r *rand.Rand) ([]Value, error)

// Map returns the samples of d after each transform in turn. The loader's seed, the epoch and the sample fix
// the random numbers, so they depend on neither the batches, the cores nor the ranks, and a fit resumes to
// the same bits. Outside a loader, the seed and the epoch are 0.
func Map(d Dataset, transforms ...Transform) (_ Dataset, err error) {
	defer fail.Guard("map", &err)
	if i := slices.IndexFunc(transforms, func(t Transform) bool { return t == nil }); i >= 0 {
		return nil, fmt.Errorf("transform %d is nil", i)
	}
	transforms = slices.Clone(transforms)
	content := []any{d, []int{len(transforms)}}
	mapped := loose(lengthOf(d), sampleAxis(d), content, func(within *batch, samples selection) pieces {
		given := cut(d, within, samples)
		return randomly(within, samples, func(i int, r *rand.Rand) []piece {
			before := given(i)
			sample := make([]Value, len(before))
			for j, a := range before {
				sample[j] = valueOf(a.Array)
			}
			for _, transform := range transforms {
				sample = fail.Must(transform(sample, r))
			}
			return piecesOf(sample, before)
		})
	})
	mapped.targets = d
	return mapped, nil
}

// Generate returns a dataset of n samples that a function reads, decodes or makes up, on several cores at once.
// Their arrays have no axis of samples. r is as in [Map].
func Generate(n int, sample func(i int, r *rand.Rand) ([]Value, error)) (_ Dataset, err error) {
	defer fail.Guard("generate", &err)
	if n < 1 || sample == nil {
		return nil, fmt.Errorf("want a function and at least 1 sample, got %d", n)
	}
	return loose(n, 0, nil, func(within *batch, samples selection) pieces {
		return randomly(within, samples, func(i int, r *rand.Rand) []piece {
			return piecesOf(fail.Must(sample(samples.list()[i], r)), nil)
		})
	}), nil
}

// randomly gives each sample its random numbers, and names it in errors.
func randomly(within *batch, samples selection, sample func(i int, r *rand.Rand) []piece) pieces {
	within.maps++
	stream := within.maps
	return func(i int) (made []piece) {
		var key [32]byte
		for at, part := range []int64{samples.order.seed, int64(samples.order.epoch), int64(samples.draws()[i]), int64(stream)} {
			binary.LittleEndian.PutUint64(key[8*at:], uint64(part))
		}
		if err := fail.Try(func() { made = sample(i, rand.New(rand.NewChaCha8(key))) }); err != nil {
			fail.With("sample %d: %w", samples.list()[i], err)
		}
		return made
	}
}

// piecesOf copies the arrays, which their maker may share among samples. Each keeps the axis of the one it replaces.
func piecesOf(sample []Value, before []piece) []piece {
	if len(sample) == 0 {
		fail.With("it has no arrays")
	}
	all := make([]piece, len(sample))
	for i, v := range sample {
		a := hostArray(i, v)
		all[i].Array = fail.Must(a.CopyTo(a.Backend))
		if i < len(before) && before[i].axis <= a.Rank() {
			all[i].axis = before[i].axis
		}
	}
	return all
}

// On applies t to each of the given arrays of a sample by itself, with the same random numbers:
// On(RandomFlip(), 0, 1) flips an image and its mask together.
func On(t Transform, arrays ...int) Transform {
	arrays = slices.Clone(arrays)
	return func(sample []Value, r *rand.Rand) (_ []Value, err error) {
		defer fail.Recover(&err)
		if t == nil || len(arrays) == 0 || r == nil {
			return nil, errors.New("data.On wants a transform, at least one array and random numbers")
		}
		start := rand.NewPCG(r.Uint64(), r.Uint64())
		for _, i := range arrays {
			if i < 0 || i >= len(sample) {
				return nil, fail.Index.Errorf("data.On: there is no array %d among %d", i, len(sample))
			}
			changed := fail.Must(t([]Value{sample[i]}, rand.New(new(*start))))
			if len(changed) != 1 {
				return nil, fmt.Errorf("data.On: the transform made %d arrays of one", len(changed))
			}
			sample[i] = changed[0]
		}
		return sample, nil
	}
}
