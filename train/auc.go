package train

import (
	"math"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// ROCAUC is the metric "roc auc": the chance that a target of a class has a higher score for it than another row,
// with a tie as one half. The scores are the logits under a binary loss, and otherwise their softmax.
// A class that is always or never the target is left out, and if all are, the result is NaN.
//
// It is exact, so it keeps 16 bytes for each element of the output until the epoch ends.
func ROCAUC(average ...Averaging) Metric {
	a := lastAveraging(average)
	m := areaMetric{name: a.name("roc auc"), average: a}
	return Metric{Name: m.name, Observe: m.observe, Add: m.add, Value: m.value, settle: m.settle}
}

// areaMetric has a total in one of two forms. While it grows, that is the number of classes, and then a score
// and a truth for each class of each row. Once settled, it is 0, and then each class's area and count of targets.
type areaMetric struct {
	name    string
	average Averaging
}

// observe returns the number of classes, whether they are labels, the ignored value, all scores, and all targets.
func (m areaMetric) observe(o Observation) (_ *nn.Node, err error) {
	defer fail.Recover(&err)
	if o.classSettings().Binary {
		logits, truth := o.byLabel(m.average)
		return withHeader([]float64{float64(graph.SpecOf(logits).Shape[1]), 1, 0}, logits, truth), nil
	}
	o = o.asLossSees()
	r, s, dt := ranking{name: m.name, k: 1, limit: exactClasses, average: m.average}, o.classSettings(), o.floatType()
	rows := ops.ClassesLast(o.Output, o.Target, s.Axis)
	r.check(rows)
	header := []float64{float64(rows.Classes), 0, float64(ignoredBy(s))}
	return withHeader(header, ops.Convert(rows.Scores, dt), r.targets(rows, s, dt)), nil
}

func (areaMetric) add(total, batch []float64) []float64 {
	classes, areLabels, ignored, rest := int(batch[0]), batch[1] != 0, batch[2], batch[3:]
	if len(total) == 0 {
		total = []float64{batch[0]}
	} else if total[0] != batch[0] {
		fail.Shape.With("ROC AUC got a batch of %d classes or labels after one of %v", classes, total[0])
	}
	if areLabels {
		scores, truths := rest[:len(rest)/2], rest[len(rest)/2:]
		for i, score := range scores {
			total = append(total, score, truths[i])
		}
		return total
	}
	rows := len(rest) / (classes + 1)
	for row, target := range rest[rows*classes:] {
		if isCounted(target, ignored, classes) {
			total = appendRow(total, rest[row*classes:][:classes], int(target))
		}
	}
	return total
}

// appendRow adds the log-softmax of each logit, in a way that keeps the order of probabilities near 1.
func appendRow(total, logits []float64, target int) []float64 {
	peak := slices.Max(logits)
	best, others := slices.Index(logits, peak), 0.0
	for class, x := range logits {
		if class != best {
			others += math.Exp(x - peak)
		}
	}
	logSum := math.Log1p(others)
	for class, x := range logits {
		if total = append(total, x-peak-logSum, 0); class == target {
			total[len(total)-1] = 1
		}
	}
	return total
}

func (m areaMetric) settle(total []float64) []float64 {
	if len(total) == 0 || total[0] == 0 {
		return total
	}
	classes, pairs, settled := int(total[0]), total[1:], []float64{0}
	if m.average.way == micro {
		classes = 1
	}
	var yes, no []float64
	for class := range min(classes, len(pairs)) {
		yes, no = yes[:0], no[:0]
		for at := 2 * class; at < len(pairs); at += 2 * classes {
			if pairs[at+1] != 0 {
				yes = append(yes, pairs[at])
			} else {
				no = append(no, pairs[at])
			}
		}
		if len(yes) == 0 || len(no) == 0 {
			settled = append(settled, 0, 0)
		} else {
			settled = append(settled, area(yes, no), float64(len(yes)))
		}
	}
	return settled
}

// area returns the share of pairs in which the score from yes is the higher. It sorts both, and neither is empty.
func area(yes, no []float64) float64 {
	slices.Sort(yes)
	slices.Sort(no)
	if math.IsNaN(yes[0]) || math.IsNaN(no[0]) { // NaN sorts first
		return math.NaN()
	}
	wins, below, notAbove := 0.0, 0, 0
	for _, score := range yes {
		for below < len(no) && no[below] < score {
			below++
		}
		for notAbove < len(no) && no[notAbove] <= score {
			notAbove++
		}
		wins += float64(below+notAbove) / 2
	}
	return wins / float64(len(yes)) / float64(len(no))
}

func (m areaMetric) value(total []float64) float64 {
	total = m.settle(total)
	var sum, weights float64
	for class := range len(total) / 2 {
		if area, targets := total[1+2*class], total[2+2*class]; targets > 0 {
			weight := m.average.weight(class, targets)
			sum, weights = sum+weight*area, weights+weight
		}
	}
	return sum / weights
}
