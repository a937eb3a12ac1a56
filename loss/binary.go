package loss

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// BinaryOption is a setting of [BCEWithLogits] and [BinaryFocal]: a [Reduction], [ClassAxis], [PositiveWeight]
// or [Alpha].
type BinaryOption interface{ setBinary(*binarySettings) }

// CommonOption is a setting of every loss over classes or labels: a [Reduction] or [ClassAxis].
type CommonOption interface {
	ClassOption
	BinaryOption
}

type binarySettings struct {
	reductions []Reduction
	axis       *int
	positive   []float64
	alpha      *float64
	gamma      float64
}

func (r Reduction) setBinary(s *binarySettings) { s.reductions = append(s.reductions, r) }
func (a classAxis) setBinary(s *binarySettings) { s.axis = new(int(a)) }

type binaryOption func(*binarySettings)

func (f binaryOption) setBinary(s *binarySettings) { f(s) }

// PositiveWeight scales the part of each term that is about a target of 1, as PyTorch's pos_weight does.
// It takes one weight, or one for each label along the [ClassAxis]. The mean still divides by the number of terms.
func PositiveWeight(weights ...float64) BinaryOption {
	weights = append([]float64{}, weights...)
	return binaryOption(func(s *binarySettings) { s.positive = weights })
}

// Alpha scales a term by share for a target of 1, and by 1-share for a target of 0. Torchvision's focal loss has 0.25.
func Alpha(share float64) BinaryOption {
	return binaryOption(func(s *binarySettings) { s.alpha = &share })
}

func binarySettingsOf[O BinaryOption](options []O) (s binarySettings) {
	for o := range option.Given(options) {
		o.setBinary(&s)
	}
	return s
}

// BCEWithLogits is the binary cross-entropy -target·log p - (1-target)·log(1-p) for p = sigmoid(output),
// in nats, a term for each element. Large logits lose no precision.
// A target outside 0 to 1 is an error when the graph runs.
func BCEWithLogits(options ...BinaryOption) Loss {
	return binarySettingsOf(options).crossEntropy("bce with logits")
}

// BinaryFocal is [BCEWithLogits] with each term scaled by (1-p)^gamma, where p is the probability
// that the output gives to the target. A gamma of 2 is usual.
func BinaryFocal(gamma float64, options ...BinaryOption) Loss {
	s := binarySettingsOf(options)
	s.gamma = gamma
	return s.crossEntropy("binary focal")
}

func (s binarySettings) crossEntropy(name string) Loss {
	return define(name, func(output, target *ops.Node) *ops.Node {
		ops.RequireSameShape(output, target)
		read := s.reading(output)
		return ops.AsClassLoss(read, chosen(s.reductions).of(s.terms(name, output, target, read.Axis)), nil, output, target)
	})
}

// reading returns how the loss reads an output.
func (s binarySettings) reading(output *ops.Node) ops.ClassSettings {
	read := ops.ClassSettings{Reduction: kernel.Reduction(chosen(s.reductions)), Axis: -1, Binary: true}
	if shape := graph.SpecOf(output).Shape; s.axis != nil {
		read.Axis, read.AxisNamed = fail.Must(array.Axis(*s.axis, shape))-len(shape), true
	}
	return read
}

func (s binarySettings) terms(name string, output, target *ops.Node, axis int) *ops.Node {
	ops.Lift(&output, &target)
	yes := ops.Probabilities(name, target)
	no := oneMinus(yes)
	mixed := func(ifYes, ifNo *ops.Node) *ops.Node {
		return ops.Binary(kernel.Add, times(yes, ifYes), times(no, ifNo))
	}
	negated, softplus := ops.Scale(output, -1), kernel.Formula{Fn: kernel.Softplus, P: math.Inf(1)}
	terms := mixed(s.weighted(ops.Map(softplus, negated), axis), ops.Map(softplus, output))
	if s.gamma != 0 {
		miss := mixed(ops.Activate(kernel.Sigmoid, negated), ops.Activate(kernel.Sigmoid, output))
		terms = times(terms, focus(miss, s.gamma))
	}
	if s.alpha != nil {
		if !(*s.alpha >= 0 && *s.alpha <= 1) {
			fail.With("alpha is %v, want 0 to 1", *s.alpha)
		}
		terms = times(terms, mixed(graph.Scalar(yes, *s.alpha), graph.Scalar(yes, 1-*s.alpha)))
	}
	return terms
}

// weighted applies the positive weights. axis counts from the end.
func (s binarySettings) weighted(x *ops.Node, axis int) *ops.Node {
	if s.positive == nil {
		return x
	}
	checkWeights(s.positive)
	if len(s.positive) == 1 {
		return ops.Scale(x, s.positive[0])
	}
	if shape := graph.SpecOf(x).Shape; len(shape) == 0 || shape[len(shape)+axis] != len(s.positive) {
		fail.Shape.With("got %d positive weights for an output of shape %v; want one, or one for each label "+
			"along axis %d, which loss.ClassAxis sets", len(s.positive), shape, axis)
	}
	shape := slices.Repeat([]int{1}, -axis)
	shape[0] = len(s.positive)
	return times(x, ops.Reshape(perClass(x, s.positive), shape...))
}

func oneMinus(x *ops.Node) *ops.Node { return ops.Binary(kernel.Sub, graph.Scalar(x, 1), x) }
