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
	if graph.Require(n); !graph.SpecOf(n).Equal(want) {
		fail.With("%s is %v, want %v for an input of shape %v", name, graph.SpecOf(n), want, graph.SpecOf(x).Shape)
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
		fail.With("the shape to normalise over is [], want at least one axis")
	}
	if lead := spec.Rank() - len(shape); lead < 0 || !slices.Equal(spec.Shape[lead:], shape) {
		fail.With("input has shape %v, want last axes %v", spec.Shape, shape)
	}
	width, row := array.Product(shape), spec.WithShape(slices.Clone(shape)...)
	bound := func(in []kernel.Buffer, moments kernel.Buffer) kernel.NormRows {
		return kernel.NormRows{X: in[0], Weight: in[1], Moments: moments, Width: width, Epsilon: epsilon, RMS: rms}
	}
	backward := &graph.Op{Name: "layer norm gradient", Out: graph.Specs(spec, row, row), InPlace: []int{3}, Grad: graph.FirstOrderOnly,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.RowNormGrad{NormRows: bound(in, in[2]), DX: out[0], DWeight: out[1], DBias: out[2], DY: in[3]})
		}}
	return graph.Apply(&graph.Op{Name: "layer norm", Out: graph.Specs(spec, spec.WithShape(spec.Len()/width, 2)), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.RowNorm{NormRows: bound(in, out[1]), Y: out[0], Bias: in[2]})
		},
		Grad: func(b graph.Backward) []*Node { return graph.ApplyAll(backward, b.In[0], b.In[1], b.Out[1], b.Grad[0]) },
	}, x, parameter("weight", weight, x, row.Shape, 1), parameter("bias", bias, x, row.Shape, 0))
}
