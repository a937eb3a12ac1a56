//go:build gpu

package cuda

import (
	"slices"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() { implement(floats, (*queue).solverStep) }

// These follow MAX_SLOTS and PER_THREAD in solver.cu.
const (
	maxSlots     = 80
	slotPerBlock = 4 * block
)

// slot is Slot in solver.cu.
type slot struct {
	w, g, m, v    uintptr
	n, firstBlock int
}

func (q *queue) solverStep(k kernel.SolverStep) {
	for some := range slices.Chunk(k.Slots, maxSlots) {
		var slots [maxSlots]slot
		blocks := 0
		for i, s := range some {
			slots[i] = slot{q.pointer(s.W), q.pointer(s.G), q.pointer(s.M), q.pointer(s.V), s.W.Len, blocks}
			blocks += ints.CeilDiv(s.W.Len, slotPerBlock)
		}
		size := grid{blocks: [3]int{blocks}, threads: [3]int{block}}
		q.launch("solver.solver_step", k.Elem(), size, k.Gate, k.Rule, k.Coefficients, len(some), slots)
	}
}
