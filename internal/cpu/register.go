package cpu

import (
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
	addReal[int8]()
	addReal[int16]()
	addReal[uint]()
	addReal[uint64]()
	addReal[uintptr]()
	addMoves(func(v float64) complex64 { return complex(float32(v), 0) })
	addMoves(func(v float64) complex128 { return complex(v, 0) })
	addMoves(func(v float64) bool { return v != 0 })
	addMoves(func(v float64) dtype.Float16 { return dtype.ToFloat16(float32(v)) })
	addMoves(func(v float64) dtype.BFloat16 { return dtype.ToBFloat16(float32(v)) })
	addNumbers()
	addConvolution()
}

// addMoves implements for T, which holds no pointers, the kernels that work on all element types.
func addMoves[T any](fromFloat func(float64) T) {
	dt := dtype.Of[T]()
	m := &mover[T]{fromFloat: fromFloat}
	kernel.Implement(Backend, dt, convert)
	kernel.Implement(Backend, dt, m.fill)
	kernel.Implement(Backend, dt, m.copyAll)
	kernel.Implement(Backend, dt, m.copyStrided)
	kernel.Implement(Backend, dt, m.takeRows)
	kernel.Implement(Backend, dt, m.expand)
	kernel.Implement(Backend, dt, gather[T])
	kernel.Implement(Backend, dt, scatterLast[T])
}

func addReal[T dtype.Reals]() { addMoves(func(v float64) T { return T(v) }) }

func addIndex[T kernel.Index]() {
	addReal[T]()
	dt := dtype.Of[T]()
	kernel.Implement(Backend, dt, checkIndex)
	kernel.Implement(Backend, dt, scatter[T])
}

func addFloat[T kernel.Float]() {
	addReal[T]()
	dt := dtype.Of[T]()
	kernel.Implement(Backend, dt, activate[T])
	kernel.Implement(Backend, dt, activateGrad[T])
	kernel.Implement(Backend, dt, binary[T])
	kernel.Implement(Backend, dt, dropout[T])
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
	kernel.Implement(Backend, dt, solverStep[T])
}
