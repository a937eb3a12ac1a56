package layers

import (
	"errors"
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// plain is a layer without parameters.
type plain struct {
	name    string
	forward func(s *nn.Scope, x *nn.Node) (*nn.Node, error)
}

func (*plain) Params() []nn.NamedParam { return []nn.NamedParam{} }
func (p *plain) String() string        { return p.name }

func (p *plain) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	graph.Require(x)
	return p.forward(s, x)
}

// Func returns a layer without parameters that applies f. name stands in errors and summaries.
func Func(name string, f func(x *nn.Node) (*nn.Node, error)) nn.Layer {
	return &plain{name, func(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
		if f == nil {
			return nil, errors.New("the function is nil")
		}
		return f(x)
	}}
}

// Flatten keeps the first axis and joins the others: [n, ...] to [n, size].
func Flatten() nn.Layer {
	return Func("Flatten", func(x *nn.Node) (*nn.Node, error) {
		shape := []int(x.Shape())
		if len(shape) < 2 {
			return nil, fail.Shape.Errorf("input has shape %v, want at least 2 axes", shape)
		}
		return op.Reshape(x, shape[0], array.Product(shape[1:]))
	})
}

// Dropout zeroes each element with probability rate, in [0, 1), and divides the rest by
// 1-rate. In evaluation mode it does nothing.
func Dropout(rate float64) nn.Layer {
	return &plain{fmt.Sprintf("Dropout %v", rate), func(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
		ops.CheckRate(rate)
		if !s.Training() || rate == 0 {
			return x, nil
		}
		return op.Dropout(x, rate, s.Key())
	}}
}
