package conv

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Layer is a convolution, as [Apply] defines it, or a transposed one, as [ApplyTranspose] does.
// Both parameters start uniform in ±1/√n, where n is the size of the weight past its first axis.
type Layer struct {
	Weight *nn.Param // [out, in/groups, kernel...], or [in, out/groups, kernel...] if transposed
	Bias   *nn.Param // [out], or nil

	conv    *convolution
	in, out int
	kernel  []int
}

// New returns a convolution from in to out channels, with a spatial axis for each length in kernel.
func New(in, out int, kernel []int, options ...Option) *Layer {
	return newLayer(newConvolution(options), in, out, kernel)
}

// New1D returns a convolution from [batch, in, length] to [batch, out, length'].
func New1D(in, out, kernel int, options ...Option) *Layer {
	return New(in, out, []int{kernel}, options...)
}

// New2D returns a convolution with a square kernel, from [batch, in, h, w] to [batch, out, h', w'].
func New2D(in, out, kernel int, options ...Option) *Layer {
	return New(in, out, []int{kernel, kernel}, options...)
}

// New3D returns a convolution with a cubic kernel, from [batch, in, d, h, w] to [batch, out, d', h', w'].
func New3D(in, out, kernel int, options ...Option) *Layer {
	return New(in, out, []int{kernel, kernel, kernel}, options...)
}

// NewTranspose is [New] for a transposed convolution.
func NewTranspose(in, out int, kernel []int, options ...TransposeOption) *Layer {
	return newLayer(newTransposed(options), in, out, kernel)
}

// NewTranspose1D is [New1D] for a transposed convolution.
func NewTranspose1D(in, out, kernel int, options ...TransposeOption) *Layer {
	return NewTranspose(in, out, []int{kernel}, options...)
}

// NewTranspose2D is [New2D] for a transposed convolution.
func NewTranspose2D(in, out, kernel int, options ...TransposeOption) *Layer {
	return NewTranspose(in, out, []int{kernel, kernel}, options...)
}

// NewTranspose3D is [New3D] for a transposed convolution.
func NewTranspose3D(in, out, kernel int, options ...TransposeOption) *Layer {
	return NewTranspose(in, out, []int{kernel, kernel, kernel}, options...)
}

func newLayer(c *convolution, in, out int, kernel []int) *Layer {
	l := &Layer{conv: c, in: in, out: out, kernel: slices.Clone(kernel)}
	shape := array.Append([]int{out, in}, kernel...)
	if c.transposed {
		shape[0], shape[1] = in, out
	}
	if l.checkGroups() == nil { // or Forward reports it
		shape[1] /= c.groupsFor(in)
	}
	init := nn.Uniform(1 / math.Sqrt(float64(array.Product(shape[1:]))))
	l.Weight = nn.NewParam(init, shape...)
	if !c.noBias {
		l.Bias = nn.NewParam(init, out)
	}
	return l
}

func (l *Layer) checkGroups() error {
	if groups := l.conv.groupsFor(l.in); groups < 1 || l.in%groups != 0 || l.out%groups != 0 {
		return fail.Shape.Errorf("groups is %d; it must be at least 1 and divide both %d and %d channels", groups, l.in, l.out)
	}
	return nil
}

// Params implements nn.Layer.
func (l *Layer) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *Layer) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(l.conv != nil && l.Weight != nil, "conv.New2D or the like")
	fail.Check(l.checkGroups())
	if l.conv.rule == causal && s.Streaming() {
		fail.With("a causal convolution does not remember earlier pieces, so it cannot run in a stream")
	}
	if shape := graph.SpecOf(x).Shape; len(shape) != 2+len(l.kernel) || shape[1] != l.in {
		return nil, fail.Shape.Errorf("input has shape %v, want a batch axis, %d channels and %d spatial axes",
			shape, l.in, len(l.kernel))
	}
	return l.conv.apply(x, s.Param(l.Weight), s.Param(l.Bias)), nil
}

// String names the layer in errors and summaries: "Conv 3x3 1→32".
func (l *Layer) String() string {
	name := "Conv"
	if l.conv != nil && l.conv.transposed {
		name = "ConvTranspose"
	}
	return fmt.Sprintf("%s %s %d→%d", name, sizeName(l.kernel), l.in, l.out)
}

// sizeName returns a name such as 3x3.
func sizeName(size []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(size), "[]"), " ", "x")
}
