package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// ClassSettings is how a class loss reads its operands and combines its terms.
type ClassSettings struct {
	Reduction kernel.Reduction
	Axis      int  // of the classes in the logits, counted from the end: -1 is the last
	AxisNamed bool // whether a binary loss was given Axis, which is otherwise only a default
	Ignores   bool // whether it leaves out the targets that equal Ignore
	Ignore    int  // which need not be a class
	Binary    bool // each logit answers yes or no by itself, so there is no softmax along Axis
}

// ClassLoss describes the node of a cross-entropy, binary or not, or of a KL divergence.
type ClassLoss struct {
	ClassSettings
	Logits, Target *Node // as the loss got them, but the indices of a one-hot target
	Size           int   // the elements of Target, by which a checkpoint's scores weigh a batch
	// Divisor returns what a mean divides by, or nil if that is in proportion to Size.
	Divisor func() *Node
}

// ClassLossOf reports whether n is a class loss.
func ClassLossOf(n *Node) (ClassLoss, bool) {
	if op, step := graph.MadeBy[CrossEntropyOp](n); step != nil {
		logits := step.In[0]
		if op.Axis != -1 { // ClassesLast has moved the axis
			logits = graph.StepOf(logits).In[0]
		}
		return ClassLoss{op.ClassSettings, logits, step.In[1], graph.SpecOf(step.In[1]).Len(), func() *Node {
			if !op.Ignores && step.In[2] == nil {
				return nil
			}
			return Select(step.Out[1], 0, -1)
		}}, true
	}
	if op, step := graph.MadeBy[classLossOp](n); step != nil {
		return ClassLoss{op.ClassSettings, step.In[2], step.In[3], graph.SpecOf(step.In[3]).Len(), func() *Node { return step.In[1] }}, true
	}
	return ClassLoss{}, false
}

// classLossOp passes on a class loss that is made of other ops. Inputs 1 to 3 are only for ClassLossOf.
type classLossOp struct {
	graph.LikeFirst
	graph.Alias
	ClassSettings
}

func (classLossOp) Name() string                  { return "class loss" }
func (classLossOp) Grad(b graph.Backward) []*Node { return b.Grad }

// AsClassLoss returns loss as a node that ClassLossOf knows. divisor is nil unless a mean has divided
// by something else than its number of terms.
func AsClassLoss(s ClassSettings, loss, divisor, logits, target *Node) *Node {
	target, _ = graph.Operand(target)
	return graph.Apply(classLossOp{ClassSettings: s}, loss, divisor, logits, target)
}
