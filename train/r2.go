package train

import (
	"math"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// R2 is the metric "r2": 1 minus the squared error over the targets' squared distance from their mean.
// For a matrix it is the mean of that over the columns, and any other array counts as one column.
// As in scikit-learn, a column of equal targets scores 1 if it has no error and otherwise 0, and fewer than 2 rows NaN.
func R2() Metric { return Metric{Name: "r2", Observe: observeFit, Add: addFit, Value: explained} }

// A column's totals are its count, the mean and the squared deviations of its targets, and its squared errors.
const columnTotals = 4

// observeFit returns the number of columns, the outputs and the targets.
func observeFit(o Observation) (_ *nn.Node, err error) {
	defer fail.Recover(&err)
	ops.RequireSameShape(o.Output, o.Target)
	columns := 1
	if shape := graph.SpecOf(o.Output).Shape; len(shape) == 2 {
		columns = shape[1]
	}
	return withHeader([]float64{float64(columns)}, ops.Convert(o.Output, o.floatType()), o.Target), nil
}

// addFit is Welford's update, which loses nothing to a large mean.
func addFit(total, batch []float64) []float64 {
	columns, rest := int(batch[0]), batch[1:]
	outputs, targets := rest[:len(rest)/2], rest[len(rest)/2:]
	total = grown(total, columnTotals*columns)
	for i, target := range targets {
		c := total[i%columns*columnTotals:]
		step, miss := target-c[1], outputs[i]-target
		c[0]++
		c[1] += step / c[0]
		c[2] += step * (target - c[1])
		c[3] += miss * miss
	}
	return total
}

func explained(total []float64) float64 {
	sum := 0.0
	for c := range slices.Chunk(total, columnTotals) {
		switch count, spread, errors := c[0], c[2], c[3]; {
		case count < 2 || math.IsNaN(errors):
			return math.NaN()
		case errors == 0:
			sum++
		case spread != 0:
			sum += 1 - errors/spread
		}
	}
	return sum / float64(len(total)/columnTotals)
}
