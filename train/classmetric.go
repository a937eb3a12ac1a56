package train

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/terms"
	"github.com/nn/nn/loss"
)

// classSettings returns how the loss reads Output and Target. Without a class loss, the classes are last.
func (o Observation) classSettings() ops.ClassSettings {
	l, found := ops.ClassLossOf(o.classLoss)
	if !found {
		return ops.ClassSettings{Axis: -1}
	}
	if _, target := graph.Operand(o.Target); target.Classes > 0 {
		l.Binary = false // one class a row, whatever the loss
	}
	return l.ClassSettings
}

// asLossSees returns o with Output and Target in the layout that the loss's class axis refers to,
// if the loss has permuted or reshaped them.
func (o Observation) asLossSees() Observation {
	l, found := ops.ClassLossOf(o.classLoss)
	moved := found && !l.Binary && l.Logits != o.Output
	if moved && terms.Rearranges(l.Logits, o.Output) && terms.Rearranges(l.Target, o.Target) {
		o.Output, o.Target, o.sampleAxis = l.Logits, l.Target, 0
	}
	return o
}

// noClass is the target of a row of padding.
const noClass = -1

// Perplexity is the metric "perplexity": the exponential of the plain cross-entropy.
// Like each class metric, it follows the loss's class axis and leaves out the targets that the loss ignores.
func Perplexity() Metric {
	m := average("perplexity", func(o Observation) loss.Loss {
		s := o.classSettings()
		if s.Binary {
			fail.With("the loss takes each logit as a label of its own, but perplexity needs a softmax over classes")
		}
		if s.Ignores {
			return loss.CrossEntropy(loss.ClassAxis(s.Axis), loss.Ignore(s.Ignore))
		}
		return loss.CrossEntropy(loss.ClassAxis(s.Axis))
	})
	observe, mean := m.Observe, m.Value
	m.Observe = func(o Observation) (*nn.Node, error) { return observe(o.asLossSees()) }
	m.Value = func(total []float64) float64 { return math.Exp(mean(total)) }
	return m
}

// Accuracy is the metric "accuracy": the share of rows whose best class is the target. Under
// loss.BCEWithLogits it is the share of labels that are right: a logit above 0 for a target above one half.
func Accuracy() Metric {
	return hits("accuracy", 1, func([]int) bool { return true })
}

// TopK is the share of rows whose target is among the k best classes. Its name is "top-5" for 5.
// A row with several labels or none is an error.
func TopK(k int) Metric { return hits(fmt.Sprint("top-", k), k, func([]int) bool { return false }) }

func hits(name string, k int, byLabel func(shape []int) bool) Metric {
	m := ranking{name: name, k: k, limit: exactClasses, byLabel: byLabel}.metric(
		func(int) int { return 2 },
		func(total []float64, _, target int, best []float64) {
			total[1]++
			if slices.Contains(best, float64(target)) {
				total[0]++
			}
		})
	m.Value = func(total []float64) float64 { return ratio(total[0], total[1]) }
	return m
}

// exactClasses is the most classes whose indices are all exact in float32.
const exactClasses = 1 << 24

// confusionClasses keeps a matrix within 128 MiB.
const confusionClasses = 1 << 12

// Confusion counts rows by target and best class, for up to 4096 classes. [Scores.Confusion] has the result.
// Under loss.BCEWithLogits, one logit a row stands for the classes 0 and 1.
func Confusion() Metric {
	oneLogit := func(shape []int) bool { return len(shape) < 2 || shape[len(shape)-1] == 1 }
	return ranking{name: "confusion", k: 1, limit: confusionClasses, byLabel: oneLogit}.metric(
		func(classes int) int { return classes * classes },
		func(total []float64, classes, target int, best []float64) { total[target*classes+int(best[0])]++ })
}

// Confusion returns the counts of the [Confusion] metric, indexed by target and then by
// best class, or nil without that metric.
func (s Scores) Confusion() ConfusionMatrix {
	counts := s.Totals["confusion"]
	var matrix ConfusionMatrix
	for row := range slices.Chunk(counts, max(1, int(math.Sqrt(float64(len(counts)))))) {
		ints := make([]int, len(row))
		for i, n := range row {
			ints[i] = int(n)
		}
		matrix = append(matrix, ints)
	}
	return matrix
}

