package lines

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// BroadcastPairs is Routines.Broadcast where each element of a and b holds two bfloat16, and so two terms.
// It needs isa.Mixed and float32.
func BroadcastPairs[T kernel.Float](c, a, b, add []T, addStep int, rows, depth []int, batch Batch) {
	if isa.Wide && isa.HasBFloat16 {
		broadcastPairsVector(c, a, b, add, addStep, rows, depth, batch)
		return
	}
	oneByOne(broadcastPairsVector[T])(c, a, b, add, addStep, rows, depth, batch)
}
