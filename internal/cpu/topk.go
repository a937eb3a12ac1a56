package cpu

import (
	"math"
	"math/bits"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// candidate is a class with a key that is lower for a better score.
type candidate struct {
	key   uint64
	class int
}

// keyOf gives every NaN the lowest key, and the two zeros the same one.
func keyOf[T kernel.Float](score T) uint64 {
	if math.IsNaN(float64(score)) {
		return 0
	}
	raw := math.Float64bits(float64(score) + 0)
	return raw ^ ^uint64(int64(raw)>>63)>>1
}

func topK[T kernel.Float](k kernel.TopK) error {
	x, index, values := kernel.Elems[T](k.X), kernel.Elems[int](k.Index), kernel.Elems[T](k.Values)
	pool.For(len(x)/k.Classes, moveGrain/(k.Classes+64*k.K), func(from, to int) {
		room := k.K
		if k.K > insertionLimit {
			room = min(k.Classes, 4*k.K)
		}
		loan := pool.Borrow[candidate](2 * room)
		defer loan.Return()
		for r := from; r < to; r++ {
			row := x[r*k.Classes:][:k.Classes]
			for i, c := range bestOf(row, k.K, loan.Data[:0:room], loan.Data[room:]) {
				index[r*k.K+i], values[r*k.K+i] = c.class, row[c.class]
			}
		}
	})
	return nil
}

// insertionLimit is the longest list that insertion keeps in order faster than a radix sort.
const insertionLimit = 64

// bestOf returns the k best of row, in order. It keeps the classes that beat the worst of the
// k best so far, and cuts them back to k when kept is full. spare is as large as kept.
func bestOf[T kernel.Float](row []T, k int, kept, spare []candidate) []candidate {
	if k > insertionLimit && len(row) >= 2*k {
		if likely := aboveEstimate(row, k, kept, spare); len(likely) >= k {
			sortCandidates(likely, spare)
			return likely[:k]
		}
	}
	for class, score := range row[:cap(kept)] {
		kept = append(kept, candidate{keyOf(score), class})
	}
	next := len(kept)
	sortCandidates(kept, spare)
	kept = kept[:k]
	const block = 64
	for bar := row[kept[k-1].class]; next < len(row) && kept[k-1].key > 0; next += block {
		scores := row[next:min(next+block, len(row))]
		if vec.Max(scores) <= bar {
			continue
		}
		for i, score := range scores {
			switch {
			case score <= bar:
				continue
			case k == cap(kept):
				if key := keyOf(score); key < kept[k-1].key {
					insert(kept, candidate{key, next + i})
				}
			default:
				if kept = append(kept, candidate{keyOf(score), next + i}); len(kept) == cap(kept) {
					sortCandidates(kept, spare)
					kept = kept[:k]
				}
			}
			bar = row[kept[k-1].class]
		}
	}
	if len(kept) > k {
		sortCandidates(kept, spare)
	}
	return kept[:k]
}

// aboveEstimate returns the classes that reach a score which, going by a sample, a few more than k do.
// It returns none if kept cannot hold them.
func aboveEstimate[T kernel.Float](row []T, k int, kept, spare []candidate) []candidate {
	const hits = 24 // the best k that the sample is expected to have
	for class := 0; class < len(row) && len(kept) < cap(kept); class += k / hits {
		kept = append(kept, candidate{keyOf(row[class]), class})
	}
	if len(kept) == cap(kept) {
		return nil
	}
	sortCandidates(kept, spare)
	bar, n := row[kept[hits*3/2].class], 0
	kept = kept[:cap(kept)]
	for class, score := range row {
		if n == len(kept) {
			return nil
		}
		kept[n].class = class
		n += 1 - oneIf(score < bar) // which keeps NaN
	}
	for i, c := range kept[:n] {
		kept[i].key = keyOf(row[c.class])
	}
	return kept[:n]
}

// insert puts c into a sorted list, after its equals, in place of the last element.
func insert(list []candidate, c candidate) {
	at := len(list) - 1
	for ; at > 0 && list[at-1].key > c.key; at-- {
		list[at] = list[at-1]
	}
	list[at] = c
}

// sortCandidates is a stable radix sort from the highest bit that differs, which has no
// comparisons to mispredict until the lists are short.
func sortCandidates(list, spare []candidate) {
	if len(list) <= insertionLimit {
		for i := 1; i < len(list); i++ {
			insert(list[:i+1], list[i])
		}
		return
	}
	low, high := list[0].key, list[0].key
	for _, c := range list {
		low, high = min(low, c.key), max(high, c.key)
	}
	if low == high {
		return
	}
	shift := max(bits.Len64(high-low)-8, 0) & 63
	var ends [256]int
	for _, c := range list {
		ends[uint8((c.key-low)>>shift)]++
	}
	start := 0
	for i, n := range &ends {
		ends[i], start = start, start+n
	}
	for _, c := range list {
		end := &ends[uint8((c.key-low)>>shift)]
		spare[*end] = c
		*end++
	}
	copy(list, spare[:len(list)])
	start = 0
	for _, end := range &ends {
		if end-start > 1 {
			sortCandidates(list[start:end], spare)
		}
		start = end
	}
}
