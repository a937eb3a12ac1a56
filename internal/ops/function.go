package ops

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// floatSpec returns the type of x, which must hold floats.
func floatSpec(x *Node) array.Spec {
	spec := graph.SpecOf(x)
	if !dtype.IsFloat(spec.Dtype) {
		fail.Type.With("the operand is %v, want float32 or float64", spec)
	}
	return spec
}

// RequireFinite refuses a setting that is NaN or infinite.
func RequireFinite(name string, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		fail.With("%s is %v, want a finite number", name, value)
	}
}

// MapOp applies a function element by element.
type MapOp struct {
	graph.LikeFirst
	kernel.Formula
}

// Map applies a MapOp. Only an activation takes other elements than floats.
func Map(f kernel.Formula, x *Node) *Node {
	if !f.Fn.Row().Activation {
		floatSpec(x)
	}
	return graph.Apply(MapOp{Formula: f}, x)
}

// Activate is Map for a function without constants.
func Activate(fn kernel.Activation, x *Node) *Node { return Map(kernel.Formula{Fn: fn}, x) }

func (op MapOp) Name() string      { return op.Fn.String() }
func (MapOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op MapOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Map{Formula: op.Formula, Y: out[0], X: in[0]})
}

func (op MapOp) Grad(b graph.Backward) []*Node {
	v, row := variables{formula.DY: b.Grad[0], formula.X: b.In[0], formula.Y: b.Out[0]}, op.Fn.Row()
	if row.Gradient.IsZero() {
		return nil
	}
	if row.Composed {
		return []*Node{v.compose(gradientOf(op.Formula))}
	}
	return []*Node{graph.Apply(mapGradOp{Formula: op.Formula}, b.Grad[0], v[row.GradientAt()])}
}

// ActivateGrad returns the gradient of x, given y = fn(x) and its gradient.
func ActivateGrad(fn kernel.Activation, dy, y *Node) *Node {
	if fn == kernel.Identity {
		return dy
	}
	return graph.Apply(mapGradOp{Formula: kernel.Formula{Fn: fn}}, dy, y)
}

// mapGradOp is kernel.MapGrad, on the inputs DY and At.
type mapGradOp struct {
	graph.LikeFirst
	kernel.Formula
}

func (op mapGradOp) Name() string      { return op.Fn.String() + " gradient" }
func (mapGradOp) Memory() graph.Memory { return graph.InPlace(0, 1) }

func (op mapGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.MapGrad{Formula: op.Formula, DX: out[0], DY: in[0], At: in[1]})
}

// Grad differentiates the kernel's formula, so only a second derivative pays for separate ops.
func (op mapGradOp) Grad(b graph.Backward) []*Node {
	grads, at := make([]*Node, 2), op.Fn.Row().GradientAt()
	if b.Need[0] { // the formula is linear in DY
		grads[0] = graph.Apply(op, b.Grad[0], b.In[1])
	}
	if slope := gradientOf(op.Formula).Derivative(at, formula.DDX); b.Need[1] && slope != nil {
		grads[1] = variables{formula.DDX: b.Grad[0], formula.DY: b.In[0], at: b.In[1]}.compose(slope)
	}
	return grads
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
		return graph.Apply(ZerothPowerOp{}, x)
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

// ZerothPowerOp is ones like its input, which it reads because gorgonia.Grad refuses an unread one.
type ZerothPowerOp struct{ graph.LikeFirst }

func (ZerothPowerOp) Name() string                { return "pow" }
func (ZerothPowerOp) Grad(graph.Backward) []*Node { return nil }

func (ZerothPowerOp) Run(b *kernel.Backend, out, _ []kernel.Buffer) error {
	return kernel.Run(b, kernel.Fill{Dst: out[0], Value: 1})
}

// StopGradientOp passes its input on, and has no gradient.
type StopGradientOp struct {
	graph.LikeFirst
	graph.Alias
}

func (StopGradientOp) Name() string { return "stop gradient" }

// StopGradient returns x as a constant.
func StopGradient(x *Node) *Node {
	if _, spec := graph.Operand(x); spec.Classes > 0 {
		return x
	}
	return graph.Apply(StopGradientOp{}, x)
}
