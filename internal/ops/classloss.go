package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// markOp passes a loss on, with a note for the trainer. Input 1 is what a mean divided by, or absent.
type markOp struct {
	graph.LikeFirst
	graph.Alias
	ignore    int // a class, or -1
	reduction kernel.Reduction
}

func (markOp) Name() string                  { return "loss" }
func (markOp) Grad(b graph.Backward) []*Node { return b.Grad }

// Ignoring returns loss, marked as leaving out a class. divisor is what its mean divided by, or nil.
func Ignoring(loss, divisor, logits, target *Node, reduction kernel.Reduction, class int) *Node {
	return graph.Apply(markOp{ignore: class, reduction: reduction}, loss, divisor, logits, target)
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

// ClassLoss describes the node of a cross-entropy.
type ClassLoss struct {
	Logits, Target *Node
	Reduction      kernel.Reduction
	Rows           int
	Ignores        bool
	// Divisor returns what a mean divides by, or nil if that is Rows.
	Divisor func() *Node
}

// ClassLossOf reports whether n is a cross-entropy.
func ClassLossOf(n *Node) (ClassLoss, bool) {
	if op, step := graph.MadeBy[CrossEntropyOp](n); step != nil {
		return ClassLoss{step.In[0], step.In[1], op.Reduction, graph.SpecOf(step.In[1]).Len(), op.Ignore >= 0, func() *Node {
			if op.Ignore < 0 && step.In[2] == nil {
				return nil
			}
			return Select(step.Out[1], 0, -1)
		}}, true
	}
	if op, step := graph.MadeBy[markOp](n); step != nil {
		logits := graph.SpecOf(step.In[2])
		rows := logits.Len() / logits.Shape[logits.Rank()-1]
		return ClassLoss{step.In[2], step.In[3], op.reduction, rows, true, func() *Node { return step.In[1] }}, true
	}
	return ClassLoss{}, false
}
