package layers

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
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

// oneHot checks the layer and its input, and returns x as [..., classes].
func (e *Embedding) oneHot(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(e.Weight != nil && (e.classes != 0 || e.width != 0), "layers.NewEmbedding")
	graph.Require(x)
	dt := s.Dtype() // which refuses a nil scope, whatever x is
	if isClasses(s, x) {
		x = graph.OneHot(ops.Indices(x), e.classes, dt)
	}
	requireLastAxis(x, e.classes)
	return x, nil
}

// isClasses reports whether x holds class numbers. In a model of integers, only the index types do.
func isClasses(s *nn.Scope, x *nn.Node) bool {
	return dtype.IsIndex(x.Dtype()) || dtype.IsInteger(x.Dtype()) && !dtype.IsInteger(s.Dtype())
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
