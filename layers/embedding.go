package layers

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/op"
)

// Embedding looks up a row of Weight for each class. It maps a one-hot [..., classes], or
// integer indices [...], to [..., width]. A dense [..., classes] mixes the rows.
// Weight starts standard normal.
type Embedding struct {
	Weight *nn.Param // [classes, width]

	classes, width int
}

// NewEmbedding returns a table of vectors.
func NewEmbedding(classes, width int) *Embedding {
	return &Embedding{Weight: nn.NewParam(nn.Normal(1), classes, width), classes: classes, width: width}
}

// Params implements nn.Layer.
func (e *Embedding) Params() []nn.NamedParam { return nn.ParamsOf(e) }

// Forward implements nn.Layer.
func (e *Embedding) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	x, err := e.oneHot(s, x)
	if err != nil {
		return nil, err
	}
	return op.MatMul(x, s.Matrix(e.Weight))
}

// String names the layer in errors and summaries: "Embedding 1000→16".
func (e *Embedding) String() string { return fmt.Sprintf("Embedding %d→%d", e.classes, e.width) }
