// Package terms reads from a loss's graph how the losses of several batches combine into that of one batch of them all.
//
// It follows the linear ops down from the loss, and so cuts it into sums over the batch, means, and
// parts that do not read the batch. A constant may be the batch size in disguise, and a reduction
// may run along any axis, so it compares each piece with its twin in a graph for twice the samples.
// Its functions panic as fail.Must does.
package terms

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/ops"
)

// Node is a value in a graph.
type Node = graph.Node

// Trace is a loss of one element, and the arrays of the batch that it is computed from.
type Trace struct {
	Loss  *Node
	Batch []*Node
	// Axis counts the samples in the first array. 0 also stands for an axis that is not known.
	Axis int
}

func (t Trace) samples() int { return lengthAlong(storedSpecs(t.Batch), t.Axis) }

// Retrace builds the same loss in another graph, for a batch of the given specs.
type Retrace func(batch []array.Spec) Trace

// kind is how a piece combines over batches. Terms come in this order, so that they keep their
// places even if the number of means differs from batch to batch.
type kind int

const (
	summed kind = iota
	bySize      // a mean in which each batch counts by its size, for want of a divisor of its own
	averaged
)

// term is a learn.Term with its origin.
type term struct {
	learn.Term
	kind    kind
	reducer *Node
}

// The reasons why no weighting of batches gives what one batch would.
var (
	errNotLinear = errors.New("a part of the loss is a function of the whole batch, " +
		"such as the root of a mean or a ratio of two sums, and no sum or mean over its samples")
	errOddScale = errors.New("a part of the loss is scaled by the batch size in a way that makes it " +
		"neither a sum nor a mean")
	errOddDivisor = errors.New("a part of the loss is divided by a number from the batch that is no sum or mean " +
		"over its samples, such as a maximum, a norm or a count plus 1")
)

// Split returns terms that add up to the loss. A part that has no divisor of its own counts by size.
// If batches cannot give exactly what one batch of them all would, inexact says why.
func Split(t Trace, size float64, retrace Retrace) (terms []learn.Term, inexact error) {
	pieces, growths := measuredPieces(t, retrace)
	var all []term
	for i, p := range pieces {
		next, why := classify(p, growths[i], size)
		all, inexact = append(all, next), cmp.Or(inexact, why)
	}
	if all = merged(all); len(all) == 1 {
		all[0].Value = t.Loss
	}
	for _, next := range all {
		terms = append(terms, next.Term)
	}
	return terms, inexact
}

// Apply applies a loss that is only reported, and splits the mean of its result. axis is that of output's samples.
func Apply(loss func(output, target *Node) (*Node, error), output, target *Node, axis int) []learn.Term {
	trace := func(output, target *Node) Trace {
		return Trace{Mean(fail.Must(loss(output, target))), []*Node{output, target}, axis}
	}
	terms, _ := Split(trace(output, target), SizeOf(target), func(specs []array.Spec) Trace {
		g := gorgonia.NewGraph()
		twinOutput, _ := graph.Input(g, "output", specs[0], output.Dtype())
		twinTarget, _ := graph.Input(g, "target", specs[1], target.Dtype())
		return trace(twinOutput, twinTarget)
	})
	return terms
}

// Mean returns n as one float.
func Mean(n *Node) *Node {
	if graph.Require(n); !dtype.IsFloat(n.Dtype()) {
		n = ops.Convert(n, tensor.Float64)
	}
	if n.Dims() > 0 {
		return ops.Sum(n, nil, true)
	}
	return n
}

// SizeOf counts the stored elements of an array, as the size of a batch.
func SizeOf(n *Node) float64 {
	_, stored := graph.Operand(n)
	return float64(stored.Len())
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-4*b }

func classify(p piece, g growth, size float64) (_ term, inexact error) {
	sum := term{Term: learn.Term{Value: p.node, Sum: true}, kind: summed}
	other := term{Term: learn.Term{Value: p.node, Weight: size}, kind: bySize}
	mean := term{Term: learn.Term{Value: p.node, Weight: p.count, Count: p.divisor.count()},
		kind: averaged, reducer: p.reducer}
	shrinks := g.scale < 1 && (near(g.scale, 0.5) || near(g.scale*g.elements, 1)) // as a division by the batch size does
	if shrinks {
		mean.Weight /= p.scale
	}
	switch magnitude := g.magnitude(); {
	case p.source != samples && near(magnitude, 1), p.foreign && near(g.elements, 1) && near(magnitude, 1):
		return other, nil
	case p.source == samples && !g.perSample() && !p.foreign:
		return other, errNotLinear
	case p.divisor != nil && p.divisor.opaque:
		return mean, errNotLinear
	case math.IsNaN(g.divisor):
		return mean, errOddDivisor
	case near(magnitude, 1):
		return mean, nil
	case p.divisor == nil && (near(magnitude, 2) || g.perSample() && near(magnitude, g.elements)):
		return sum, nil
	}
	return other, errOddScale
}

// manyMeans is the number from which means are taken for the steps of a loop. Accumulating takes a
// backward pass for each term, so those with the same weight then become one.
const manyMeans = 8

// merged adds up the terms that are known to combine alike at every shape.
func merged(all []term) (distinct []term) {
	slices.SortStableFunc(all, func(a, b term) int { return cmp.Compare(a.kind, b.kind) })
	many := len(all) >= manyMeans && all[len(all)-manyMeans].kind == averaged
	for _, t := range all {
		at := slices.IndexFunc(distinct, func(d term) bool {
			sameMean := d.Weight == t.Weight && d.Count == t.Count && (many || d.reducer == t.reducer)
			return d.kind == t.kind && (t.kind != averaged || sameMean)
		})
		if at < 0 {
			distinct = append(distinct, t)
		} else {
			distinct[at].Value = ops.Binary(kernel.Add, distinct[at].Value, t.Value)
		}
	}
	return distinct
}
