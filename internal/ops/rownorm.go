package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

func checkEpsilon(epsilon float64) {
	if !(epsilon >= 0) || math.IsInf(epsilon, 0) {
		fail.With("epsilon is %v, want a finite number of at least 0", epsilon)
	}
}

// parameter checks an operand of a normalisation of x. If it is nil, it returns an array of fallback.
func parameter(name string, n, x *Node, shape []int, fallback float64) *Node {
	want := graph.SpecOf(x).WithShape(shape...)
	if n == nil {
		return graph.Full(x.Graph(), want, fallback)
	}
	graph.Require(n)
	if got := graph.SpecOf(n); !got.Equal(want) {
		graph.Mismatch(got, want).With("%s is %v, want %v for an input of shape %v", name, got, want, graph.SpecOf(x).Shape)
	}
	return n
}

// RowNorm normalises x over its last axes, which have the given shape, as weight and bias do unless
// they are nil. With rms it subtracts no mean.
func RowNorm(x *Node, shape []int, weight, bias *Node, epsilon float64, rms bool) *Node {
	Lift(&x, &weight, &bias)
	spec := floatSpec(x)
	checkEpsilon(epsilon)
	if len(shape) == 0 {
		fail.Shape.With("the shape to normalise over is [], want at least one axis")
	}
	if lead := spec.Rank() - len(shape); lead < 0 || !slices.Equal(spec.Shape[lead:], shape) {
		fail.Shape.With("input has shape %v, want last axes %v", spec.Shape, shape)
	}
	shape = slices.Clone(shape)
	return graph.Apply(RowNormOp{array.Product(shape), epsilon, rms},
		x, parameter("weight", weight, x, shape, 1), parameter("bias", bias, x, shape, 0))
}

// RowNormOp maps x, a weight and a bias to y and the moments of each row of Width elements.
type RowNormOp struct {
	Width   int
	Epsilon float64
	RMS     bool
}

func (RowNormOp) Name() string         { return "layer norm" }
func (RowNormOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op RowNormOp) Outputs(in []array.Spec) []array.Spec {
	return graph.Specs(in[0], in[0].WithShape(in[0].Len()/max(op.Width, 1), 2))
}

func (op RowNormOp) arguments(in []kernel.Buffer, moments kernel.Buffer) kernel.NormRows {
	return kernel.NormRows{X: in[0], Weight: in[1], Moments: moments, Width: op.Width, Epsilon: op.Epsilon, RMS: op.RMS}
}

func (op RowNormOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.RowNorm{NormRows: op.arguments(in, out[1]), Y: out[0], Bias: in[2]})
}

func (op RowNormOp) Grad(b graph.Backward) []*Node {
	if b.Grad[0] == nil { // a tape has given the moments zeros
		return nil
	}
	return graph.ApplyAll(rowNormGradOp{forward: op}, b.In[0], b.In[1], b.Out[1], b.Grad[0])
}

// rowNormGradOp maps x, the weight, the moments and the gradient of y to those of x, the weight and the bias.
type rowNormGradOp struct{ forward RowNormOp }

func (rowNormGradOp) Name() string                         { return "layer norm gradient" }
func (rowNormGradOp) Memory() graph.Memory                 { return graph.InPlace(3) }
func (rowNormGradOp) Outputs(in []array.Spec) []array.Spec { return graph.Specs(in[0], in[1], in[1]) }

func (op rowNormGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.RowNormGrad{NormRows: op.forward.arguments(in, in[2]),
		DX: out[0], DWeight: out[1], DBias: out[2], DY: in[3]})
}
