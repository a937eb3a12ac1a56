package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// markOp passes a loss on, with a note for the trainer. Input 1 is what a mean divided by, or absent.
type markOp struct {
	graph.LikeFirst
	graph.Alias
	ignore int // a class, or -1
	total  bool
}

func (markOp) Name() string                  { return "loss" }
func (markOp) Grad(b graph.Backward) []*Node { return b.Grad }

// Ignoring returns loss, marked as leaving out a class. divisor is what its mean divided by, or nil.
func Ignoring(loss, divisor *Node, class int) *Node {
	return graph.Apply(markOp{ignore: class, total: IsTotal(loss)}, loss, divisor)
}

// IgnoredClass returns the target class that loss leaves out, or -1.
func IgnoredClass(loss *Node) int {
	if op, step := graph.MadeBy[CrossEntropyOp](loss); step != nil {
		return op.Ignore
	}
	if op, step := graph.MadeBy[markOp](loss); step != nil {
		return op.ignore
	}
	return -1
}

// Total adds up the terms of a loss, in a way that IsTotal knows.
func Total(terms *Node) *Node {
	return graph.Apply(markOp{ignore: -1, total: true}, Sum(terms, nil, false), nil)
}

// IsTotal reports whether a loss is the sum of its terms.
func IsTotal(loss *Node) bool {
	if op, step := graph.MadeBy[CrossEntropyOp](loss); step != nil {
		return op.Reduction != kernel.ReduceMean && loss.Dims() == 0
	}
	op, _ := graph.MadeBy[markOp](loss)
	return op.total
}

// Divisor returns what the mean in a cross-entropy divided by, or nil for any other loss.
func Divisor(loss *Node) *Node {
	if op, step := graph.MadeBy[CrossEntropyOp](loss); step != nil && op.Reduction == kernel.ReduceMean {
		return Select(step.Out[1], 0, -1)
	}
	if _, step := graph.MadeBy[markOp](loss); step != nil {
		return step.In[1]
	}
	return nil
}
