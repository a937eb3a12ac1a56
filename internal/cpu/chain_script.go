package cpu

import (
	"slices"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

const (
	chainBlockBytes = 6 << 10 // keeps a few registers in the first cache, and is whole strips of vec.Run
	minRunWidth     = 64      // the shortest row that is worth a turn of vec.Run
	lineElements    = 16      // a whole number of cache lines
)

// script is a kernel.Program as the CPU runs it: on blocks that are several whole rows or a piece of one.
type script[T kernel.Float] struct {
	*kernel.Program
	height, length int // of a block
	pieces, blocks int // in a row, and in all
	grain          int

	homes   []int // where each value is in a task's scratch, if it is ever there
	scratch int
	numbers []T
	moving  []int // the values whose place depends on the block
	stages  []stage
	closing []int // the sums that end after the pass
}

// stage is one instruction, or else arithmetic for vec.Run.
type stage struct {
	at    int
	moves []vec.Move
	flat  bool // whether the moves may take the block as one row
}

func scriptOf[T kernel.Float](k kernel.Chain) *script[T] {
	p := k.Program
	if s, ok := p.Prepared.Load().(*script[T]); ok {
		return s
	}
	size := chainBlockBytes / int(k.Elem().Size())
	s := &script[T]{Program: p, height: min(max(size/p.Width, 1), p.Rows), length: p.Width}
	if p.Width > size && !p.NeedsWholeRows() {
		s.length = size
	}
	s.pieces = ints.CeilDiv(p.Width, s.length)
	s.blocks = ints.CeilDiv(p.Rows, s.height) * s.pieces
	s.placeValues()
	s.cutStages()
	p.Prepared.Store(s)
	return s
}

// placeValues gives whole arrays their registers. The others get room of their own, as they outlast a stage.
func (s *script[T]) placeValues() {
	block, work := ints.RoundUp(s.height*s.length, lineElements), 0
	s.homes, s.numbers, s.scratch = make([]int, len(s.Code)), make([]T, len(s.Code)), s.Registers*block
	for i := range s.Code {
		in := &s.Code[i]
		switch s.homes[i], s.numbers[i] = in.Register*block, T(in.P); {
		case in.Action > kernel.DoSumRow:
			s.closing = append(s.closing, i)
		case in.Spread.Wide && !s.isFlat(i):
			s.homes[i], s.scratch = s.scratch, s.scratch+block
		case in.Action == kernel.DoLoad || in.PerRow:
			s.homes[i], s.scratch = s.scratch, s.scratch+ints.RoundUp(s.height, lineElements)
		}
		if in.Buffer >= 0 && in.Action <= kernel.DoSumRow {
			s.moving = append(s.moving, i)
		}
		if in.Costly() {
			work += 2 * moveGrain / mathGrain
		} else if in.Action > kernel.DoNumber {
			work++
		}
	}
	s.grain = 2 * moveGrain / max(work, 2)
}

// isRepeated reports whether a value is the same along a row.
func (s *script[T]) isRepeated(at int) bool {
	in := &s.Code[at]
	return in.PerRow || in.Action == kernel.DoNumber || in.Action == kernel.DoLoad && !in.Spread.Wide
}

// isFlat reports whether a block of a value is one run of elements, or one number.
func (s *script[T]) isFlat(at int) bool {
	in := &s.Code[at]
	if s.height == 1 || in.Action != kernel.DoLoad {
		return s.height == 1 || !in.PerRow
	}
	return in.Spread.Wide && in.Spread.Count == s.Rows || !in.Spread.Wide && in.Spread.Count == 1
}

func (s *script[T]) cutStages() {
	var run []int
	endRun := func() {
		if len(run) > 0 {
			s.stages, run = append(s.stages, s.arithmetic(run)), nil
		}
	}
	for i := range s.Code {
		in := &s.Code[i]
		switch {
		case in.Action <= kernel.DoNumber:
		case isa.Vector && in.Action == kernel.DoBinary && !in.PerRow && !in.Operator.Row().Extra &&
			(s.length >= minRunWidth || s.isFlat(in.Operands[0]) && s.isFlat(in.Operands[1])):
			run = append(run, i)
		default:
			endRun()
			s.stages = append(s.stages, stage{at: i})
		}
	}
	endRun()
}

// arithmetic returns the stage for some binary instructions. It stores only the values that are read again later.
func (s *script[T]) arithmetic(run []int) stage {
	st, last, held := stage{flat: true}, s.LastUses(), -1
	for n, at := range run {
		in := &s.Code[at]
		a, b := in.Operands[0], in.Operands[1]
		st.flat = st.flat && s.isFlat(a) && s.isFlat(b)
		if a != held && b != held {
			st.moves, held = append(st.moves, vec.Load(a, s.isRepeated(a))), a
		}
		switch {
		case a == b && in.Operator == kernel.Mul:
			st.moves = append(st.moves, vec.Square())
		case a == held:
			st.moves = append(st.moves, vec.Apply(in.Operator, b, s.isRepeated(b), false))
		default:
			st.moves = append(st.moves, vec.Apply(in.Operator, a, s.isRepeated(a), true))
		}
		held = at
		reader := &s.Code[last[at]]
		passedOn := n+1 < len(run) && last[at] == run[n+1] &&
			(reader.Operator == kernel.Mul || slices.ContainsFunc(reader.Operands, func(o int) bool { return o != at }))
		if in.Buffer >= 0 || !passedOn {
			st.moves = append(st.moves, vec.Store(at))
		}
	}
	st.moves = append(st.moves, vec.Move{})
	return st
}
