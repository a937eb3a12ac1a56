package onehot

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Cold returns the best class of each row of dense scores [..., classes], or of a one-hot
// array, as ints [...]. The first wins a tie, and NaN counts as largest.
func Cold(scores Value) (gorgonia.Value, error) { return ColdInto(nil, scores) }

// ColdInto is [Cold] with a destination [...], of any index type that holds every class.
func ColdInto(dst, scores Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("cold", &err)
	a, indexType := stored(scores), tensor.Int
	if !array.IsNil(dst) {
		indexType = dst.Dtype()
	}
	return graph.EvalValue(coldOp(a.Spec, indexType), dst, a), nil
}

// FromScores returns the one-hot array of the best class in each row of scores, as [Cold] picks it.
func FromScores(scores Value, options ...Option) (_ *Array, err error) {
	defer fail.Guard("one-hot", &err)
	a := stored(scores)
	batch, classes := splitClasses(a.Spec)
	best := graph.Eval(coldOp(a.Spec, specFor(batch, classes, options).Dtype), nil, a)
	best.Classes = classes
	return wrap(best), nil
}

func splitClasses(scores array.Spec) (batch []int, classes int) {
	shape := scores.FullShape()
	if len(shape) == 0 || shape[len(shape)-1] == 0 {
		fail.Shape.With("the scores have shape %v, want a class axis that is not empty", shape)
	}
	return shape[:len(shape)-1], shape[len(shape)-1]
}

func coldOp(scores array.Spec, indexType tensor.Dtype) ops.ArgMaxOp {
	_, classes := splitClasses(scores)
	if !dtype.IsIndex(indexType) || !holds(indexType, classes-1) {
		fail.Type.With("the destination has type %v, want an index type that holds %d classes, such as int", indexType.Type, classes)
	}
	return ops.ArgMaxOp{Classes: classes, Dtype: indexType, OneHot: scores.Classes > 0}
}

// coldLabels returns the best class of each row, on the host, for scores with one class a label.
func coldLabels(scores Value, labels int) []int {
	a := stored(scores)
	if _, classes := splitClasses(a.Spec); classes != labels {
		fail.Shape.With("the scores have %d classes (shape %v) but there are %d labels", classes, a.FullShape(), labels)
	}
	return ints(graph.Eval(coldOp(a.Spec, tensor.Int), nil, a))
}

// TopK returns the k best classes of each row of scores [..., classes], the best first,
// as ints [..., k], and their scores [..., k]. It ranks as [Cold] does. A one-hot array
// counts as its dense form in float32. Integer scores are ranked exactly, and returned as float64.
func TopK(scores Value, k int) (classes, values gorgonia.Value, err error) {
	defer fail.Guard("top-k", &err)
	a := stored(scores)
	batch, count := splitClasses(a.Spec)
	if k < 1 || k > count {
		fail.Index.With("k is %d, want 1 to %d for scores of shape %v", k, count, a.FullShape())
	}
	if a.Classes > 0 {
		a = ops.Expanded(a, tensor.Float32, 1, 0)
	}
	whole := dtype.Is(a.Dtype, dtype.Bool|dtype.Integer)
	if whole {
		a = fail.Must(a.Convert(dtype.Info(a.Dtype).Accumulator))
	}
	shape := array.Append(batch, k)
	index := fail.Must(array.New(a.Backend, array.Spec{Dtype: tensor.Int, Shape: shape}))
	best := fail.Must(array.New(a.Backend, a.WithShape(shape...)))
	if !a.IsEmpty() {
		fail.Check(kernel.Run(a.Backend, kernel.TopK{Index: index.Buffer, Values: best.Buffer, X: a.Buffer, Classes: count, K: k}))
	}
	if whole {
		best = fail.Must(best.Convert(tensor.Float64))
	}
	return graph.Value(index), graph.Value(best), nil
}
