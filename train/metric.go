package train

import (
	"fmt"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/terms"
	"github.com/nn/nn/loss"
)

// Metric is a figure that is added up over batches, so that a short batch counts for less.
type Metric struct {
	Name string // its key in [Scores]
	// Observe adds to the graph the few numbers that the metric needs from a batch.
	Observe func(Observation) (*nn.Node, error)
	// Add returns total, which starts as nil, with one batch's numbers added.
	Add func(total, batch []float64) []float64
	// Value returns the metric for a total. It is nil if only [Scores.Totals] is wanted.
	Value func(total []float64) float64

	settle func(total []float64) []float64 // shrinks a total that has had its last batch; may be nil
}

// Observation is one batch in the graph.
type Observation struct {
	Output, Target, Loss *nn.Node // the model's first output, its target, and the one-element cost
	// Weight, of one element, declares the whole Loss a mean and gives its divisor. Batches and ranks
	// then count by it. By default the trainer finds the sums and means in Loss, and weighs each by itself.
	Weight *nn.Node
	// Log holds nodes to report beside the metrics, under their keys, such as the terms of Loss. Each adds up
	// over batches as a loss does. Of an array, the mean is reported.
	Log map[string]*nn.Node

	classLoss  *nn.Node // the class loss within Loss that is about Output, or else Loss
	sampleAxis int      // of Output
}

func checkMetrics(metrics []Metric) error {
	for i, m := range metrics {
		if m.Name == "" || m.Observe == nil || m.Add == nil {
			return fmt.Errorf("metric %d needs a Name, Observe and Add", i)
		}
		if slices.ContainsFunc(metrics[:i], func(other Metric) bool { return other.Name == m.Name }) {
			return fmt.Errorf("two metrics are named %q", m.Name)
		}
	}
	return nil
}

// Average is the mean of a loss that is not trained on, such as loss.MSE().
func Average(name string, f loss.Loss) Metric {
	if f == nil {
		return Metric{Name: name} // which the trainer refuses
	}
	return average(name, func(Observation) loss.Loss { return f })
}

func average(name string, pick func(Observation) loss.Loss) Metric {
	return Metric{Name: name, Add: addTerms,
		Observe: func(o Observation) (_ *nn.Node, err error) {
			defer fail.Recover(&err)
			return termFigures(terms.Apply(pick(o), o.Output, o.Target, o.sampleAxis)), nil
		},
		Value: func(total []float64) float64 { return learn.Tally(total).Cost() }}
}

// termFigures returns, for each term of a loss, its value, its weight and whether it is a sum.
func termFigures(all []learn.Term) *nn.Node {
	var numbers []*nn.Node
	for _, t := range all {
		value := graph.Reshape(t.Value, nil)
		weight, isSum := graph.Scalar(value, t.Weight), graph.Scalar(value, 0)
		if t.Count != nil {
			weight = ops.Binary(kernel.Mul, weight, ops.Convert(graph.Reshape(t.Count, nil), value.Dtype()))
		}
		if t.Sum {
			isSum = graph.Scalar(value, 1)
		}
		numbers = append(numbers, value, weight, isSum)
	}
	return ops.Stack(0, numbers...)
}

// addTerms adds the result of termFigures to a learn.Tally.
func addTerms(total, batch []float64) []float64 {
	var parts []learn.Part
	for term := range slices.Chunk(batch, 3) {
		parts = append(parts, learn.Part{Value: term[0], Weight: term[1], Sum: term[2] != 0})
	}
	return learn.Tally(total).Add(parts)
}
