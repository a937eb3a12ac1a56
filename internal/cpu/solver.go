package cpu

import (
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// solverWork has an item for each weight, but a range of items stands for the same share
// of every slot. So small slots cost no hand-over, and a core updates the rows whose
// gradient it has just computed.
type solverWork[T kernel.Float] struct {
	kernel.SolverStep
	total int
}

func solverStep[T kernel.Float](k kernel.SolverStep) error {
	total := 0
	for i := range k.Slots {
		total += k.Slots[i].W.Len
	}
	split(total, mathGrain, solverWork[T]{k, total})
	return nil
}

func (k solverWork[T]) run(from, to int) {
	const unit = 64 // whole cache lines
	cut := func(item, n int) int {
		return min(n, unit*int(float64(item)/float64(k.total)*float64(ints.CeilDiv(n, unit))))
	}
	for i := range k.Slots {
		s := &k.Slots[i]
		if lo, hi := cut(from, s.W.Len), cut(to, s.W.Len); lo < hi {
			rest := func(b kernel.Buffer) []T { return kernel.Elems[T](b)[min(lo, b.Len):] }
			vec.Step(k.Rule, &k.Coefficients, rest(s.W)[:hi-lo], rest(s.G), rest(s.M), rest(s.V))
		}
	}
}
