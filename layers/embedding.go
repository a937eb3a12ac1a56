package layers

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/op"
)

// Embedding looks up a row of Weight for each class. It maps a one-hot [..., classes], or
// integer indices [...], to [..., width]. A dense [..., classes] mixes the rows.
// Weight starts standard normal.
type Embedding struct {
	Weight *nn.Param // [classes, width]

	classes, width int
	padding        *int
}

// EmbeddingOption is a setting of [NewEmbedding].
type EmbeddingOption func(*Embedding)

// Padding names the class that fills up short sequences, as PyTorch's padding_idx does.
// Its row starts at 0 and gets no gradient from this layer.
func Padding(class int) EmbeddingOption { return func(e *Embedding) { e.padding = &class } }

// NewEmbedding returns a table of vectors.
func NewEmbedding(classes, width int, options ...EmbeddingOption) *Embedding {
	e := &Embedding{Weight: nn.NewParam(nn.Normal(1), classes, width), classes: classes, width: width}
	for set := range option.Given(options) {
		set(e)
	}
	startAtZero(e.Weight, e.padding)
	return e
}

// Params implements nn.Layer.
func (e *Embedding) Params() []nn.NamedParam { return nn.ParamsOf(e) }

// Forward implements nn.Layer.
func (e *Embedding) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	x, err := e.oneHot(s, x)
	if err != nil {
		return nil, err
	}
	if e.padding != nil {
		return e.padded(s, x)
	}
	return op.MatMul(x, s.Matrix(e.Weight))
}

func (e *Embedding) padded(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.Check(checkPadding(e.padding, e.classes))
	table := s.Matrix(e.Weight)
	if index, spec := graph.Operand(x); spec.Classes > 0 {
		return withoutGradient(ops.MatMul(x, table), index, *e.padding), nil
	}
	classes := nn.Must(op.Arange(s.Graph(), tensor.Float64, 0, float64(e.classes), 1))
	return op.MatMul(x, withoutGradient(table, classes, *e.padding))
}

// String names the layer in errors and summaries: "Embedding 1000→16".
func (e *Embedding) String() string { return fmt.Sprintf("Embedding %d→%d", e.classes, e.width) }
