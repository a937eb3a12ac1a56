package train

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Precision is the metric "precision": the share of a class's predictions that are right, or 0 if it has none.
// Like [Recall], [F1] and [IoU], it takes each row's best class, or under a binary loss each logit above 0.
func Precision(average ...Averaging) Metric {
	return overlap("precision", average, func(c counts) float64 { return ratio(c.right, c.predicted) }).metric()
}

// Recall is the metric "recall": the share of a class's targets that are found, or 0 if it has none.
func Recall(average ...Averaging) Metric {
	return overlap("recall", average, func(c counts) float64 { return ratio(c.right, c.actual) }).metric()
}

// F1 is the metric "f1": the harmonic mean of a class's precision and recall.
func F1(average ...Averaging) Metric {
	return overlap("f1", average, func(c counts) float64 { return ratio(2*c.right, c.predicted+c.actual) }).metric()
}

// IoU is the metric "iou": the intersection of a class's predictions and targets over their union.
// By default it is the mean IoU, over the classes or labels whose union is not empty.
func IoU(average ...Averaging) Metric {
	o := overlap("iou", average, func(c counts) float64 { return ratio(c.right, c.predicted+c.actual-c.right) })
	o.skipsLabels = true
	return o.metric()
}

// counts is how often a class was predicted rightly, was predicted, and was the target.
type counts struct{ right, predicted, actual float64 }

// overlapMetric is a function of counts. Its total is 1 for labels or 0 for classes, and then the counts of each.
type overlapMetric struct {
	name        string
	average     Averaging
	score       func(counts) float64
	skipsLabels bool // whether it leaves out a label that never occurs, as all do a class
}

func overlap(name string, average []Averaging, score func(counts) float64) overlapMetric {
	a := lastAveraging(average)
	return overlapMetric{name: a.name(name), average: a, score: score}
}

func (m overlapMetric) metric() Metric {
	size := func(classes int) int { return 1 + 3*classes }
	byClass := ranking{name: m.name, k: 1, limit: exactClasses, average: m.average}.metric(size,
		func(total []float64, _, target int, best []float64) {
			predicted := int(best[0])
			if predicted == target {
				total[1+3*target]++
			}
			total[2+3*predicted]++
			total[3+3*target]++
		})
	return Metric{Name: m.name, Value: m.value,
		Observe: func(o Observation) (*nn.Node, error) {
			if o.classSettings().Binary {
				return m.observeLabels(o)
			}
			return byClass.Observe(o)
		},
		Add: func(total, batch []float64) []float64 {
			if batch[0] > 0 { // the number of classes
				return byClass.Add(total, batch)
			}
			labels := int(batch[1])
			return addLabels(grown(total, size(labels)), labels, batch[2:])
		}}
}

// observeLabels returns 0, the number of labels, and for each element twice its truth plus its prediction.
func (m overlapMetric) observeLabels(o Observation) (_ *nn.Node, err error) {
	defer fail.Recover(&err)
	logits, truth := o.byLabel(m.average)
	outcomes := ops.Binary(kernel.Add, ops.Scale(truth, 2), above(logits, 0))
	return withHeader([]float64{0, float64(graph.SpecOf(logits).Shape[1])}, outcomes), nil
}

func addLabels(total []float64, labels int, outcomes []float64) []float64 {
	total[0] = 1
	for row := range slices.Chunk(outcomes, labels) {
		for label, outcome := range row {
			actual, predicted, own := int(outcome)/2, int(outcome)%2, total[1+3*label:]
			own[0], own[1], own[2] = own[0]+float64(actual*predicted), own[1]+float64(predicted), own[2]+float64(actual)
		}
	}
	return total
}

func (m overlapMetric) value(total []float64) float64 {
	var pooled counts
	var sum, weights float64
	for class := range len(total) / 3 {
		c := counts{total[1+3*class], total[2+3*class], total[3+3*class]}
		if c == (counts{}) && (total[0] == 0 || m.skipsLabels) {
			continue
		}
		pooled = counts{pooled.right + c.right, pooled.predicted + c.predicted, pooled.actual + c.actual}
		weight := m.average.weight(class, c.actual)
		sum, weights = sum+weight*m.score(c), weights+weight
	}
	if m.average.way == micro {
		return m.score(pooled)
	}
	return ratio(sum, weights)
}
