package loss

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// ClassOption is a setting of [CrossEntropy], [Focal] and [Dice]: a [Reduction], [ClassAxis], [ClassWeights],
// [Ignore] or [Smoothing].
type ClassOption interface{ set(*classSettings) }

type classSettings struct {
	reductions   []Reduction
	weights      []float64
	ignores      bool
	ignore, axis int
	smoothing    float64
	gamma        float64
}

func (r Reduction) set(s *classSettings) { s.reductions = append(s.reductions, r) }

type classOption func(*classSettings)

func (f classOption) set(s *classSettings) { f(s) }

// ClassWeights scales each term by the weight of its target. The mean then divides by the
// sum of those weights.
func ClassWeights(weights ...float64) ClassOption {
	weights = append([]float64{}, weights...)
	return classOption(func(s *classSettings) { s.weights = weights })
}

// ClassAxis says which axis of the logits, and of a soft target, holds the classes: 1 for
// [n, classes, height, width]. Indices lack that axis, and a one-hot target has it last. The default is -1.
// For a binary loss it is the axis of the labels.
func ClassAxis(axis int) CommonOption { return classAxis(axis) }

type classAxis int

func (a classAxis) set(s *classSettings) { s.axis = int(a) }

// Ignore leaves out the terms whose target is class, such as padding. That may be any integer,
// such as -100 or 255. If no term is left, the loss and its gradient are 0.
func Ignore(class int) ClassOption {
	return classOption(func(s *classSettings) { s.ignores, s.ignore = true, class })
}

// Smoothing moves a share of each target, from 0 to 1, evenly to all classes. The default is 0.
func Smoothing(share float64) ClassOption {
	return classOption(func(s *classSettings) { s.smoothing = share })
}

// CrossEntropy is -log softmax(output)[target], in nats, a term for each row. output is
// logits [..., classes]; target is one-hot [..., classes] or integer indices [...].
//
// A target of floats [..., classes] is soft: a row holds probabilities, and its term is the expected
// one under them. As in PyTorch, the mean then divides by the number of rows whatever the
// [ClassWeights]. [Ignore] leaves out that class's probability, from the divisor too.
// A row must sum to 1, or be all zeros, as padding is; any other is an error when the graph runs.
func CrossEntropy(options ...ClassOption) Loss {
	return define("cross-entropy", classSettingsOf(options).apply)
}

func classSettingsOf(options []ClassOption) *classSettings {
	s := &classSettings{axis: -1}
	for o := range option.Given(options) {
		o.set(s)
	}
	return s
}

// rows checks the operands and the settings.
func (s *classSettings) rows(logits, target *ops.Node) (ops.ClassRows, ops.CrossEntropyOp) {
	spec := graph.SpecOf(logits)
	if !dtype.IsFloat(spec.Dtype) {
		fail.Type.With("output is %v, want float logits [..., classes]", spec)
	} else if spec.Rank() == 0 {
		fail.Shape.With("output is %v, want float logits [..., classes]", spec)
	}
	rows := ops.ClassesLast(logits, target, s.axis)
	k := s.op(rows.Classes)
	k.Axis = fail.Must(array.Axis(s.axis, spec.Shape)) - spec.Rank()
	return rows, k
}

func (s *classSettings) apply(logits, target *ops.Node) *ops.Node {
	rows, k := s.rows(logits, target)
	var weights, cost, divisor *ops.Node
	if s.weights != nil {
		weights = perClass(logits, s.weights)
	}
	switch {
	case rows.Indices == nil:
		cost, divisor = soft(k, s.gamma, rows.Scores, rows.Probabilities, weights)
	case s.gamma != 0:
		cost, divisor = focal(k, s.gamma, rows, weights)
	default:
		return graph.Apply(k, rows.Scores, rows.Indices, weights)
	}
	return ops.AsClassLoss(k.ClassSettings, cost, divisor, logits, target)
}

func (s *classSettings) op(classes int) ops.CrossEntropyOp {
	k := ops.CrossEntropyOp{Classes: classes, Smoothing: s.smoothing}
	k.Reduction, k.Ignores, k.Ignore = kernel.Reduction(chosen(s.reductions)), s.ignores, s.ignore
	if !(s.smoothing >= 0 && s.smoothing <= 1) {
		fail.With("smoothing is %v, want 0 to 1", s.smoothing)
	}
	if s.weights != nil && len(s.weights) != classes {
		fail.Shape.With("got %d class weights for %d classes", len(s.weights), classes)
	}
	checkWeights(s.weights)
	return k
}

func checkWeights(weights []float64) {
	for class, w := range weights {
		if !(w >= 0) || math.IsInf(w, 0) {
			fail.With("class %d has weight %v, want a finite one of at least 0", class, w)
		}
	}
}
