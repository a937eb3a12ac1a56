package loss

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// ClassOption is a setting of [CrossEntropy]: a [Reduction], [ClassWeights], [Ignore] or [Smoothing].
type ClassOption interface{ Set(*ClassSettings) }

// ClassSettings is what the options of [CrossEntropy] set.
type ClassSettings struct {
	reductions []Reduction
	weights    []float64
	ignore     *int
	smoothing  float64
}

// Set implements [ClassOption].
func (r Reduction) Set(s *ClassSettings) { s.reductions = append(s.reductions, r) }

type classOption func(*ClassSettings)

func (f classOption) Set(s *ClassSettings) { f(s) }

// ClassWeights scales each term by the weight of its target. The mean then divides by the
// sum of those weights.
func ClassWeights(weights ...float64) ClassOption {
	weights = append([]float64{}, weights...)
	return classOption(func(s *ClassSettings) { s.weights = weights })
}

// Ignore leaves out the terms whose target is class, such as padding. If that leaves none,
// the loss and its gradient are 0.
func Ignore(class int) ClassOption {
	return classOption(func(s *ClassSettings) { s.ignore = &class })
}

// Smoothing moves a share of each target, from 0 to 1, evenly to all classes. The default is 0.
func Smoothing(share float64) ClassOption {
	return classOption(func(s *ClassSettings) { s.smoothing = share })
}

// CrossEntropy is -log softmax(output)[target], in nats, a term for each row. output is
// logits [..., classes]; target is one-hot [..., classes] or integer indices [...].
//
// A target of floats [..., classes] is soft: a row holds probabilities, and its term is the expected
// one under them. As in PyTorch, the mean then divides by the number of rows whatever the
// [ClassWeights]. [Ignore] leaves out that class's probability, from the divisor too.
func CrossEntropy(options ...ClassOption) Loss {
	var s ClassSettings
	for o := range option.Given(options) {
		o.Set(&s)
	}
	return define("cross-entropy", s.apply)
}

func (s *ClassSettings) apply(logits, target *ops.Node) *ops.Node {
	spec := graph.SpecOf(logits)
	if spec.Rank() == 0 || !dtype.IsFloat(spec.Dtype) {
		fail.With("output is %v, want float logits [..., classes]", spec)
	}
	classes := spec.Shape[spec.Rank()-1]
	if dtype.IsIndex(target.Dtype()) {
		if lead := spec.Shape[:spec.Rank()-1]; !slices.Equal(target.Shape(), lead) {
			fail.With("target indices have shape %v but output has shape %v; want %v", []int(target.Shape()), spec.Shape, lead)
		}
		target = graph.OneHot(target, classes, spec.Dtype)
	}
	requireSameShape(logits, target)
	indices, hot := graph.Operand(target)
	k := s.op(classes)
	var weights *ops.Node
	if s.weights != nil {
		weights = perClass(logits, s.weights)
	}
	if hot.Classes == 0 {
		return soft(k, logits, target, weights)
	}
	return graph.Apply(k, logits, indices, weights)
}

func (s *ClassSettings) op(classes int) ops.CrossEntropyOp {
	k := ops.CrossEntropyOp{Classes: classes, Ignore: -1, Smoothing: s.smoothing, Reduction: kernel.Reduction(chosen(s.reductions))}
	if !(s.smoothing >= 0 && s.smoothing <= 1) {
		fail.With("smoothing is %v, want 0 to 1", s.smoothing)
	}
	if s.weights != nil && len(s.weights) != classes {
		fail.With("got %d class weights for %d classes", len(s.weights), classes)
	}
	for class, w := range s.weights {
		if !(w >= 0) || math.IsInf(w, 0) {
			fail.With("class %d has weight %v, want a finite one of at least 0", class, w)
		}
	}
	if s.ignore != nil {
		if k.Ignore = *s.ignore; k.Ignore < 0 || k.Ignore >= classes {
			fail.With("the ignored class is %d, want one from 0 to %d", k.Ignore, classes-1)
		}
	}
	return k
}
