package kernel

import (
	"sync/atomic"

	"github.com/nn/nn/internal/formula"
)

// Chain runs a Program in one pass over its operands, which are floats. Each instruction rounds as
// the kernel of its name does. Out[0] may be an operand of its own size that no later instruction uses.
type Chain struct {
	Program *Program
	Out, In []Buffer
}

func (k Chain) Elem() Dtype { return k.Out[0].Dtype }

// The limits of a Program.
const (
	MaxInstructions = 96 // as many as the parameters of a CUDA kernel hold
	MaxSums         = 12
	// These bound the rows of a Program with SumRow or SumColumns.
	MinSummedWidth = 16      // shorter ones fill no vector
	MaxSummedWidth = 1 << 14 // longer ones leave the cache
)

// Program is straight code that computes arrays [Rows, Width], vectors [Rows] and sums.
type Program struct {
	Rows, Width int
	Code        []Instruction
	Registers   int

	// Prepared is for the one backend that runs the program to keep its own form of it.
	Prepared atomic.Value
}

// Action is the kind of an Instruction.
type Action int

const (
	DoLoad    Action = iota // In[Buffer], repeated as Spread says
	DoNumber                // P
	DoCopy                  // operand 0, repeated
	DoBinary                // Operator, on two operands that may be repeated
	DoMap                   // Formula
	DoMapGrad               // Formula, on DY and At
	DoCompare               // Relation
	DoWhere

	// A sum is divided by P. Only DoSumRow gives a value that the program can read.

	DoSumRow
	DoSumColumns
	DoSumRuns // of the whole array or, if its output has Rows elements, of each row
)

// IsSum reports whether the action is one of the sums.
func (a Action) IsSum() bool { return a >= DoSumRow }

// Instruction computes one value. Only the operands of DoCopy and DoBinary may be smaller than it.
type Instruction struct {
	Action Action
	Formula
	Operator Operator
	Relation Relation
	Spread   Spread

	Operands []int // earlier instructions
	PerRow   bool  // whether the value is a vector [Rows]
	Buffer   int   // the input of DoLoad; for the others, the output that receives the value, or -1
	Register int   // holds the value until its last use
}

// Spread says how an input fills [Rows, Width]. The input is [Count, Width] if it is Wide, and
// otherwise [Count]. Row r reads its row r / Every % Count.
type Spread struct {
	Wide         bool
	Every, Count int
}

// Costly reports whether arithmetic sets the pace of the instruction.
func (in *Instruction) Costly() bool {
	var e *formula.Expr
	switch in.Action {
	case DoBinary:
		e = in.Operator.Row().Value
	case DoMap:
		e = in.Fn.Row().Value
	case DoMapGrad:
		e = in.Fn.Row().Gradient
	}
	return e != nil && e.Costly
}

// Has reports whether an instruction of the program has the action.
func (p *Program) Has(action Action) bool {
	for i := range p.Code {
		if p.Code[i].Action == action {
			return true
		}
	}
	return false
}

// NeedsWholeRows reports whether a row must stay on one core, or in one block of threads.
func (p *Program) NeedsWholeRows() bool { return p.Has(DoSumRow) || p.Has(DoSumColumns) }

// LastUses returns the last instruction to read each value, or else the one that makes it.
func (p *Program) LastUses() []int {
	last := make([]int, len(p.Code))
	for i, in := range p.Code {
		last[i] = i
		for _, o := range in.Operands {
			last[o] = i
		}
	}
	return last
}
