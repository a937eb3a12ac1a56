package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Link is an op as a part of a kernel.Chain.
type Link struct {
	kernel.Instruction
	// A sum sees its operand as [outer, Terms, Inner]. Its action is DoSumRuns until a chain chooses.
	Terms, Inner int
}

// LinkOf describes an op that a chain can run, if its operands are floats of one type.
func LinkOf(op graph.Op) (l Link, ok bool) {
	switch op := op.(type) {
	case graph.FullOp:
		l.Action, l.P = kernel.DoNumber, op.Value
	case BroadcastOp:
		l.Action = kernel.DoCopy
	case BinaryOp:
		l.Action, l.Operator = kernel.DoBinary, op.Fn
	case graph.AccumulateOp:
		l.Action, l.Operator = kernel.DoBinary, kernel.Add
	case MapOp:
		l.Action, l.Formula = kernel.DoMap, op.Formula
	case mapGradOp:
		l.Action, l.Formula = kernel.DoMapGrad, op.Formula
	case CompareOp:
		l.Action, l.Relation = kernel.DoCompare, op.Relation
	case WhereOp:
		l.Action = kernel.DoWhere
	case SumOp:
		l.Action, l.P, l.Terms, l.Inner = kernel.DoSumRuns, op.divisor(), op.length, op.inner
	default:
		return l, false
	}
	return l, true
}
