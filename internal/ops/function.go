package ops

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// floatSpec returns the type of x, which must hold floats.
func floatSpec(x *Node) (spec array.Spec) {
	if spec = graph.SpecOf(x); !dtype.IsFloat(spec.Dtype) {
		fail.With("the operand is %v, want float32 or float64", spec)
	}
	return spec
}

// RequireFinite refuses a setting that is NaN or infinite.
func RequireFinite(name string, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		fail.With("%s is %v, want a finite number", name, value)
	}
}

// Map applies a function element by element.
func Map(f kernel.Formula, x *Node) *Node {
	return graph.Apply(&graph.Op{Name: f.Fn.String(), Out: graph.Specs(floatSpec(x)), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Map{Formula: f, Y: out[0], X: in[0]})
		},
		Grad: func(b graph.Backward) []*Node { return []*Node{mapGrad(f, b.Grad[0], b.In[0], b.Out[0])} }}, x)
}

func mapGrad(f kernel.Formula, dy, x, y *Node) *Node {
	switch f.Fn {
	case kernel.Exp:
		return Binary(kernel.Mul, dy, y)
	case kernel.Log:
		return Binary(kernel.Div, dy, x)
	case kernel.Sqrt:
		return Binary(kernel.Div, dy, Scale(y, 2))
	case kernel.Pow:
		return Binary(kernel.Mul, dy, Scale(Pow(x, f.P-1), f.P))
	default:
		return graph.Apply(&graph.Op{Name: f.Fn.String() + " gradient", Out: graph.Specs(graph.SpecOf(x)), InPlace: []int{0, 1},
			Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
				return kernel.Run(b, kernel.MapGrad{Formula: f, DX: out[0], DY: in[0], X: in[1]})
			},
			Grad: graph.FirstOrderOnly}, dy, x)
	}
}

// Pow raises x to a constant power. A whole one is taken by multiplying, which is exact
// where it can be and takes negative x.
func Pow(x *Node, exponent float64) *Node {
	RequireFinite("the exponent", exponent)
	switch {
	case exponent == 0.5:
		return Map(kernel.Formula{Fn: kernel.Sqrt}, x)
	case exponent != math.Trunc(exponent):
		return Map(kernel.Formula{Fn: kernel.Pow, P: exponent}, x)
	case exponent == 0:
		return graph.Apply(&graph.Op{Name: "pow", Out: graph.Specs(graph.SpecOf(x)),
			Run: func(b *kernel.Backend, out, _ []kernel.Buffer) error {
				return kernel.Run(b, kernel.Fill{Dst: out[0], Value: 1})
			},
			Grad: func(graph.Backward) []*Node { return nil }}, x) // gorgonia.Grad refuses an input that nothing reads
	case exponent == 1:
		return x
	case exponent < 0:
		floatSpec(x)
		return Pow(Binary(kernel.Div, graph.Scalar(x, 1), x), -exponent)
	case math.Mod(exponent, 2) == 1:
		return Binary(kernel.Mul, Pow(x, exponent-1), x)
	}
	return Pow(Binary(kernel.Mul, x, x), exponent/2)
}

// StopGradient returns x as a constant.
func StopGradient(x *Node) *Node {
	if _, spec := graph.Operand(x); spec.Classes > 0 {
		return x
	}
	return graph.Apply(graph.ViewOp("stop gradient", graph.SpecOf(x), 0), x)
}
