// Package direct computes convolution, pooling and resampling straight from their definitions,
// for any element type. It is also the reference that the fast float kernels are tested against.
//
// No kernel reads an output that it has not written, so whatever a reused buffer holds cannot
// leak, and each element it stores is a new result of the arithmetic, which shares no pointer.
package direct

import (
	"iter"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// Kernels is the kernels for elements of type T. They run on the caller's goroutine.
type Kernels[T any] struct {
	arith.Arithmetic[T]
	host *kernel.Backend
}

// New returns the kernels over a. Only a fused activation is left to host.
func New[T any](host *kernel.Backend, a arith.Arithmetic[T]) *Kernels[T] {
	return &Kernels[T]{a.Complete(), host}
}

// Register gives host every kernel of this package for elements of type T.
func Register[T any](host *kernel.Backend, a arith.Arithmetic[T]) {
	d, dt := New(host, a), dtype.Of[T]()
	kernel.Implement(host, dt, d.Conv)
	kernel.Implement(host, dt, d.ConvInputGrad)
	kernel.Implement(host, dt, d.ConvWeightGrad)
	kernel.Implement(host, dt, d.MaxPool)
	kernel.Implement(host, dt, d.MaxPoolGrad)
	kernel.Implement(host, dt, d.AvgPool)
	kernel.Implement(host, dt, d.AvgPoolGrad)
	kernel.Implement(host, dt, d.Resample)
	kernel.Implement(host, dt, d.ResampleGrad)
}

// setZero gives each element a zero of its own.
func (d *Kernels[T]) setZero(elems []T) {
	for i := range elems {
		elems[i] = d.Zero()
	}
}

// points yields each index of an array of the given size, with its row-major position.
func points(size kernel.Spatial) iter.Seq2[int, kernel.Spatial] {
	return func(yield func(int, kernel.Spatial) bool) {
		i := 0
		for z := range size[0] {
			for y := range size[1] {
				for x := range size[2] {
					if !yield(i, kernel.Spatial{z, y, x}) {
						return
					}
					i++
				}
			}
		}
	}
}

// nth returns row i of a matrix with rows of the given length.
func nth[T any](matrix []T, i, length int) []T { return matrix[i*length:][:length] }
