package convolve

import (
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// schedule divides a problem into tasks. A task has a slab, which is some bundles of one band,
// and a shard, which is some boxes. It packs the slab's weights once, or sums their gradient.
type schedule struct {
	tiling
	bands, bundles int // bundles in a band
	slab           int // bundles in a slab
	shards         int
	workers        int
	packedOnce     bool // and not by each task
	cycles         int  // predicted
}

func (s *schedule) slabs() int { return s.bands * ints.CeilDiv(s.bundles, s.slab) }
func (s *schedule) tasks() int { return s.slabs() * s.shards }

type task struct {
	band, shard          int
	firstBundle, bundles int
	firstBox, endBox     int
}

func (s *schedule) task(i int) task {
	shard, slab, perBand := i/s.slabs(), i%s.slabs(), ints.CeilDiv(s.bundles, s.slab)
	first, boxes := slab%perBand*s.slab, s.count()
	return task{band: slab / perBand, shard: shard, firstBundle: first, bundles: min(s.slab, s.bundles-first),
		firstBox: boxes * shard / s.shards, endBox: boxes * (shard + 1) / s.shards}
}

// Sizes of caches and limits on a worker's memory, in lines. They are those of a small recent core.
const (
	level1 = 32 << 10 / lines.Bytes
	level2 = 512 << 10 / lines.Bytes

	maxWork  = 5 * level2  // unless a box would have less than minCells
	maxSlab  = 20 * level2 // unless one bundle needs more
	minCells = 24
	maxCells = 4096
)

// The most that a shard of a weight gradient adds in sequence. Short sums round less.
const (
	maxSummedBoxes = 256
	maxSummedCells = 1 << 16
)

// forkCycles is what it costs to start other workers and wait for them.
const forkCycles = 6000

// bestSchedule returns the schedule that it predicts to be fastest for a method.
func bestSchedule[T kernel.Float](m method[T], key *planKey) schedule {
	workers, which := key.workers, key.pass
	_, expands := m.(*winograd[T])
	var best schedule
	bands, bundles := m.base().bands()
	for t := range m.base().tilings(which) {
		c := m.estimate(t.size)
		if c.workLines > maxWork && t.size.volume() > minCells && best.cycles > 0 {
			break
		}
		c.load += boxCycles
		c.produce += m.base().width * t.size[0] * runCycles
		s := schedule{tiling: t, bands: bands, bundles: bundles}
		if s.packedOnce = key.fixed && (!expands || bands*bundles*c.panelLines <= maxExpanded); s.packedOnce {
			c.pack = 2 * c.panelLines
		}
		for s.slab = min(bundles, max(maxSlab/c.panelLines, 1)); ; s.slab = ints.CeilDiv(s.slab, 2) {
			for _, split := range [][2]int{{1, 1}, {workers, 1}, {workers, workers / s.slabs()}, {workers, workers / gcd(workers, s.slabs())}} {
				s.workers, s.shards = split[0], min(max(split[1], 1), t.count())
				if s.predict(c, which.ofWeights()); best.cycles == 0 || s.cycles < best.cycles {
					best = s
				}
			}
			if s.slab == 1 {
				break
			}
		}
	}
	if which.ofWeights() {
		boxes := min(maxSummedBoxes, max(maxSummedCells/best.size.volume(), 2))
		best.shards *= ints.CeilDiv(best.count(), best.shards*boxes)
	}
	return best
}

func (s *schedule) predict(c costs, weightGrad bool) {
	load, produce, pack := c.load, c.produce, c.pack
	if c.workLines > level1 {
		load += c.workLines
	}
	if excess := c.workLines - level2/2; excess > 0 {
		load += 2 * excess
		produce += excess
	}
	if s.slab*c.panelLines+c.workLines > level2*3/4 {
		produce += 2 * c.panelLines
		pack += 2 * c.panelLines
	}
	if weightGrad {
		produce += c.panelLines
		pack += c.panelLines * min(s.shards, 2)
	}
	perTask := ints.CeilDiv(s.count(), s.shards)*(load+s.slab*produce) + s.slab*pack + c.workLines
	s.workers = min(s.workers, s.tasks())
	s.cycles = ints.CeilDiv(s.tasks(), s.workers) * perTask
	if s.workers > 1 {
		s.cycles += forkCycles
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
