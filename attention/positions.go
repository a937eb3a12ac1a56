package attention

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/op"
)

// Positions adds a learned vector to each step of [batch, steps, width]. It is saved as a
// PyTorch Embedding is, and likewise starts standard normal.
type Positions struct {
	Weight *nn.Param // [most steps, width]

	steps, width int
}

// NewPositions returns a table for sequences of up to the given number of steps.
func NewPositions(steps, width int) *Positions {
	return &Positions{nn.NewParam(nn.Normal(1), steps, width), steps, width}
}

// Params implements nn.Layer.
func (p *Positions) Params() []nn.NamedParam { return nn.ParamsOf(p) }

// Forward implements nn.Layer.
func (p *Positions) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(p.Weight != nil && (p.steps != 0 || p.width != 0), "attention.NewPositions")
	_, steps := checkSequences("input", x, p.width)
	if steps > p.steps {
		fail.Shape.With("input has %d steps, but there are positions for only %d", steps, p.steps)
	}
	table := s.Matrix(p.Weight)
	if steps < p.steps {
		table = nn.Must(op.Slice(table, 0, 0, steps))
	}
	return op.Add(x, table)
}

// String names the layer in errors and summaries: "Positions 64×128".
func (p *Positions) String() string { return fmt.Sprintf("Positions %d×%d", p.steps, p.width) }
