package terms

import (
	"math"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// piece is an addend of some node: linear ops applied to an origin, which is not linear in anything further down.
// Apart from factors that do not depend on the batch's size, its total is scale/count/divisor times
// a sum of so many elements of the origin.
type piece struct {
	node   *Node // in the shape of the node that it is an addend of
	origin *Node
	source source

	elements float64
	count    float64  // what means have divided by
	scale    float64  // the size of the constant factors
	divisor  *divisor // or nil

	scaled  bool  // whether any factor went into scale
	sums    bool  // whether it passed through a sum
	means   bool  // or a mean
	reducer *Node // the last of those
	foreign bool  // whether the origin is an op that we cannot see into, which may be a mean
}

// cutter cuts the nodes of one graph.
type cutter struct {
	sources
	pieces    map[*Node][]piece
	perSample map[*Node]bool // quotients whose divisor is one number only because there is one sample
}

func cut(t Trace, perSample map[*Node]bool) []piece {
	c := cutter{findSources(t), map[*Node][]piece{}, perSample}
	return c.cut(t.Loss)
}

// maxPieces bounds the work on a network that is linear all the way down.
const maxPieces = 1 << 12

func (c cutter) cut(n *Node) []piece {
	if c.pieces[n] == nil {
		pieces := c.through(n)
		if len(pieces) == 0 || len(pieces) > maxPieces {
			pieces = []piece{c.origin(n)}
		}
		if len(pieces) == 1 {
			pieces[0].node = n
		}
		c.pieces[n] = pieces
	}
	return slices.Clone(c.pieces[n])
}

func (c cutter) origin(n *Node) piece {
	p := piece{node: n, origin: n, source: c.of[n], elements: length(n), count: 1, scale: 1}
	if !c.isLeaf(n) {
		s := graph.StepOf(n)
		p.foreign = s.HostOnly && slices.ContainsFunc(s.In, func(in *Node) bool { return c.of[in] == samples && in.Dims() > 0 })
	}
	if p.source == samples {
		c.takeFactors(&p, n)
	}
	return p
}

// takeFactors gives p the factors and divisors within a product n, as in errors·(weights/Σweights).
func (c cutter) takeFactors(p *piece, n *Node) {
	if c.isLeaf(n) || !dtype.IsFloat(n.Dtype()) {
		return
	}
	s := graph.StepOf(n)
	switch op := linearOp(s).(type) {
	case graph.ReshapeOp, ops.PermuteOp, ops.ConvertOp, ops.BroadcastOp, ops.StopGradientOp, ops.SliceOp, ops.SplitOp,
		ops.StridedOp, ops.EmbedOp, ops.FlipOp, ops.BandOp, ops.GatherOp, ops.IndexSelectOp:
		c.takeFactors(p, s.In[0])
	case ops.CumulateOp, ops.LinearOp, ops.MatMulTOp, ops.BatchMatMulOp, ops.WhereOp:
		if in := c.onlyScaled(s); in != nil {
			c.takeFactors(p, in)
		}
	case ops.BinaryOp:
		if i, update := c.scaling(s, op.Fn); update != nil {
			update(p)
			c.takeFactors(p, s.In[i])
		} else if op.Fn == kernel.Mul {
			c.takeFactors(p, s.In[0])
			c.takeFactors(p, s.In[1])
		}
	}
}

// onlyScaled returns the input from the samples that a step is proportional to, or nil.
func (c cutter) onlyScaled(s *graph.Step) *Node {
	switch s.Op.(type) {
	case ops.CumulateOp:
		return s.In[1] // absent from a running product
	case ops.WhereOp:
		if x, other := c.besideConstant(s.In[1], s.In[2]); x != nil && typicalValue(other) == 0 {
			return x
		}
		return nil
	}
	if hasBias := len(s.In) > 2 && s.In[2] != nil; hasBias || c.of[s.In[0]] == c.of[s.In[1]] {
		return nil
	}
	if c.of[s.In[0]] == samples {
		return s.In[0]
	}
	return s.In[1]
}

func length(n *Node) float64 { return float64(graph.SpecOf(n).Len()) }

// through returns the pieces of n if its op is linear, and otherwise nil.
func (c cutter) through(n *Node) []piece {
	if c.isLeaf(n) || c.of[n] == constants {
		return nil
	}
	s := graph.StepOf(n)
	if !dtype.IsFloat(n.Dtype()) && !isSumOrReshape(s) { // other integer ops may round or wrap
		return nil
	}
	if loss, ok := ops.ClassLossOf(n); ok {
		return c.classLoss(n, loss)
	}
	switch op := linearOp(s).(type) {
	case ops.BinaryOp:
		if op.Fn == kernel.Add || op.Fn == kernel.Sub {
			return c.add(s, op.Fn)
		}
		if i, update := c.scaling(s, op.Fn); update != nil {
			return c.along(s, i, update)
		}
	case ops.SumOp:
		return c.along(s, 0, func(p *piece) {
			if p.reducer = n; op.Mean {
				p.means, p.count = true, p.count*length(s.In[0])/length(n)
			} else {
				p.sums = true
			}
		})
	case graph.ReshapeOp, ops.PermuteOp, ops.ConvertOp, ops.BroadcastOp, ops.SliceOp, ops.StopGradientOp:
		return c.along(s, 0, func(*piece) {})
	case ops.ConcatOp:
		return c.concat(s)
	}
	return nil
}

func isSumOrReshape(s *graph.Step) bool {
	switch linearOp(s).(type) {
	case ops.SumOp, graph.ReshapeOp:
		return true
	}
	return false
}

// stockOps pairs the start of the printed name of Gorgonia's linear ops with ours.
var stockOps = map[string]graph.Op{
	"+ ": ops.BinaryOp{Fn: kernel.Add}, "- ": ops.BinaryOp{Fn: kernel.Sub},
	"⊙ ": ops.BinaryOp{Fn: kernel.Mul}, "÷ ": ops.BinaryOp{Fn: kernel.Div},
	"Σ": ops.SumOp{}, "Reshape": graph.ReshapeOp{}, "neg": graph.ReshapeOp{},
}

func linearOp(s *graph.Step) graph.Op {
	if count, ok := s.Op.(ops.CountOp); ok {
		return count.SumOp
	}
	for name, op := range stockOps {
		if s.Stock != nil && strings.HasPrefix(s.Op.Name(), name) {
			return op
		}
	}
	return s.Op
}

func (c cutter) classLoss(n *Node, loss ops.ClassLoss) []piece {
	p := c.origin(n)
	if loss.Reduction == kernel.ReduceNone {
		return []piece{p}
	}
	p.elements, p.reducer = float64(loss.Size), n
	p.sums, p.means = loss.Reduction == kernel.ReduceSum, loss.Reduction == kernel.ReduceMean
	if p.means {
		if counted := loss.Divisor(); counted != nil {
			p.divisor = &divisor{node: counted}
		} else {
			p.count = p.elements
		}
	}
	return []piece{p}
}

// along passes the pieces of input i through a step that is linear in it.
func (c cutter) along(s *graph.Step, i int, update func(*piece)) []piece {
	pieces := c.cut(s.In[i])
	_, adds := linearOp(s).(ops.SumOp)
	for at := range pieces {
		p := &pieces[at]
		if len(pieces) > 1 {
			in := slices.Clone(s.In)
			in[i] = p.node
			p.node = reapply(s, in)
		}
		if !adds { // it repeats or selects elements
			p.elements *= length(s.Out[0]) / length(s.In[i])
		}
		update(p)
	}
	return pieces
}

func reapply(s *graph.Step, in []*Node) *Node {
	if s.Stock != nil {
		return fail.Must(gorgonia.ApplyOp(s.Stock, in...))
	}
	return graph.Apply(s.Op, in...)
}

// scaling returns the input that a product or quotient only scales, and what that does to its pieces, or nil.
func (c cutter) scaling(s *graph.Step, fn kernel.Operator) (input int, update func(*piece)) {
	a, b := s.In[0], s.In[1]
	scaleBy := func(factor float64) func(*piece) {
		return func(p *piece) { p.scale, p.scaled = p.scale*math.Abs(factor), true }
	}
	switch {
	case fn == kernel.Mul && c.of[a] > c.of[b]:
		return 0, scaleBy(c.factor(b))
	case fn == kernel.Mul && c.of[b] > c.of[a]:
		return 1, scaleBy(c.factor(a))
	case fn == kernel.Div && c.of[a] > c.of[b]:
		return 0, scaleBy(1 / c.factor(b))
	case fn == kernel.Div && stockSize(b) > 0:
		return 0, scaleBy(1 / stockSize(b))
	}
	if input, by := division(s); by != nil && c.of[s.In[input]] == samples && isSingle(by) && !c.perSample[s.Out[0]] {
		d := c.divisorOf(by)
		return input, func(p *piece) { p.divideBy(d) }
	}
	return 0, nil
}

// factor returns the constant part of a node that does not read the batch.
func (c cutter) factor(n *Node) float64 {
	if c.of[n] == constants {
		return typicalValue(n)
	}
	return c.cut(n)[0].scale
}

func (c cutter) add(s *graph.Step, fn kernel.Operator) []piece {
	n, a, b := s.Out[0], c.cut(s.In[0]), c.cut(s.In[1])
	plain := func(p piece) bool { return p.reducer == nil && !p.scaled && p.divisor == nil && !p.foreign }
	switch {
	case c.of[n] != samples:
		return c.cut(s.In[slices.IndexFunc(s.In, func(in *Node) bool { return c.of[in] == c.of[n] })])[:1]
	case len(a)+len(b) == 2 && plain(a[0]) && plain(b[0]):
		return nil
	}
	for i, pieces := range [][]piece{a, b} {
		for at := range pieces {
			p := &pieces[at]
			if i == 1 && fn == kernel.Sub {
				p.node = ops.Scale(p.node, -1)
			}
			p.elements *= length(n) / length(s.In[i])
			p.node = broadcast(p.node, n.Shape())
		}
	}
	return append(a, b...)
}

func broadcast(x *Node, shape []int) *Node {
	if length(x) == float64(array.Product(shape)) {
		return graph.Reshape(x, shape)
	}
	return ops.BroadcastTo(x, shape)
}

// concat cuts a list of losses into one piece for each, among zeros.
func (c cutter) concat(s *graph.Step) (all []piece) {
	reduced := func(in *Node) bool {
		return slices.ContainsFunc(c.cut(in), func(p piece) bool { return p.reducer != nil })
	}
	if !slices.ContainsFunc(s.In, reduced) {
		return nil
	}
	zeros := make([]*Node, len(s.In))
	for i, in := range s.In {
		zeros[i] = graph.Full(in.Graph(), graph.SpecOf(in), 0)
	}
	for i, in := range s.In {
		for _, p := range c.cut(in) {
			p.node = reapply(s, slices.Replace(slices.Clone(zeros), i, i+1, p.node))
			all = append(all, p)
		}
	}
	return all
}
