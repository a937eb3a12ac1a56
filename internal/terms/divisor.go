package terms

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/dtype"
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
	dt := n.Dtype()
	n = beforeCopies(c.unguarded(n))
	d := &divisor{node: ops.Convert(graph.Reshape(n, nil), dt), opaque: c.trains[n]}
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

// unguarded returns the count within Clamp(count, at most 1, ∞), Maximum(count, at most 1) or a Where between
// it and a constant, and otherwise n.
func (c cutter) unguarded(n *Node) *Node {
	op, s := graph.MadeBy[graph.Op](beforeCopies(n))
	isMaximum := false
	switch op := op.(type) {
	case ops.MapOp:
		if op.Fn == kernel.Clamp && op.P <= 1 && op.Q >= 1e9 {
			return s.In[0]
		}
	case ops.WhereOp:
		if count, _ := c.besideConstant(s.In[1], s.In[2]); count != nil {
			return count
		}
	case ops.BinaryOp:
		isMaximum = op.Fn == kernel.Maximum
	case ops.IntegerBinaryOp:
		isMaximum = op.Fn == kernel.IntMaximum
	}
	if isMaximum {
		if count, least := c.besideConstant(s.In[0], s.In[1]); count != nil && typicalValue(least) <= 1 {
			return count
		}
	}
	return n
}

// beforeCopies returns the node that n only reshapes, repeats or converts to floats.
func beforeCopies(n *Node) *Node {
	op, s := graph.MadeBy[graph.Op](n)
	switch op.(type) {
	case graph.ReshapeOp, ops.BroadcastOp, ops.ConvertOp:
		if dtype.IsFloat(n.Dtype()) {
			return beforeCopies(s.In[0])
		}
	}
	return n
}

// isSingle reports whether n is one number, however often repeated.
func isSingle(n *Node) bool { return length(beforeCopies(n)) == 1 }

// division returns the input that a step divides, and by what, if it is a quotient or a product with a reciprocal.
func division(s *graph.Step) (input int, by *Node) {
	op, ok := linearOp(s).(ops.BinaryOp)
	switch {
	case ok && op.Fn == kernel.Div:
		return 0, s.In[1]
	case ok && op.Fn == kernel.Mul:
		for i, in := range s.In {
			if factor, step := graph.MadeBy[ops.MapOp](beforeCopies(in)); step != nil && factor.Fn == kernel.Reciprocal {
				return 1 - i, step.In[0]
			}
		}
	}
	return 0, nil
}

// perSampleDivisions returns the quotients in t whose divisor is many numbers in twin, its graph for more samples.
// Without a matching twin, a lone sample's divisor counts as its own if it has any axes.
func perSampleDivisions(t, twin Trace) map[*Node]bool {
	own, others := divisionsIn(t), divisionsIn(twin)
	found := map[*Node]bool{}
	for i, s := range own {
		if _, by := division(s); len(own) == len(others) {
			_, by = division(others[i])
			found[s.Out[0]] = !isSingle(by)
		} else {
			found[s.Out[0]] = t.samples() == 1 && by.Dims() > 0
		}
	}
	return found
}

func divisionsIn(t Trace) []*graph.Step {
	if t.Loss == nil {
		return nil
	}
	return slices.DeleteFunc(graph.Steps([]*Node{t.Loss}, nil), func(s *graph.Step) bool {
		_, by := division(s)
		return by == nil
	})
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
