package generic

import (
	"fmt"
	"reflect"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

func (g *kernels[T]) binary(k kernel.Binary) error {
	fn := g.Add
	switch k.Fn {
	case kernel.Add:
	case kernel.Mul:
		fn = g.Mul
	case kernel.Sub:
		if fn = g.Sub; fn == nil {
			return arith.Missing[T]("subtraction", "Sub")
		}
	case kernel.Div:
		if fn = g.Div; fn == nil {
			return arith.Missing[T]("division", "Div")
		}
	default:
		return onlyForFloats[T](k.Fn)
	}
	dst, a, b := kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B)
	walk(k.Shape, k.AStrides, k.BStrides, 0, 0, func(i, j int) { dst[0], dst = fn(a[i], b[j]), dst[1:] })
	return nil
}

// onlyForFloats refuses a row of the table that an Arithmetic cannot express.
func onlyForFloats[T any](fn fmt.Stringer) error {
	return fail.Type.Errorf("%v takes float32 or float64, not %v", fn, reflect.TypeFor[T]())
}

// activation returns fn for one element.
func (g *kernels[T]) activation(fn kernel.Activation) (func(T) T, error) {
	switch {
	case fn == kernel.Identity:
		return g.Copy, nil
	case fn == kernel.ReLU:
		gate, err := g.gate()
		return func(x T) T { return gate(x, x) }, err
	case fn == kernel.Tanh && g.Tanh == nil:
		return nil, arith.Missing[T]("tanh", "Tanh")
	case fn == kernel.Tanh:
		return g.Tanh, nil
	case fn != kernel.Sigmoid:
		return nil, onlyForFloats[T](fn)
	case g.Sigmoid == nil:
		return nil, arith.Missing[T]("sigmoid", "Sigmoid")
	}
	return g.Sigmoid, nil
}

// gate returns the func that gives x where by is above zero or NaN, and zero elsewhere.
func (g *kernels[T]) gate() (func(x, by T) T, error) {
	if g.Less == nil {
		return nil, arith.Missing[T]("ReLU", "Less")
	}
	zero := g.Zero()
	return func(x, by T) T {
		if g.Beats(by, zero) {
			return g.Copy(x)
		}
		return g.Zero()
	}, nil
}

func (g *kernels[T]) activate(k kernel.Map) error {
	fn, err := g.activation(k.Fn)
	if err != nil {
		return err
	}
	y := kernel.Elems[T](k.Y)
	for i, x := range kernel.Elems[T](k.X) {
		y[i] = fn(x)
	}
	return nil
}

// slope returns the func that gives the gradient of x from those of y = fn(x).
func (g *kernels[T]) slope(fn kernel.Activation) (func(dy, y T) T, error) {
	switch {
	case fn == kernel.Identity:
		return func(dy, _ T) T { return g.Copy(dy) }, nil
	case fn == kernel.ReLU:
		return g.gate()
	case fn != kernel.Tanh && fn != kernel.Sigmoid:
		return nil, onlyForFloats[T](fn)
	case g.Sub == nil:
		return nil, arith.Missing[T]("the gradient of "+fn.String(), "Sub")
	case g.One == nil:
		return nil, arith.Missing[T]("the gradient of "+fn.String(), "One")
	}
	one := g.One()
	if fn == kernel.Tanh {
		return func(dy, y T) T { return g.Mul(dy, g.Sub(one, g.Mul(y, y))) }, nil
	}
	return func(dy, y T) T { return g.Mul(dy, g.Mul(y, g.Sub(one, y))) }, nil
}

func (g *kernels[T]) activateGrad(k kernel.MapGrad) error {
	slope, err := g.slope(k.Fn)
	if err != nil {
		return err
	}
	dx, dy := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY)
	for i, y := range kernel.Elems[T](k.At) {
		dx[i] = slope(dy[i], y)
	}
	return nil
}

func (g *kernels[T]) dropout(k kernel.Dropout) error {
	scale, err := g.divider("dropout", 1-k.Rate)
	if err != nil {
		return err
	}
	y, seed, zero := kernel.Elems[T](k.Y), kernel.DropoutSeed(kernel.Elems[int64](k.Key), k.Salt), g.Zero()
	for i, x := range kernel.Elems[T](k.X) {
		if kernel.Keeps(seed, i, k.Rate) {
			y[i] = scale(x)
		} else {
			y[i] = g.Mul(x, zero)
		}
	}
	return nil
}
