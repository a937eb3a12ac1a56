package loss

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/onehot"
)

// CTCOption is a setting of [CTC]: a [Reduction], [Lengths], [Blank], [BatchFirst] or [ZeroInfinity].
type CTCOption interface{ setCTC(*ctcSettings) }

type ctcSettings struct {
	kernel.Transcription
	reductions              []Reduction
	stepCounts, labelCounts *ops.Node
}

func (r Reduction) setCTC(s *ctcSettings) { s.reductions = append(s.reductions, r) }

type ctcOption func(*ctcSettings)

func (f ctcOption) setCTC(s *ctcSettings) { f(s) }

// Lengths gives each sample's count of steps and of labels, as integers [batch]. Either may be nil.
// The output past them may be anything finite, and the target anything.
func Lengths(steps, labels *gorgonia.Node) CTCOption {
	return ctcOption(func(s *ctcSettings) { s.stepCounts, s.labelCounts = steps, labels })
}

// Blank names the class that stands for no label. The default is 0.
func Blank(class int) CTCOption { return ctcOption(func(s *ctcSettings) { s.Blank = class }) }

// BatchFirst takes an output [batch, steps, classes].
func BatchFirst() CTCOption { return ctcOption(func(s *ctcSettings) { s.BatchFirst = true }) }

// ZeroInfinity gives a loss of 0, and not +Inf, to a sample whose labels do not fit into its steps.
func ZeroInfinity() CTCOption { return ctcOption(func(s *ctcSettings) { s.ZeroInfinity = true }) }

func ctcSettingsOf(options []CTCOption) (s ctcSettings) {
	for o := range option.Given(options) {
		o.setCTC(&s)
	}
	return s
}

// CTC is connectionist temporal classification: minus the logarithm of the probability that the steps spell
// the labels, once repeats are merged and blanks dropped. It has a term for each sample. As in PyTorch,
// [Mean] divides each by its count of labels first.
//
// output is logits or log-probabilities [steps, batch, classes]. target is indices [batch, labels], or one-hot.
// Without [Lengths], every step counts, and a target is padded with the blank or with negative numbers.
func CTC(options ...CTCOption) Loss {
	s := ctcSettingsOf(options)
	return define("ctc", func(output, target *ops.Node) *ops.Node {
		t, reduction := s.transcription(graph.SpecOf(output)), chosen(s.reductions)
		labels, spec := graph.Operand(target)
		const mismatch = "target is %v, want integer labels [%d, labels] of %d classes"
		if !dtype.IsInteger(spec.Dtype) {
			fail.Type.With(mismatch, spec, t.Batch, t.Classes)
		}
		if spec.Rank() != 2 || spec.Shape[0] != t.Batch || spec.Classes != 0 && spec.Classes != t.Classes {
			fail.Shape.With(mismatch+"; the output is %s", spec, t.Batch, t.Classes, s.layout())
		}
		t.Labels, t.PerLabel = spec.Shape[1], reduction == Mean
		if labels = ops.Indices(labels); t.Labels == 0 {
			labels = nil
		}
		steps, counts := countsOf(s.stepCounts, output, t.Batch), countsOf(s.labelCounts, output, t.Batch)
		return reduction.of(graph.Apply(ops.CTCOp{Transcription: t}, ops.Softmax(output, -1, true), labels, steps, counts))
	})
}

func countsOf(counts, output *ops.Node, batch int) *ops.Node {
	if counts == nil {
		return nil
	}
	graph.Require(output, counts)
	ops.CheckLengths(counts, batch)
	return counts
}

func (s ctcSettings) layout() string {
	if s.BatchFirst {
		return "[batch, steps, classes]"
	}
	return "[steps, batch, classes], unless with loss.BatchFirst"
}

// transcription checks an output, and adds its sizes to the settings.
func (s ctcSettings) transcription(output array.Spec) kernel.Transcription {
	const mismatch = "output is %v, want float scores %s"
	if !dtype.IsFloat(output.Dtype) {
		fail.Type.With(mismatch, output, s.layout())
	}
	if output.Rank() != 3 {
		fail.Shape.With(mismatch, output, s.layout())
	}
	t := s.Transcription
	t.Steps, t.Batch, t.Classes = output.Shape[0], output.Shape[1], output.Shape[2]
	if t.BatchFirst {
		t.Steps, t.Batch = t.Batch, t.Steps
	}
	if t.Blank < 0 || t.Blank >= t.Classes {
		fail.Index.With("the blank is class %d, but the output has %d classes", t.Blank, t.Classes)
	}
	return t
}

// DecodeCTC returns the labels of each sample, greedily: it takes the best class of each step, merges repeats
// and drops blanks. scores is as the output of [CTC], on any device. steps has each sample's count of steps,
// as integers [batch], or is nil. Of the options, it reads [Blank] and [BatchFirst].
func DecodeCTC(scores, steps nn.Value, options ...CTCOption) (_ [][]int, err error) {
	defer fail.Guard("decode ctc", &err)
	t := ctcSettingsOf(options).transcription(fail.Must(array.Of(scores)).Spec)
	best := fail.Must(nn.Ints(fail.Must(onehot.Cold(scores))))
	counts := slices.Repeat([]int{t.Steps}, t.Batch)
	if !array.IsNil(steps) {
		if got := fail.Must(array.Of(steps)).Spec; !slices.Equal(got.FullShape(), []int{t.Batch}) {
			fail.Shape.With("the lengths are %v, want integers of shape [%d]", got, t.Batch)
		}
		counts = fail.Must(nn.Ints(steps))
	}
	stepStride, sampleStride := t.Strides()
	labels := make([][]int, t.Batch)
	for sample, count := range counts {
		if count < 0 || count > t.Steps {
			fail.Index.With("sample %d has length %d, want 0 to %d", sample, count, t.Steps)
		}
		path := make([]int, count)
		for step := range path {
			path[step] = best[(step*stepStride+sample*sampleStride)/t.Classes]
		}
		labels[sample] = slices.DeleteFunc(slices.Compact(path), func(class int) bool { return class == t.Blank })
	}
	return labels, nil
}
