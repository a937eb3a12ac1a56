package layers

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/op"
)

// Residual computes Body(x) + Skip(x). The two must have the same shape.
type Residual struct {
	Body nn.Layer // keeps the shape, unless Skip changes it alike
	Skip nn.Layer // nil passes x on as it is
}

// NewResidual returns body(x) + x.
func NewResidual(body nn.Layer) *Residual { return &Residual{Body: body} }

// Params implements nn.Layer.
func (r *Residual) Params() []nn.NamedParam { return nn.ParamsOf(r) }

// Forward implements nn.Layer.
func (r *Residual) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	body := nn.Must(s.Apply("body", r.Body, x))
	if r.Skip != nil {
		x = nn.Must(s.Apply("skip", r.Skip, x))
	}
	if got, want := []int(body.Shape()), []int(x.Shape()); !slices.Equal(got, want) {
		fail.Shape.With("the body gives shape %v but the skip path %v; they must match", got, want)
	}
	return op.Add(body, x)
}

// Parallel applies each of its layers to the input and joins their outputs.
// Their parameters are named by position.
type Parallel struct {
	Join   func(outputs ...*nn.Node) (*nn.Node, error) // gets the outputs in order
	Layers []nn.Layer                                  // each gets the whole input
}

// NewParallel returns the layers side by side, with their outputs concatenated along axis.
// Set Join for anything else.
func NewParallel(axis int, layers ...nn.Layer) *Parallel {
	return &Parallel{func(outputs ...*nn.Node) (*nn.Node, error) { return op.Concat(axis, outputs...) }, slices.Clone(layers)}
}

// Params implements nn.Layer.
func (p *Parallel) Params() []nn.NamedParam { return nn.Chain(p.Layers...).Params() }

// Forward implements nn.Layer.
func (p *Parallel) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	if p.Join == nil {
		return nil, errors.New("its Join is nil")
	}
	outputs := make([]*nn.Node, len(p.Layers))
	for i, l := range p.Layers {
		if outputs[i], err = s.Apply(strconv.Itoa(i), l, x); err != nil {
			return nil, err
		}
	}
	return p.Join(outputs...)
}

// Reshape keeps the first axis and gives each sample a shape, in which one axis may be -1.
func Reshape(shape ...int) nn.Layer {
	shape = slices.Clone(shape)
	return Func(fmt.Sprint("Reshape ", shape), func(x *nn.Node) (*nn.Node, error) {
		if x.Dims() == 0 {
			return nil, fail.Shape.Errorf("input has shape [], want at least 1 axis")
		}
		whole := slices.Concat(x.Shape()[:1], shape)
		if whole[0] == 0 { // no samples, but the length of a -1 follows from their shape
			sample, err := array.Resolve(x.Shape()[1:], shape)
			if err != nil {
				return nil, err
			}
			copy(whole[1:], sample)
		}
		return op.Reshape(x, whole...)
	})
}

// Permute reorders axes, the first included: axis i of the output is axis axes[i] of the input.
func Permute(axes ...int) nn.Layer {
	axes = slices.Clone(axes)
	return Func(fmt.Sprint("Permute ", axes), func(x *nn.Node) (*nn.Node, error) { return op.Permute(x, axes...) })
}
