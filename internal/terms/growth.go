package terms

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// growth is the factors by which a piece's figures change when the samples double.
type growth struct {
	elements, count, scale float64
	divisor                float64 // 1 without one, and NaN for one that is no sum or mean over the samples
}

// magnitude is the growth of the piece's value: 2 for a sum and 1 for a mean.
func (g growth) magnitude() float64 { return g.scale * g.elements / g.count / g.divisor }

// perSample is false for a function of the whole batch, and for pairs of samples, which give 4.
func (g growth) perSample() bool { return g.elements > 1 && g.elements <= 2 }

func measuredPieces(t Trace, retrace Retrace) ([]piece, []growth) {
	pieces := cut(t, nil)
	var twins []piece
	if slices.ContainsFunc(pieces, func(p piece) bool { return !isEvident(t, p) }) {
		pieces, twins = doubled(t, retrace)
	}
	growths := make([]growth, len(pieces))
	for i, p := range pieces {
		if twins == nil {
			growths[i] = presumed(t, p)
		} else {
			growths[i] = compared(p, twins[i])
		}
	}
	return pieces, growths
}

func compared(p, twin piece) growth {
	g := growth{twin.elements / p.elements, twin.count / p.count, twin.scale / p.scale, 1}
	if p.scale == 0 || math.IsInf(p.scale, 0) {
		g.scale = 1
	}
	if p.divisor != nil {
		g.divisor = g.elements
	}
	for i, part := range p.divisor.parts() {
		own := compared(part, twin.divisor.pieces[i])
		if i == 0 {
			g.divisor = own.magnitude()
		}
		if part.source == samples && !own.perSample() || !near(own.magnitude(), g.divisor) {
			g.divisor = math.NaN()
		}
	}
	return g
}

// isEvident reports whether a piece is one of the library's losses, or like one, with no factor on it.
func isEvident(t Trace, p piece) bool {
	_, classes := ops.ClassLossOf(p.origin)
	likeOrigin := func(n *Node) bool { return slices.Equal(graph.SpecOf(n).Shape, graph.SpecOf(p.origin).Shape) }
	_, step := graph.MadeBy[graph.Op](p.origin)
	elementWise := step != nil && len(step.InPlace) > 0 && slices.ContainsFunc(t.Batch, likeOrigin)
	return !p.scaled && p.divisor.parts() == nil && p.sums != p.means && p.source == samples && (classes || elementWise)
}

// presumed is the growth of an evident piece, or of any in a loss that takes only one batch size.
// There a divisor that is a multiple of the batch size is taken to stand for it.
func presumed(t Trace, p piece) growth {
	g := growth{1, 1, 1, 1}
	if p.source != samples || p.reducer == nil {
		return g
	}
	g.elements = 2
	rows := float64(t.samples())
	switch times := 1 / p.scale / rows; {
	case p.divisor != nil:
		g.divisor = 2
	case p.means && (p.count > 1 || rows == 1):
		g.count = 2
	case p.scale != 1 && near(times, math.Round(times)):
		g.scale = 0.5
	}
	return g
}

// doubled returns the pieces of the loss, and their twins for twice the samples if it can be built for those.
// Without t.Axis, samples lie along the first axis, unless that turns out to count the steps of sequences.
func doubled(t Trace, retrace Retrace) (pieces, twins []piece) {
	own := extentOf(t)
	sequences, later := own.steps > 0 || t.Axis > 0, max(1, t.Axis)
	ways := []doubling{{anyLength: true}, {}, {axis: later}, {axis: later, sameSteps: true}}
	if t.Axis > 0 {
		ways = ways[2:]
	}
	for _, way := range ways {
		if way.axis > 0 && !sequences {
			break
		}
		var twin Trace
		err := fail.Try(func() {
			twin = retrace(way.of(storedSpecs(t.Batch)))
			twin.Axis = t.Axis
			pieces, twins = cut(t, perSampleDivisions(t, twin)), cut(twin, nil)
		})
		if err == nil && !extentOf(twin).longerThan(own) && slices.EqualFunc(pieces, twins, alike) {
			return pieces, twins
		}
		sequences = sequences || err == nil && extentOf(twin).longerThan(own)
	}
	return cut(t, perSampleDivisions(t, Trace{})), nil
}

func alike(a, b piece) bool {
	return a.source == b.source && a.sums == b.sums && a.means == b.means && (a.divisor == nil) == (b.divisor == nil) &&
		slices.EqualFunc(a.divisor.parts(), b.divisor.parts(), alike)
}

// extent tells the length of a graph's sequences, whether ops take them whole or step by step.
type extent struct{ steps, ops int }

func extentOf(t Trace) (e extent) {
	all := graph.Steps([]*Node{t.Loss}, nil)
	for _, s := range all {
		switch op := s.Op.(type) {
		case ops.RecurOp:
			e.steps += op.Steps
		case ops.AttentionOp:
			e.steps += op.Queries
		case ops.CTCOp:
			e.steps += op.Steps
		}
	}
	return extent{e.steps, len(all)}
}

func (e extent) longerThan(other extent) bool { return e.steps > other.steps || e.ops > other.ops*5/4 }

func storedSpecs(batch []*Node) []array.Spec {
	specs := make([]array.Spec, len(batch))
	for i, n := range batch {
		_, specs[i] = graph.Operand(n)
	}
	return specs
}

// lengthAlong returns the length of an axis in the first array that has it, or 1.
func lengthAlong(specs []array.Spec, axis int) int {
	for _, s := range specs {
		if axis < s.Rank() {
			return s.Shape[axis]
		}
	}
	return 1
}

// doubling is a guess at the axes that count samples. It doubles an array's axis if that is as long as
// the first array's, or else such a first axis.
type doubling struct {
	axis      int
	anyLength bool // whether it doubles the axis whatever its length
	sameSteps bool // whether a later axis counts only in arrays of as many steps as the first
}

func (d doubling) of(specs []array.Spec) []array.Spec {
	count, steps := lengthAlong(specs, d.axis), lengthAlong(specs, 0)
	for i, s := range specs {
		specs[i].Shape = slices.Clone(s.Shape)
		for _, at := range []int{d.axis, 0} {
			if at < s.Rank() && (s.Shape[at] == count || d.anyLength) && (at == 0 || !d.sameSteps || s.Shape[0] == steps) {
				specs[i].Shape[at] *= 2
				break
			}
		}
	}
	return specs
}
