package layers

import (
	"fmt"
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// EmbeddingBag looks up rows of Weight as [Embedding] does, and combines those of each bag. It maps
// integer indices [..., bag], or a one-hot [..., bag, classes], to [..., width]. Weight starts
// standard normal.
type EmbeddingBag struct {
	Weight *nn.Param // [classes, width]

	classes, width int
	mode           bagMode
	padding        *int
}

type bagMode int

const (
	bagMean bagMode = iota
	bagSum
	bagMax
)

// BagOption is a setting of [NewEmbeddingBag].
type BagOption func(*EmbeddingBag)

// BagSum adds the rows of a bag instead of averaging them.
func BagSum() BagOption { return func(e *EmbeddingBag) { e.mode = bagSum } }

// BagMax takes the largest of each column instead of averaging. Ties share the gradient.
func BagMax() BagOption { return func(e *EmbeddingBag) { e.mode = bagMax } }

// BagPadding names the class that fills up short bags. It is left out of the result, and its row
// starts at 0 and gets no gradient. A bag of nothing else gives zeros.
func BagPadding(class int) BagOption { return func(e *EmbeddingBag) { e.padding = &class } }

// NewEmbeddingBag returns a table of vectors whose bags are averaged, unless an option says otherwise.
func NewEmbeddingBag(classes, width int, options ...BagOption) *EmbeddingBag {
	e := &EmbeddingBag{Weight: nn.NewParam(nn.Normal(1), classes, width), classes: classes, width: width}
	for set := range option.Given(options) {
		set(e)
	}
	startAtZero(e.Weight, e.padding)
	return e
}

// Params implements nn.Layer.
func (e *EmbeddingBag) Params() []nn.NamedParam { return nn.ParamsOf(e) }

// Forward implements nn.Layer.
func (e *EmbeddingBag) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(e.Weight != nil && (e.classes != 0 || e.width != 0), "layers.NewEmbeddingBag")
	graph.Require(x)
	fail.Check(checkPadding(e.padding, e.classes))
	index, spec := graph.Operand(x)
	const notBags = "input is %v, want integer indices [..., bag] or a one-hot [..., bag, %d]"
	if !dtype.IsInteger(spec.Dtype) {
		fail.Type.With(notBags, spec, e.classes)
	}
	if spec.Rank() == 0 || spec.Classes != 0 && spec.Classes != e.classes {
		fail.Shape.With(notBags, spec, e.classes)
	}
	index = ops.Indices(index)
	table := s.Matrix(e.Weight)
	if got := graph.SpecOf(table).Shape; len(got) != 2 || got[0] != e.classes {
		fail.Shape.With("the weight has shape %v, want [%d %d]", got, e.classes, e.width)
	}
	counts := graph.Full(s.Graph(), array.Spec{Dtype: s.Dtype(), Shape: spec.Shape}, 1)
	if e.padding != nil {
		counts = isNot(index, *e.padding, s.Dtype())
	}
	sizes := ops.SumTo(counts, array.Append(spec.Shape[:spec.Rank()-1], 1))
	switch e.mode {
	case bagSum:
		return ops.MixRows(table, index, counts), nil
	case bagMean:
		sizes = ops.Map(kernel.Formula{Fn: kernel.Clamp, P: 1, Q: math.Inf(1)}, sizes)
		return ops.MixRows(table, index, ops.Binary(kernel.Div, counts, sizes)), nil
	default:
		rows := ops.Linear(graph.OneHot(index, e.classes, s.Dtype()), table, nil)
		if spec.Shape[spec.Rank()-1] == 0 { // zeros, as for a bag of padding
			return ops.Sum(rows, []int{-2}, false), nil
		}
		if e.padding == nil {
			return ops.Max(rows, []int{-2}), nil
		}
		rows = ops.Where(ops.Reshape(counts, array.Append(spec.Shape, 1)...), rows, graph.Scalar(rows, math.Inf(-1)))
		return ops.Where(sizes, ops.Max(rows, []int{-2}), graph.Scalar(rows, 0)), nil
	}
}

// String names the layer in errors and summaries: "EmbeddingBag 1000→16".
func (e *EmbeddingBag) String() string {
	return fmt.Sprintf("EmbeddingBag %d→%d", e.classes, e.width)
}
