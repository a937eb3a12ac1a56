package terms

import (
	"math"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// divisor is a number that the graph computes from the batch and divides by, such as the sum of a mask.
type divisor struct {
	node   *Node   // without its guard against 0
	pieces []piece // none for a class loss's own, which is a sum over its rows
	opaque bool    // whether gradients flow through it, or it has a divisor itself
}

// epsilon bounds a constant that is added to a divisor only to keep it from being 0.
const epsilon = 1.001e-4

func (c cutter) divisorOf(n *Node) *divisor {
	n = c.unguarded(n)
	d := &divisor{node: n, opaque: c.trains[n]}
	for _, p := range c.cut(n) {
		if p.source == constants {
			p.scale = math.Abs(typicalValue(p.node))
		}
		if p.source != constants || p.scale > epsilon {
			d.pieces, d.opaque = append(d.pieces, p), d.opaque || p.divisor != nil
		}
	}
	return d
}

// unguarded returns x for Clamp(x, at most 1, ∞) and for a Where between x and a constant, and otherwise n.
func (c cutter) unguarded(n *Node) *Node {
	op, s := graph.MadeBy[graph.Op](n)
	switch op := op.(type) {
	case ops.MapOp:
		if op.Fn == kernel.Clamp && op.P <= 1 && op.Q >= 1e9 {
			return s.In[0]
		}
	case ops.WhereOp:
		if c.of[s.In[1]] == constants {
			return s.In[2]
		}
		if c.of[s.In[2]] == constants {
			return s.In[1]
		}
	}
	return n
}

// stockSize returns the product of axis lengths that gorgonia.Mean divides by, or 0 for any other node.
func stockSize(n *Node) float64 {
	if n.Op() == nil {
		return 0
	}
	s := graph.StepOf(n)
	if op, ok := linearOp(s).(ops.BinaryOp); ok && s.Stock != nil && op.Fn == kernel.Mul {
		return stockSize(s.In[0]) * stockSize(s.In[1])
	}
	text, isSize := strings.CutPrefix(s.Op.Name(), "SizeOf=")
	if !isSize {
		return 0
	}
	return fail.Must(strconv.ParseFloat(text, 64))
}

// divideBy records a division. No weighting of batches undoes two of them.
func (p *piece) divideBy(d *divisor) {
	if p.divisor != nil {
		d = &divisor{node: d.node, opaque: true}
	}
	p.divisor = d
}

func (d *divisor) count() *Node {
	if d == nil {
		return nil
	}
	return d.node
}

func (d *divisor) parts() []piece {
	if d == nil {
		return nil
	}
	return d.pieces
}
