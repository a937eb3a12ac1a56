package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

type kind int

const (
	temporary kind = iota // in the arena, or on the Go heap if its type is not plain
	input
	output
	constant
)

// storage is memory that holds one array, its views, and whatever overwrites it in place.
type storage struct {
	kind    kind
	index   int           // of an input or output
	buffer  kernel.Buffer // of a constant
	growing bool          // an input whose size the plan does not know

	dtype       kernel.Dtype
	len         int
	from, until int // the first and last steps that use it
	start       int // in the arena, in bytes
}

// place is where a node's value is. It is zero for an absent operand.
type place struct {
	*storage
	elem        kernel.Dtype
	offset, len int // in elements
}

func whole(s *storage, spec array.Spec) place { return place{s, spec.Dtype, 0, spec.Len()} }

func (p place) view(offset int, spec array.Spec) place {
	return place{p.storage, p.elem, p.offset + offset, spec.Len()}
}

// alignment suits both cache lines and GPU libraries.
const alignment = 256

func (s *storage) size() int {
	return ints.RoundUp(s.len*int(s.dtype.Size()), alignment)
}

// layOut gives each temporary the smallest gap in the arena that is free for its
// lifetime, and returns the arena's size. storages is in order of first use.
func layOut(storages []*storage) (bytes int) {
	placed := slices.DeleteFunc(slices.Clone(storages), func(s *storage) bool {
		return s.kind != temporary || s.len == 0 || !dtype.IsPlain(s.dtype)
	})
	expiring := slices.SortedStableFunc(slices.Values(placed), func(a, b *storage) int { return cmp.Compare(a.until, b.until) })
	free := gaps{{0, math.MaxInt}}
	for _, s := range placed {
		for ; expiring[0].until < s.from; expiring = expiring[1:] {
			free.give(expiring[0].start, expiring[0].size())
		}
		s.start = free.take(s.size())
		bytes = max(bytes, s.start+s.size())
	}
	return bytes
}

// gaps is the free parts of an arena, in order. The last has no end.
type gaps []gap

type gap struct{ start, end int }

func (g *gaps) take(size int) (start int) {
	all, best := *g, len(*g)-1
	for i, candidate := range all {
		if room := candidate.end - candidate.start; room >= size && room < all[best].end-all[best].start {
			best = i
		}
	}
	start = all[best].start
	if all[best].start += size; all[best].start == all[best].end {
		*g = slices.Delete(all, best, best+1)
	}
	return start
}

func (g *gaps) give(start, size int) {
	all, freed := *g, gap{start, start + size}
	from, _ := slices.BinarySearchFunc(all, start, func(other gap, start int) int { return cmp.Compare(other.start, start) })
	to := from
	if all[to].start == freed.end {
		freed.end, to = all[to].end, to+1
	}
	if from > 0 && all[from-1].end == start {
		freed.start, from = all[from-1].start, from-1
	}
	*g = slices.Replace(all, from, to, freed)
}
