package cpu

import (
	"github.com/nn/nn/internal/cpu/convolve"
	"github.com/nn/nn/internal/cpu/integer"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// Integers and complex numbers have a few kernels of their own. The generic ones then fill in the rest.

func addIndex[T kernel.Index]() {
	kernel.Implement(Backend, dtype.Of[T](), checkIndex)
	kernel.Implement(Backend, dtype.Of[T](), scatter[T])
	kernel.Implement(Backend, dtype.Of[T](), ravel[T])
	addInteger[T]()
}

func addInteger[T dtype.Integers]() {
	integer.Register[T](Backend)
	kernel.Implement(Backend, dtype.Of[T](), integerBinary[T])
	convolve.RegisterInteger[T](Backend)
	addNumber(arith.Integers[T]())
}

func addComplex[T complex64 | complex128]() {
	integer.RegisterWhere[T](Backend, dtype.Of[T]())
	addNumber(arith.Complexes[T]())
}

func addNumber[T arith.Integer | arith.Complex](a arith.Arithmetic[T]) {
	m := addMoves(a.FromFloat)
	generic.FillIn(Backend, a, m.takeRows)
}

func addBool() {
	addStored(func(v float64) bool { return v != 0 })
	integer.RegisterBool(Backend)
	kernel.Implement(Backend, dtype.Of[bool](), boolBinary)
}

func addHalf[T dtype.Float16 | dtype.BFloat16](fromFloat32 func(float32) T) {
	addStored(func(v float64) T { return fromFloat32(float32(v)) })
	integer.RegisterWhere[T](Backend, dtype.Of[T]())
}

// addStored adds a type without an arithmetic, whose scatter only overwrites.
func addStored[T any](fromFloat func(float64) T) {
	kernel.Implement(Backend, dtype.Of[T](), addMoves(fromFloat).takeRows)
	kernel.Implement(Backend, dtype.Of[T](), scatterLast[T])
}