// ranking is a metric of each row's target and k best classes.
type ranking struct {
	name     string
	k, limit int
	average  Averaging
	// byLabel reports whether each logit of a binary loss is a row of two classes, for an output of this shape.
	byLabel func(shape []int) bool
}

// metric keeps size(classes) totals, and calls count for each row that is neither ignored nor padding.
func (r ranking) metric(size func(classes int) int, count func(total []float64, classes, target int, best []float64)) Metric {
	return Metric{Name: r.name, Observe: r.observe, Add: func(total, batch []float64) []float64 {
		classes, ignored := batch[0], batch[1]
		total = grown(total, size(int(classes)))
		for row := range slices.Chunk(batch[2:], 1+r.k) {
			if target := row[0]; isCounted(target, ignored, int(classes)) {
				count(total, int(classes), int(target), row[1:])
			}
		}
		return total
	}}
}

// observe returns the class count, the ignored value, and each row's target and k best classes.
func (r ranking) observe(o Observation) (_ *nn.Node, err error) {
	defer fail.Recover(&err)
	o = o.asLossSees()
	s, dt := o.classSettings(), o.floatType()
	var targets, best *nn.Node
	classes := 2
	if s.Binary && r.byLabel(o.Output.Shape()) {
		targets, best = labels(ops.Convert(o.Output, dt), ops.Convert(o.Target, dt))
	} else {
		rows := ops.ClassesLast(o.Output, o.Target, s.Axis)
		r.check(rows)
		classes, targets, best = rows.Classes, r.targets(rows, s, dt), bestClasses(rows.Scores, r.k)
	}
	rows := ops.Concat(1, ops.Reshape(ops.Convert(targets, dt), -1, 1), ops.Reshape(ops.Convert(best, dt), -1, r.k))
	return withHeader([]float64{float64(classes), float64(ignoredBy(s))}, rows), nil
}

func ignoredBy(s ops.ClassSettings) int {
	if s.Ignores {
		return s.Ignore
	}
	return noClass
}

func isCounted(target, ignored float64, classes int) bool {
	return target != ignored && target >= 0 && target < float64(classes)
}

func (r ranking) check(rows ops.ClassRows) {
	switch {
	case rows.Classes < max(r.k, 2) || r.k < 1:
		fail.Shape.With("scores have shape %v, want [..., classes] with at least 2 classes, and k (%d) from 1 to their number",
			graph.SpecOf(rows.Scores).Shape, r.k)
	case rows.Classes > r.limit:
		fail.With("the output has %d classes; the limit is %d", rows.Classes, r.limit)
	}
	r.average.check(rows.Classes)
}

// labels returns the true and the predicted class, 0 or 1, of each logit.
func labels(logits, target *nn.Node) (_, _ *nn.Node) {
	ops.RequireSameShape(logits, target)
	return above(target, 0.5), above(logits, 0)
}

func above(x *nn.Node, threshold float64) *nn.Node {
	return ops.Compare(kernel.Less, graph.Scalar(x, threshold), x)
}

// targets returns the class of each row.
func (r ranking) targets(rows ops.ClassRows, s ops.ClassSettings, dt tensor.Dtype) *nn.Node {
	name := "metric " + r.name
	switch {
	case rows.Indices == nil:
		p := ops.Distributions(name+" needs one class a row", ops.Convert(rows.Probabilities, dt), !s.Binary)
		likeliest := ops.Reshape(ops.Convert(bestClasses(p, 1), dt), -1)
		return ops.Where(ops.Reshape(ops.Sum(p, []int{-1}, false), -1), likeliest, graph.Scalar(p, noClass))
	case s.Ignores: // the loss checks them, and lets the ignored value pass
		return rows.Indices
	}
	return ops.ClassIndices(name, rows.Indices, rows.Classes)
}

func bestClasses(scores *nn.Node, k int) *nn.Node {
	return graph.Apply(ops.TopKOp{Classes: scores.Shape()[scores.Dims()-1], K: k}, scores)
}

func grown(total []float64, n int) []float64 {
	return append(total, make([]float64, max(0, n-len(total)))...)
}

// ratio is 0 where there was nothing to count.
func ratio(sum, count float64) float64 {
	if count == 0 {
		return 0
	}
	return sum / count
}
