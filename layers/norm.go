package layers

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/op"
)

type normSettings struct {
	epsilon    *float64
	momentum   float64
	affine     bool
	statistics statistics
}

// NormOption is a setting of any normalisation layer: [Epsilon] or [Affine].
type NormOption func(*normSettings)

// Epsilon is added to the variance before its root is taken. The default is 1e-5, but see [RMSNorm].
func Epsilon(epsilon float64) NormOption { return func(s *normSettings) { s.epsilon = &epsilon } }

// Affine says whether the layer has a weight, which starts at 1, and a bias, which starts at 0.
// The default is true, except in [NewInstanceNorm].
func Affine(affine bool) NormOption { return func(s *normSettings) { s.affine = affine } }

func newNormSettings(affine bool, options []NormOption) normSettings {
	s := normSettings{affine: affine}
	for set := range option.Given(options) {
		set(&s)
	}
	return s
}

const defaultEpsilon = 1e-5

func (s *normSettings) epsilonOr(fallback float64) float64 {
	if s.epsilon == nil {
		return fallback
	}
	return *s.epsilon
}

func (s *normSettings) params(shape ...int) (weight, bias *nn.Param) {
	if !s.affine {
		return nil, nil
	}
	return nn.NewParam(nn.Constant(1), shape...), nn.NewParam(nil, shape...)
}

// LayerNorm gives the last axes of its input mean 0 and variance 1, then applies Weight and Bias.
type LayerNorm struct {
	Weight, Bias *nn.Param // shaped like those axes, or nil

	shape   []int
	epsilon float64
}

// NewLayerNorm returns a normalisation over the last axis of [..., width].
func NewLayerNorm(width int, options ...NormOption) *LayerNorm {
	return NewLayerNormOver([]int{width}, options...)
}

// NewLayerNormOver returns a normalisation over the last axes of [..., shape...].
func NewLayerNormOver(shape []int, options ...NormOption) *LayerNorm {
	s := newNormSettings(true, options)
	weight, bias := s.params(shape...)
	return &LayerNorm{weight, bias, slices.Clone(shape), s.epsilonOr(defaultEpsilon)}
}

// Params implements nn.Layer.
func (l *LayerNorm) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *LayerNorm) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	return op.LayerNorm(x, l.shape, s.Matrix(l.Weight), s.Matrix(l.Bias), l.epsilon)
}

// String names the layer in errors and summaries: "LayerNorm [128]".
func (l *LayerNorm) String() string { return fmt.Sprint("LayerNorm ", l.shape) }

// RMSNorm divides the last axes of its input by their root mean square, then applies Weight.
// As in PyTorch, the default epsilon is the precision of the element type: 2⁻²³ or 2⁻⁵².
type RMSNorm struct {
	Weight *nn.Param // shaped like those axes, or nil

	shape    []int
	settings normSettings
}

// NewRMSNorm returns a normalisation over the last axis of [..., width].
func NewRMSNorm(width int, options ...NormOption) *RMSNorm {
	return NewRMSNormOver([]int{width}, options...)
}

// NewRMSNormOver returns a normalisation over the last axes of [..., shape...].
func NewRMSNormOver(shape []int, options ...NormOption) *RMSNorm {
	s := newNormSettings(true, options)
	weight, _ := s.params(shape...)
	return &RMSNorm{weight, slices.Clone(shape), s}
}

// Params implements nn.Layer.
func (l *RMSNorm) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *RMSNorm) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	precision := 0x1p-23
	if s.Dtype() == tensor.Float64 {
		precision = 0x1p-52
	}
	return op.RMSNorm(x, l.shape, s.Matrix(l.Weight), l.settings.epsilonOr(precision))
}

// String names the layer in errors and summaries: "RMSNorm [128]".
func (l *RMSNorm) String() string { return fmt.Sprint("RMSNorm ", l.shape) }
