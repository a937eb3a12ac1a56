package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// LowRank is the matrix Base + Down·Up, for Base [in, out], Down [in, rank] and Up [rank, out].
//
// Linear looks through its node and multiplies by the factors in turn, so that neither the sum nor a
// gradient of its size is computed. Any other reader gets the sum.
type LowRank struct {
	Base, Down, Up *Node
	// With a Key, Linear applies dropout to the dense input that it gives to Down.
	Key     *Node
	Dropout float64
}

// lowRankOp passes on the sum. Inputs 1 to 4 are only for lowRankOf.
type lowRankOp struct {
	graph.LikeFirst
	graph.Alias
	dropout float64
}

func (lowRankOp) Name() string                  { return "low-rank sum" }
func (lowRankOp) Grad(b graph.Backward) []*Node { return b.Grad }

// Node adds the matrix to the graph.
func (m LowRank) Node() *Node {
	sum := Binary(kernel.Add, m.Base, Linear(m.Down, m.Up, nil))
	return graph.Apply(lowRankOp{dropout: m.Dropout}, sum, m.Base, m.Down, m.Up, m.Key)
}

// WithFactorsTransposed returns Base + (Down·Up)ᵀ.
func (m LowRank) WithFactorsTransposed() LowRank {
	m.Down, m.Up = Permute(m.Up, 1, 0), Permute(m.Down, 1, 0)
	return m
}

// lowRankOf reports whether w is the node of a LowRank, its transpose, or a range of its rows or columns.
func lowRankOf(w *Node) (m LowRank, found bool) {
	step := graph.OwnStep(w)
	if step == nil {
		return m, false
	}
	switch op := step.Op.(type) {
	case lowRankOp:
		return LowRank{step.In[1], step.In[2], step.In[3], step.In[4], op.dropout}, true
	case PermuteOp:
		if m, found = lowRankOf(step.In[0]); found && op.Axes[0] == 1 {
			m = m.WithFactorsTransposed()
			m.Base = Permute(m.Base, 1, 0)
		}
	case SliceOp:
		if m, found = lowRankOf(step.In[0]); found {
			m = m.slice(op.Axis, op.From, op.To)
		}
	case SplitOp:
		if m, found = lowRankOf(step.In[0]); found {
			from := 0
			for i := 0; step.Out[i] != w; i++ {
				from += step.Specs[i].Shape[op.Axis]
			}
			m = m.slice(op.Axis, from, from+w.Shape()[op.Axis])
		}
	}
	return m, found
}

func (m LowRank) slice(axis, from, to int) LowRank {
	if m.Base = Slice(m.Base, axis, from, to); axis == 0 {
		m.Down = Slice(m.Down, axis, from, to)
	} else {
		m.Up = Slice(m.Up, axis, from, to)
	}
	return m
}

func (m LowRank) linear(x, bias *Node) *Node {
	y := Linear(x, m.Base, bias)
	if _, spec := graph.Operand(x); m.Key != nil && spec.Classes == 0 {
		x = Dropout(x, m.Dropout, m.Key)
	}
	return Binary(kernel.Add, y, Linear(Linear(x, m.Down, nil), m.Up, nil))
}
