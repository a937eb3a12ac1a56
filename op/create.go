package op

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

// In a layer, the graph and the model's element type are s.Graph() and s.Dtype().

// Zeros adds an array of zeros to g.
func Zeros(g *gorgonia.ExprGraph, dt tensor.Dtype, shape ...int) (*Node, error) {
	return create("zeros", dt, func() *Node { return ops.Full(g, dt, 0, shape) })
}

// Ones adds an array of ones to g.
func Ones(g *gorgonia.ExprGraph, dt tensor.Dtype, shape ...int) (*Node, error) {
	return create("ones", dt, func() *Node { return ops.Full(g, dt, 1, shape) })
}

// Full adds to g an array whose elements all equal value, which an integer type must hold exactly,
// and a float without overflow.
func Full(g *gorgonia.ExprGraph, dt tensor.Dtype, value float64, shape ...int) (*Node, error) {
	return create("full", dt, func() *Node {
		checkFill(value, dt)
		return ops.Full(g, dt, value, shape)
	})
}

// FullLike is [Full] with the graph, element type and shape of x.
func FullLike(x *Node, value float64) (*Node, error) {
	return build("full", func() *Node {
		checkFill(value, x.Dtype())
		return ops.Full(x.Graph(), x.Dtype(), value, x.Shape())
	}, x)
}

// checkFill is checkScalar that also refuses a finite value which would become infinite.
func checkFill(value float64, dt tensor.Dtype) {
	checkScalar(value, dt)
	if dtype.Overflows(dt, value) {
		fail.Type.With("%v is too large for %v; for an infinity, pass math.Inf", value, dt)
	}
}

// Arange adds to g the vector of the ⌈(end-start)/step⌉ integers or floats start, start+step and so on.
// They are computed in float64, and an integer type must hold them exactly.
func Arange(g *gorgonia.ExprGraph, dt tensor.Dtype, start, end, step float64) (*Node, error) {
	return create("arange", dt, func() *Node {
		if !dtype.IsReal(dt) {
			fail.Type.With("the element type is %v, want integers or floats", dt)
		}
		return ops.Arange(g, dt, start, end, step)
	})
}

// Eye adds to g a matrix with ones on its main diagonal and zeros elsewhere.
func Eye(g *gorgonia.ExprGraph, dt tensor.Dtype, rows, columns int) (*Node, error) {
	return create("eye", dt, func() *Node { return ops.Eye(g, dt, rows, columns) })
}

func create(name string, dt tensor.Dtype, f func() *Node) (*Node, error) {
	return build(name, func() *Node {
		if dt.Type == nil {
			fail.Type.With("the element type is the zero Dtype")
		}
		return f()
	})
}
