// Package generic implements, over the arithmetic of an element type, every kernel that can be
// written so. The kernels run on the caller's goroutine, and keep to the contract of package arith.
package generic

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

type kernels[T any] struct{ arith.Arithmetic[T] }

// Register gives host all the kernels for a type defined in Go, in place of any it had.
func Register[T any](host *kernel.Backend, a arith.Arithmetic[T]) {
	g := &kernels[T]{a.Complete()}
	host.Replace(g.all(g.pickRows))
}

// FillIn gives host the kernels that it lacks for one of Go's integer or complex types.
// pick is a TakeRows without bias or activation.
func FillIn[T arith.Integer | arith.Complex](host *kernel.Backend, a arith.Arithmetic[T], pick func(kernel.TakeRows) error) {
	host.FillIn((&kernels[T]{a}).all(pick))
}

func (g *kernels[T]) all(pick func(kernel.TakeRows) error) *kernel.Backend {
	b, dt := &kernel.Backend{Name: kernel.Host.Name, OnHost: true}, dtype.Of[T]()
	direct.Register(b, g.Arithmetic)
	kernel.Implement(b, dt, g.fill)
	kernel.Implement(b, dt, g.copy)
	kernel.Implement(b, dt, g.copyStrided)
	kernel.Implement(b, dt, g.expand)
	kernel.Implement(b, dt, g.convert)
	kernel.Implement(b, dt, g.gather)
	kernel.Implement(b, dt, g.scatter)
	kernel.Implement(b, dt, g.scatterGrad)
	kernel.Implement(b, dt, g.binary)
	kernel.Implement(b, dt, g.sum)
	kernel.Implement(b, dt, g.matMul)
	kernel.Implement(b, dt, g.activate)
	kernel.Implement(b, dt, g.activateGrad)
	kernel.Implement(b, dt, g.takeRows(pick))
	kernel.Implement(b, dt, g.addRows)
	kernel.Implement(b, dt, g.argMax)
	if !dtype.IsInteger(dt) { // its scale is a fraction
		kernel.Implement(b, dt, g.dropout)
	}
	return b
}

// constant returns a maker of the element that stands for v in a formula. 0 and 1 are the
// identities of Add and Mul, which in max-plus are not what FromFloat gives.
func (g *kernels[T]) constant(v float64) (func() T, error) {
	switch {
	case v == 0:
		return g.Zero, nil
	case v == 1 && g.One != nil:
		return g.One, nil
	case v == 1:
		return nil, arith.Missing[T]("the constant 1", "One")
	case v == -1 && g.One != nil && g.Sub != nil:
		return func() T { return g.Sub(g.Zero(), g.One()) }, nil
	case g.FromFloat == nil:
		return nil, arith.Missing[T]("a constant other than 0 and 1", "FromFloat")
	}
	return func() T { return g.FromFloat(v) }, nil
}

// divider returns the func that divides by a plain number.
func (g *kernels[T]) divider(operation string, by float64) (func(T) T, error) {
	switch {
	case g.Div == nil:
		return nil, arith.Missing[T](operation, "Div")
	case g.FromFloat == nil:
		return nil, arith.Missing[T](operation, "FromFloat")
	}
	divisor := g.FromFloat(by)
	return func(x T) T { return g.Div(x, divisor) }, nil
}

// walk calls visit with the positions in two arrays of each index of shape, in row-major order.
func walk(shape, aStrides, bStrides []int, a, b int, visit func(a, b int)) {
	for i := range shape[0] {
		if a, b := a+i*aStrides[0], b+i*bStrides[0]; len(shape) == 1 {
			visit(a, b)
		} else {
			walk(shape[1:], aStrides[1:], bStrides[1:], a, b, visit)
		}
	}
}

// gather fills dst with every stride-th element of src. They are borrowed, not copied.
func gather[T any](dst, src []T, stride int) []T {
	for i := range dst {
		dst[i] = src[i*stride]
	}
	return dst
}

// nth returns row i of a matrix with rows of the given length.
func nth[T any](matrix []T, i, length int) []T { return matrix[i*length:][:length] }
