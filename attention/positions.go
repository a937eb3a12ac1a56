package attention

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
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
func (p *Positions) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return p.Run(s, x, nil) }

// Run gives step i the position i + offset. offsets is nil, one integer, or [batch] integers. Under a negative
// offset, as for padding on the left, the first steps all have position 0. A stream adds the steps that it has read.
func (p *Positions) Run(s *nn.Scope, x, offsets *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(p.Weight != nil && (p.steps != 0 || p.width != 0), "attention.NewPositions")
	batch, steps := checkSequences("input", x, p.width)
	table := s.Matrix(p.Weight)
	if s.Streaming() && offsets == nil {
		core(s).Steps(batch, steps).Limit(p.steps)
	}
	switch {
	case s.Streaming() || offsets != nil:
		table = ops.MatMul(graph.OneHot(positionsOf(s, x, offsets), p.steps, table.Dtype()), table)
	case steps > p.steps:
		fail.Shape.With("input has %d steps, but there are positions for only %d", steps, p.steps)
	case steps < p.steps:
		table = ops.Slice(table, 0, 0, steps)
	}
	return op.Add(x, table)
}

// String names the layer in errors and summaries: "Positions 64×128".
func (p *Positions) String() string { return fmt.Sprintf("Positions %d×%d", p.steps, p.width) }

// positionsOf returns the position of each step of x, as integers [steps] or [batch, steps].
func positionsOf(s *nn.Scope, x, offsets *nn.Node) *nn.Node {
	batch, steps := checkSequences("input", x, -1)
	type counting struct{ steps int }
	var positions *nn.Node
	if s.Streaming() {
		positions = core(s).Steps(batch, steps).Positions()
	} else {
		positions = core(s).Shared(counting{steps}, func() *nn.Node {
			return ops.Arange(s.Graph(), tensor.Int64, 0, float64(steps), 1)
		})
	}
	if offsets == nil {
		return positions
	}
	if offsets.Dims() > 0 || !dtype.IsIndex(offsets.Dtype()) {
		ops.CheckPerSequence("offsets", offsets, batch)
		offsets = ops.Reshape(offsets, batch, 1)
	}
	moved := nn.Must(op.Add(ops.Convert(positions, tensor.Int64), nn.Must(op.Convert(offsets, tensor.Int64))))
	return ops.RealBinary(kernel.Maximum, kernel.IntMaximum, moved, wholeNumber(x, 0))
}

// wholeNumber adds an int64 to the graph of like.
func wholeNumber(like *nn.Node, n int) *nn.Node {
	return ops.Full(like.Graph(), tensor.Int64, float64(n), nil)
}
