package chain

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// value is an array, under all the shapes that views give it.
type value struct {
	node   *graph.Node
	maker  *link         // nil unless a chain computes it
	number *float64      // nil unless it is a constant of one element
	views  []*graph.Step // held back until it is stored
	reader *group        // the last to read all of it
	stored bool          // whether a step reads it from memory
}

// link is a step that a chain can run.
type link struct {
	ops.Link
	step     *graph.Step
	operands []operand
	result   *value
	len      int // of the result, or of the operand of a sum
	width    int // of the rows that it calls for, or 0
	group    *group
}

type operand struct {
	*value
	reach
}

// size bounds the instructions that the link adds to a program that computes some values.
func (l *link) size(computes func(*value) bool) int {
	size := 1
	for _, o := range l.operands {
		if !computes(o.value) || o.maker.Action == kernel.DoNumber {
			size++
		}
	}
	return max(size, 2)
}

func (f *fuser) valueOf(n *graph.Node) *value {
	if f.values[n] == nil {
		f.values[n] = &value{node: n}
	}
	return f.values[n]
}

// linkOf returns nil if no chain can run the step.
func (f *fuser) linkOf(s *graph.Step) *link {
	described, ok := ops.LinkOf(s.Runs)
	if !ok || s.View || !dtype.IsFloat(s.Specs[0].Dtype) {
		return nil
	}
	result := s.Specs[0]
	l := &link{Link: described, step: s, len: result.Len(), operands: make([]operand, len(s.In))}
	if l.Action.IsSum() && !l.chooseSum() {
		return nil
	}
	for i, n := range s.In {
		r := everyElement(l.len)
		if shape := n.Shape(); array.Product(shape) != l.len {
			r, ok = reachOf(shape, result.Shape)
		}
		if !ok || n.Dtype() != result.Dtype {
			return nil
		}
		if width := r.width(l.len); l.width == 0 || width > 0 && width < l.width {
			l.width = width
		}
		l.operands[i] = operand{f.valueOf(n), r}
	}
	if l.width > 0 && !l.suits(l.width) {
		return nil
	}
	l.result = f.valueOf(s.Out[0])
	return l
}

// chooseSum sets the action and the rows of a sum, if a program has an action for it.
func (l *link) chooseSum() bool {
	outputs := l.len
	l.len *= l.Terms
	switch {
	case outputs == 1:
		return true
	case l.Inner == 1 && l.Terms > kernel.MaxSummedWidth:
		l.width = l.Terms
		return true
	case l.Inner == 1:
		l.Action, l.width = kernel.DoSumRow, l.Terms
	case l.Inner == outputs:
		l.Action, l.width = kernel.DoSumColumns, l.Inner
	}
	return kernel.MinSummedWidth <= l.width && l.width <= kernel.MaxSummedWidth
}

// suits reports whether the link can work on rows of a width.
func (l *link) suits(width int) bool {
	for _, o := range l.operands {
		if _, ok := o.spread(width); !ok {
			return false
		}
	}
	return !l.Action.IsSum() || l.width == 0 || l.width == width
}

// closes reports whether the result is known only after the whole pass.
func (l *link) closes() bool { return l.Action.IsSum() && l.Action != kernel.DoSumRow }
