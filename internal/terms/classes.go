package terms

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// ClassLoss returns the class loss within a loss that judges the given target, or else the given
// output, whatever has been done to its result. It is nil if there is none.
func ClassLoss(loss, output, target *Node) (found *Node) {
	best := 0
	for _, s := range graph.Steps([]*Node{loss}, []*Node{output}) {
		l, ok := ops.ClassLossOf(s.Out[0])
		if !ok {
			continue
		}
		score := 0
		if beforeMoves(l.Target) == beforeMoves(target) {
			score += 4
		}
		if beforeMoves(l.Logits) == beforeMoves(output) {
			score += 2
		}
		if score > 0 && l.Ignores {
			score++
		}
		if score > best {
			found, best = s.Out[0], score
		}
	}
	return found
}

// Rearranges reports whether a and b hold all the elements of one node, in any order.
func Rearranges(a, b *Node) bool {
	whole := beforeMoves(a)
	a, _ = graph.Operand(a)
	b, _ = graph.Operand(b)
	return beforeMoves(b) == whole && length(a) == length(whole) && length(b) == length(whole)
}

// beforeMoves returns the node whose elements n only rearranges, selects or converts.
func beforeMoves(n *Node) *Node {
	for {
		op, step := graph.MadeBy[graph.Op](n)
		switch op.(type) {
		case graph.ReshapeOp, graph.OneHotOp, ops.PermuteOp, ops.ConvertOp, ops.SliceOp:
			n = step.In[0]
		default:
			return n
		}
	}
}
