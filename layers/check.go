package layers

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// check returns what is wrong with the layer or its input.
func (d *Dense) check(s *nn.Scope, x *nn.Node) (err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(d.Weight != nil && d.made, "layers.NewDense")
	requireLastAxis(x, d.in)
	if want := s.Dtype(); dtype.IsIndex(x.Dtype()) && dtype.IsFloat(want) {
		fail.Type.With("input is %v, want %v; pass class numbers as a one-hot array", graph.SpecOf(x), want)
	}
	return nil
}

func requireLastAxis(x *nn.Node, want int) {
	if shape := graph.SpecOf(x).Shape; len(shape) == 0 || shape[len(shape)-1] != want {
		fail.Shape.With("input has shape %v, want last axis %d", shape, want)
	}
}

func requireChannels(x *nn.Node, want int) {
	if shape := graph.SpecOf(x).Shape; len(shape) < 2 || shape[1] != want {
		fail.Shape.With("input has shape %v, want [batch, %d, ...]", shape, want)
	}
}
