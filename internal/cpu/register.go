package cpu

import (
	"github.com/nn/nn/internal/cpu/convolve"
	"github.com/nn/nn/internal/cpu/eightbit"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Elements that make a part worth handing to another core.
const (
	moveGrain = 1 << 13 // when memory sets the pace
	mathGrain = 1 << 12 // when each takes an exponential or a division
)

func init() {
	addFloat[float32]()
	addFloat[float64]()
	addIndex[uint8]()
	addIndex[uint16]()
	addIndex[uint32]()
	addIndex[int32]()
	addIndex[int64]()
	addIndex[int]()
	addInteger[int8]()
	addInteger[int16]()
	addInteger[uint]()
	addInteger[uint64]()
	addInteger[uintptr]()
	convolve.Register(Backend)
	eightbit.Register(Backend)
	addComplex[complex64]()
	addComplex[complex128]()
	addBool()
	addHalf(dtype.ToFloat16)
	addHalf(dtype.ToBFloat16)
}

// addMoves implements for T, which holds no pointers, the kernels that are the same for all element types.
func addMoves[T any](fromFloat func(float64) T) *mover[T] {
	dt := dtype.Of[T]()
	m := &mover[T]{fromFloat: fromFloat}
	kernel.Implement(Backend, dt, convert)
	kernel.Implement(Backend, dt, m.fill)
	kernel.Implement(Backend, dt, m.copyAll)
	kernel.Implement(Backend, dt, m.copyStrided)
	kernel.Implement(Backend, dt, m.expand)
	kernel.Implement(Backend, dt, gather[T])
	return m
}

func addFloat[T kernel.Float]() {
	dt, m := dtype.Of[T](), addMoves(func(v float64) T { return T(v) })
	kernel.Implement(Backend, dt, m.takeRows)
	kernel.Implement(Backend, dt, mapFunction[T])
	kernel.Implement(Backend, dt, mapGrad[T])
	kernel.Implement(Backend, dt, binary[T])
	kernel.Implement(Backend, dt, chain[T])
	kernel.Implement(Backend, dt, dropout[T])
	kernel.Implement(Backend, dt, uniform[T])
	kernel.Implement(Backend, dt, sum[T])
	kernel.Implement(Backend, dt, sumSquares[T])
	kernel.Implement(Backend, dt, matMul[T])
	kernel.Implement(Backend, dt, addRows[T])
	kernel.Implement(Backend, dt, argMax[T])
	kernel.Implement(Backend, dt, topK[T])
	kernel.Implement(Backend, dt, scatter[T])
	kernel.Implement(Backend, dt, scatterGrad[T])
	kernel.Implement(Backend, dt, crossEntropy[T])
	kernel.Implement(Backend, dt, crossEntropyGrad[T])
	kernel.Implement(Backend, dt, copyProbabilities[T])
	kernel.Implement(Backend, dt, solverStep[T])
}
