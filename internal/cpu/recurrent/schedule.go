// Package recurrent runs RNN, LSTM and GRU sequences. Each step is a product with the
// recurrent weights and then one pass over the gates, the only part that depends on the cell.
package recurrent

import (
	"cmp"
	"slices"
	"sort"
	"unsafe"

	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

const (
	// callGrain and stepGrain are the multiply-adds that make a share of a whole call,
	// or of one step, worth handing to another core.
	callGrain = 1 << 18
	stepGrain = 1 << 15
	// gateCost is the work of one gate of one unit, in multiply-adds.
	gateCost = 32
	// cachedBytes of weights stay in a core's own cache from step to step. A core that streams
	// more needs streamingRows sequences to keep its arithmetic busy.
	cachedBytes   = 384 << 10
	streamingRows = 12
	// packedSteps is how many steps repay packing the weights.
	packedSteps = 3
)

// slot is a row of the working arrays.
type slot struct{ sequence, length int }

// schedule divides the slots into groups, which never wait for each other, and the hidden
// units into parts, which meet after each step.
type schedule struct {
	kernel.Recurrence
	slots         []slot // longest first in each group, so the unfinished ones are adjacent
	groups, parts int
	panel         int // parts start at multiples of it
}

// block is the slots and hidden units of one task.
type block struct {
	slots       []slot
	first       int // the row of slots[0] in arrays that the parts share
	own         int // and in those where each part has its own rows, so that no cache line is contested
	unit, units int
	index       int
}

func newSchedule[T kernel.Float](k kernel.Recurrence, length func(sequence int) int) schedule {
	s := schedule{Recurrence: k, panel: gemm.PanelWidth[T]()}
	stepWork := k.Batch * k.Width() * (k.Hidden + gateCost)
	workers := max(1, min(pool.Workers(), stepWork*k.Steps/callGrain))
	s.groups = min(workers, k.Batch)
	if k.Weight.Len*int(unsafe.Sizeof(T(0))) > cachedBytes {
		s.groups = max(1, min(workers, k.Batch/streamingRows))
	}
	s.parts = max(1, min(workers/s.groups, stepWork/s.groups/stepGrain, k.Hidden/s.panel))
	s.deal(length)
	return s
}

// deal gives the groups the sequences in turn, from the longest, which evens out their work.
func (s *schedule) deal(length func(int) int) {
	both := make([]slot, 2*s.Batch)
	sorted := both[s.Batch:]
	for i := range sorted {
		sorted[i] = slot{i, length(i)}
	}
	if s.slots = sorted; s.Lengths.IsZero() {
		return
	}
	slices.SortStableFunc(sorted, func(a, b slot) int { return cmp.Compare(b.length, a.length) })
	s.slots = both[:s.Batch]
	for i, next := range sorted {
		first, _ := pool.Span(s.Batch, s.groups, i%s.groups)
		s.slots[first+i/s.groups] = next
	}
}

// run calls do for each block in each phase. A block's phase follows the earlier phases of its whole group.
func (s *schedule) run(phases int, do func(phase int, b *block)) {
	blocks := make([]block, s.groups*s.parts)
	for i := range blocks {
		blocks[i] = s.block(i)
	}
	if s.parts == 1 {
		pool.Run(s.groups, func(group int) {
			for phase := range phases {
				do(phase, &blocks[group])
			}
		})
		return
	}
	pool.RunPhases(phases, len(blocks), func(phase, task int) { do(phase, &blocks[task]) })
}

func (s *schedule) block(i int) block {
	first, end := pool.Span(s.Batch, s.groups, i/s.parts)
	from, to := pool.Span((s.Hidden+s.panel-1)/s.panel, s.parts, i%s.parts)
	return block{s.slots[first:end], first, i%s.parts*s.Batch + first, from * s.panel, min(to*s.panel, s.Hidden) - from*s.panel, i}
}

// ownRows returns the size of an array that is indexed by block.own.
func (s *schedule) ownRows() int { return s.parts * s.Batch }

// time returns the position in the sequences of the n-th step that is taken.
func (s *schedule) time(n int) int {
	if s.Reverse {
		return s.Steps - 1 - n
	}
	return n
}

// active returns how many of the slots have a step at time t.
func (b *block) active(t int) int {
	if n := len(b.slots); b.slots[n-1].length > t {
		return n
	}
	return sort.Search(len(b.slots), func(i int) bool { return b.slots[i].length <= t })
}

// longestRun bounds the rows that one call of the gate kernel takes.
const longestRun = 32

// run returns how many of the slots from first to end hold consecutive sequences.
func (b *block) run(first, end int) int {
	n := 1
	for first+n < end && n < longestRun && b.slots[first+n].sequence == b.slots[first].sequence+n {
		n++
	}
	return n
}
