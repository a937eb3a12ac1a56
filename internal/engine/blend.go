package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Pairing is the parameters of one network, each with its namesake in another.
type Pairing struct {
	pairs         []pair
	locks, writes weightLocks // all, and those of the destinations
}

type pair struct {
	name     string
	dst, src *Param
}

// Pair matches parameters by name. It leaves out those that both networks share.
func Pair(dst, src []Named) *Pairing {
	sources, all := make(map[string]*Param, len(src)), new(Pairing)
	for _, p := range src {
		sources[p.Name] = p.Param
	}
	sourceOf := make(map[*Param]*Param, len(dst))
	for _, p := range dst {
		from := sources[p.Name]
		checkPair(p, from)
		if earlier := sourceOf[p.Param]; earlier != nil && earlier != from {
			fail.With("parameter %s is tied to another in the destination, but not in the source", p.Name)
		} else if earlier == nil && from != p.Param {
			all.pairs = append(all.pairs, pair{p.Name, p.Param, from})
			all.locks, all.writes = all.locks.with(p.Param.lock).with(from.lock), all.writes.with(p.Param.lock)
		}
		sourceOf[p.Param] = from
		delete(sources, p.Name)
	}
	for _, p := range src {
		if sources[p.Name] != nil {
			fail.With("parameter %s is not in the destination", p.Name)
		}
	}
	for _, p := range all.pairs {
		if sourceOf[p.src] != nil {
			fail.With("the source's parameter %s is also in the destination, under another name", p.name)
		}
	}
	if len(all.pairs) == 0 && len(dst) > 0 {
		fail.With("the two share all their parameters; build new layers for the second")
	}
	return all
}

func checkPair(dst Named, src *Param) {
	switch {
	case dst.Param == nil || src == nil:
		fail.With("parameter %s is nil, or not in the source", dst.Name)
	case dst.Param.lock == nil || src.lock == nil:
		fail.With("parameter %s has no values until nn.NewModel is called on its layer", dst.Name)
	case !slices.Equal(dst.Param.Shape, src.Shape):
		fail.Shape.With("parameter %s has shape %v, but %v in the source", dst.Name, dst.Param.Shape, src.Shape)
	}
	if to, from := dst.Param.value.Dtype, src.value.Dtype; to != from && (!dtype.IsFloat(to) || !dtype.IsFloat(from)) {
		fail.Type.With("parameter %s is %v, but %v in the source", dst.Name, to.Type, from.Type)
	}
}

// Blend moves each destination a share of the way to its source. A share of 1 copies the bits.
// Counters, and statistics that start infinite, are always copied.
func (all *Pairing) Blend(share float64) {
	if inRange := share >= 0 && share <= 1; !inRange {
		fail.With("the share is %v, want 0 to 1", share)
	}
	if share == 0 {
		return
	}
	for _, lock := range all.locks {
		if slices.Contains(all.writes, lock) {
			lock.Lock()
			defer lock.Unlock()
		} else {
			lock.RLock()
			defer lock.RUnlock()
		}
	}
	for _, b := range all.batches(share) {
		copyEach(b.on, b.copies)
		if len(b.blends) > 0 {
			// With g - w for its gradient and a negative rate, SGD is w += share·(g - w): one pass, in one launch.
			lerp := kernel.Coefficients{Rate: -share, Decay: -1, Shrink: 1}
			fail.Check(kernel.Run(b.on, kernel.SolverStep{Rule: kernel.SGD, Coefficients: lerp, Slots: b.blends}))
		}
	}
	for _, p := range all.pairs {
		p.dst.Changed()
	}
}

// blendBatch is the work on one device and in one type.
type blendBatch struct {
	on     *kernel.Backend
	dtype  kernel.Dtype
	copies []kernel.Copy
	blends []kernel.Slot
}

// batches does all that can be refused.
func (all *Pairing) batches(share float64) (batches []blendBatch) {
	for _, p := range all.pairs {
		dst := p.dst.Current()
		if dst.IsEmpty() {
			continue
		}
		at := slices.IndexFunc(batches, func(b blendBatch) bool { return b.on == dst.Backend && b.dtype == dst.Dtype })
		if at < 0 {
			at, batches = len(batches), append(batches, blendBatch{on: dst.Backend, dtype: dst.Dtype})
		}
		switch b, isFloat := &batches[at], dtype.IsFloat(dst.Dtype); {
		case share == 1 || p.src.Statistic && (p.src.StartsInfinite || !isFloat):
			b.copies = append(b.copies, kernel.Copy{Dst: dst.Buffer, Src: p.source().Buffer})
		case isFloat:
			b.blends = append(b.blends, kernel.Slot{W: dst.Buffer, G: p.source().Buffer})
		default:
			fail.Type.With("parameter %s is %v, but only floats can be averaged", p.name, dst.Dtype.Type)
		}
	}
	return batches
}

// source returns its values with the device, type and layout of the destination.
func (p pair) source() array.Array {
	a, like := p.src.Current(), p.dst.value
	if a.Dtype != like.Dtype || p.src.Transposed != p.dst.Transposed {
		a = p.dst.flipped(p.dst.imported(p.src.Export(a)))
	}
	return fail.Must(a.On(like.Backend))
}
