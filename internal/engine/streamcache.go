package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

const leastCapacity = 32

// cacheSpec is what a layer asks of a cache.
type cacheSpec struct {
	array.Spec     // [batch, heads, 1, depth]
	window     int // if above 0, a step reads only so many, its own included
}

// stepCache is [batch, heads, capacity, depth]. Each head starts with the latest steps of its sequence.
type stepCache struct {
	array.Array
	window int
}

// caches is those of a stream. All that have one window hold the same steps.
type caches struct {
	all  []stepCache     // in the order that graphs ask for them
	held map[int][]int32 // by window, the steps of each sequence
}

// start empties the caches, and keeps the memory of those that suit the specs.
func (c *caches) start(specs []cacheSpec, batch int) {
	c.all, c.held = append(c.all, make([]stepCache, len(specs))...)[:len(specs)], map[int][]int32{}
	for i, spec := range specs {
		if !c.all[i].suits(spec.Spec) {
			c.all[i].Free()
			c.all[i].Array = array.Array{}
		}
		c.all[i].window, c.held[spec.window] = spec.window, make([]int32, batch)
	}
}

func (c stepCache) suits(spec array.Spec) bool {
	return c.Dtype == spec.Dtype && c.Shape[0] == spec.Shape[0] && c.Shape[1] == spec.Shape[1] && c.Shape[3] == spec.Shape[3]
}

// check fails unless the caches were started for these specs.
func (c *caches) check(specs []cacheSpec) {
	if len(c.all) != len(specs) {
		fail.With("the stream holds %d caches, but the model now needs %d; call Reset", len(c.all), len(specs))
	}
	for i, spec := range specs {
		if old := c.all[i]; !old.suits(spec.Spec) || old.window != spec.window {
			fail.Shape.With("the stream's cache is %v with a window of %d, but the model now needs %d heads of %d "+
				"with a window of %d; call Reset", old.Spec, old.window, spec.Shape[1], spec.Shape[3], spec.window)
		}
	}
}

// makeRoom has each cache fit so many more steps of each sequence. It loses none that a later step can see.
func (c *caches) makeRoom(on *kernel.Backend, specs []cacheSpec, counts []int32) {
	for window, held := range c.held {
		for b, steps := range held {
			// Moving no more steps than are dropped costs one copy for each, and keeps the two ranges apart.
			if seen := window - 1; window > 0 && int(steps)-seen >= max(seen, leastCapacity) {
				c.keepLatest(window, b, seen)
			}
		}
	}
	for i, spec := range specs {
		old, held, needed, capacity := c.all[i].Array, c.held[spec.window], 1, 0
		for b, count := range counts {
			needed = max(needed, int(held[b]+count))
		}
		if !old.IsZero() {
			capacity = old.Shape[2]
		}
		if needed > capacity {
			c.all[i].Array = resized(on, spec.Spec, max(needed, 2*capacity, leastCapacity), old, held)
			old.Free()
		}
	}
}

// keepLatest drops all but some steps of sequence b from the caches with a window.
func (c *caches) keepLatest(window, b, steps int) {
	held := &c.held[window][b]
	for _, cache := range c.all {
		if cache.window == window {
			heads, depth := cache.Shape[1], cache.Shape[3]
			perHead := cache.Shape[2] * depth
			own := cache.Buffer.Slice(b*heads*perHead, (b+1)*heads*perHead)
			latest := own.Slice((int(*held)-steps)*depth, own.Len)
			copyHeads(cache.Backend, own, perHead, latest, perHead, heads, steps*depth)
		}
	}
	*held = int32(steps)
}

// resized returns a cache like spec, of some capacity, with the steps that old holds.
func resized(on *kernel.Backend, spec array.Spec, capacity int, old array.Array, held []int32) array.Array {
	batch, heads, depth := spec.Shape[0], spec.Shape[1], spec.Shape[3]
	a := fail.Must(array.New(on, spec.WithShape(batch, heads, capacity, depth)))
	if !old.IsZero() && batch > 0 {
		copyHeads(on, a.Buffer, capacity*depth, old.Buffer, old.Shape[2]*depth, batch*heads, int(slices.Max(held))*depth)
	}
	return a
}

// copyHeads copies the first n elements of each head.
func copyHeads(on *kernel.Backend, dst kernel.Buffer, dstStride int, src kernel.Buffer, srcStride, heads, n int) {
	if n > 0 {
		fail.Check(array.NewWalk([]int{heads, n}, []int{dstStride, 1}, []int{srcStride, 1}).Copy(on, dst, src))
	}
}

// advance counts the steps that a run has written.
func (c *caches) advance(counts []int32) {
	for _, held := range c.held {
		for b, count := range counts {
			held[b] += count
		}
	}
}

// clone copies caches of at least one sequence. It leaves out the room that earlier, longer sequences needed.
func (c *caches) clone() caches {
	clone := caches{held: map[int][]int32{}}
	for window, held := range c.held {
		clone.held[window] = slices.Clone(held)
	}
	for _, cache := range c.all {
		held := c.held[cache.window]
		capacity := min(cache.Shape[2], max(2*int(slices.Max(held)), leastCapacity))
		clone.all = append(clone.all, stepCache{resized(cache.Backend, cache.Spec, capacity, cache.Array, held), cache.window})
	}
	return clone
}
