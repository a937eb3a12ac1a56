package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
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
}

// Observation is one batch in the graph.
type Observation struct {
	Output, Target, Loss *nn.Node // the model's first output, its target, and the one-element cost
	// Weight, of one element, declares the whole Loss a mean and gives its divisor. Batches and ranks
	// then count by it. By default the trainer finds the sums and means in Loss, and weighs each by itself.
	Weight *nn.Node

	first *nn.Node // the class loss within Loss that is about Output, or else Loss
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

// average observes, for each term of a loss, its value, its weight and whether it is a sum.
func average(name string, pick func(Observation) loss.Loss) Metric {
	const width = 3
	return Metric{Name: name,
		Observe: func(o Observation) (_ *nn.Node, err error) {
			defer fail.Recover(&err)
			var numbers []*nn.Node
			for _, t := range terms.Apply(pick(o), o.Output, o.Target) {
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
			return ops.Stack(0, numbers...), nil
		},
		Add: func(total, batch []float64) []float64 {
			var parts []learn.Part
			for term := range slices.Chunk(batch, width) {
				parts = append(parts, learn.Part{Value: term[0], Weight: term[1], Sum: term[2] != 0})
			}
			return learn.Tally(total).Add(parts)
		},
		Value: func(total []float64) float64 { return learn.Tally(total).Cost() }}
}

func grown(total []float64, n int) []float64 {
	return append(total, make([]float64, max(0, n-len(total)))...)
}

// Perplexity is the metric "perplexity": the exponential of the plain cross-entropy.
// Like each class metric, it leaves out the class that the loss ignores.
func Perplexity() Metric {
	m := average("perplexity", func(o Observation) loss.Loss {
		if class := ops.IgnoredClass(o.first); class >= 0 {
			return loss.CrossEntropy(loss.Ignore(class))
		}
		return loss.CrossEntropy()
	})
	mean := m.Value
	m.Value = func(total []float64) float64 { return math.Exp(mean(total)) }
	return m
}

// Accuracy is the metric "accuracy": the share of rows whose best class is the target.
func Accuracy() Metric { return hits("accuracy", 1) }

// TopK is the share of rows whose target is among the k best classes. Its name is "top-5" for 5.
func TopK(k int) Metric { return hits(fmt.Sprint("top-", k), k) }

func hits(name string, k int) Metric {
	m := classMetric(name, k, exactClasses, func(total []float64, _, target int, best []float64) []float64 {
		if total[1]++; slices.Contains(best, float64(target)) {
			total[0]++
		}
		return total
	}, func(int) int { return 2 })
	m.Value = func(total []float64) float64 { return ratio(total[0], total[1]) }
	return m
}

// confusionClasses keeps a matrix within 128 MiB.
const confusionClasses = 1 << 12

// Confusion counts rows by target and best class, for up to 4096 classes. [Scores.Confusion] has the result.
func Confusion() Metric {
	return classMetric("confusion", 1, confusionClasses, func(total []float64, classes, target int, best []float64) []float64 {
		total[target*classes+int(best[0])]++
		return total
	}, func(classes int) int { return classes * classes })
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

// exactClasses is the most classes whose indices are all exact in float32.
const exactClasses = 1 << 24

// classMetric observes the class count, the ignored class, and each row's target and k best classes.
func classMetric(name string, k, limit int, count func(total []float64, classes, target int, best []float64) []float64, size func(classes int) int) Metric {
	return Metric{Name: name,
		Observe: func(o Observation) (_ *nn.Node, err error) {
			defer fail.Recover(&err)
			scores, dt := graph.SpecOf(o.Output), o.Output.Dtype()
			best := bestClasses(o.Output, k)
			classes := scores.Shape[scores.Rank()-1]
			if classes > limit {
				return nil, fmt.Errorf("the output has %d classes; the limit is %d", classes, limit)
			}
			rows := ops.Concat(1, ops.Reshape(ops.Convert(targetClasses(o.Target, scores), dt), -1, 1), ops.Reshape(ops.Convert(best, dt), -1, k))
			header := fail.Must(array.FromFloats(scores.WithShape(2), []float64{float64(classes), float64(ops.IgnoredClass(o.first))}))
			return ops.Concat(0, graph.Constant(rows.Graph(), header), ops.Reshape(rows, -1)), nil
		},
		Add: func(total, batch []float64) []float64 {
			classes, ignored := int(batch[0]), batch[1]
			total = grown(total, size(classes))
			for row := range slices.Chunk(batch[2:], 1+k) {
				if row[0] != ignored {
					total = count(total, classes, int(row[0]), row[1:])
				}
			}
			return total
		}}
}

// targetClasses returns the class of each row of a one-hot, index or soft target.
func targetClasses(target *nn.Node, scores array.Spec) *nn.Node {
	stored, spec := graph.Operand(target)
	want := scores.Shape
	if spec.Classes == 0 && dtype.IsIndex(spec.Dtype) {
		want = want[:len(want)-1]
	}
	if !slices.Equal(spec.FullShape(), want) {
		fail.With("target is %v but output has shape %v", spec, scores.Shape)
	}
	if dtype.IsIndex(spec.Dtype) {
		return stored
	}
	return bestClasses(target, 1)
}

func bestClasses(scores *nn.Node, k int) *nn.Node {
	spec := graph.SpecOf(scores)
	if spec.Rank() == 0 || spec.Shape[spec.Rank()-1] < max(k, 2) || k < 1 {
		fail.With("scores have shape %v, want [..., classes] with at least 2 classes, and k (%d) from 1 to their number", spec.Shape, k)
	}
	return graph.Apply(ops.TopKOp{Classes: spec.Shape[spec.Rank()-1], K: k}, scores)
}
