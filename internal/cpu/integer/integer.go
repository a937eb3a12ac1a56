// Package integer implements exact comparisons, choices and reductions of bools and integers.
package integer

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// grain is the elements that make a part worth handing to another core.
const grain = 1 << 14

// Register gives host the kernels for the integer type T.
func Register[T dtype.Integers](host *kernel.Backend) {
	dt := dtype.Of[T]()
	registerOrdered[T](host, dt)
	kernel.Implement(host, dt, mean[T])
	kernel.Implement(host, dt, topK[T])
	sums := map[kernel.Types]func(kernel.Sum) error{}
	for _, types := range kernel.SumTypes(dt) {
		sums[types] = sum[T, T]
		if types[1] == tensor.Bool {
			sums[types] = sum[T, uint8]
		}
	}
	kernel.ImplementMixed(host, dt, sums)
}

// RegisterBool gives host the kernels for bools, which they read and write as bytes.
func RegisterBool(host *kernel.Backend) { registerOrdered[uint8](host, tensor.Bool) }

func registerOrdered[T dtype.Integers](host *kernel.Backend, dt kernel.Dtype) {
	kernel.Implement(host, dt, largest[T])
	kernel.Implement(host, dt, smallest[T])
	kernel.Implement(host, dt, argMax[T])
	RegisterWhere[T](host, dt)
	comparisons := map[kernel.Types]func(kernel.Compare) error{}
	for _, types := range kernel.CompareTypes(dt) {
		comparisons[types] = compare[T]
		if types[1] != types[2] {
			comparisons[types] = compareWide
		}
	}
	kernel.ImplementMixed(host, dt, comparisons)
}

// RegisterWhere gives host the Where for elements of type dt, which it moves as T.
func RegisterWhere[T any](host *kernel.Backend, dt kernel.Dtype) {
	kernel.ImplementMixed(host, dt, map[kernel.Types]func(kernel.Where) error{kernel.WhereTypes(dt)[0]: where[T]})
}
