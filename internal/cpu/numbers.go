package cpu

import (
	"github.com/nn/nn/internal/generic"
	"github.com/nn/nn/internal/generic/arith"
)

// addNumbers lets Go's integer and complex types compute, by the generic kernels. It follows their moves.
func addNumbers() {
	addInteger[int]()
	addInteger[int8]()
	addInteger[int16]()
	addInteger[int32]()
	addInteger[int64]()
	addInteger[uint]()
	addInteger[uint8]()
	addInteger[uint16]()
	addInteger[uint32]()
	addInteger[uint64]()
	addInteger[uintptr]()
	addNumber(arith.Complexes[complex64]())
	addNumber(arith.Complexes[complex128]())
}

func addNumber[T arith.Integer | arith.Complex](a arith.Arithmetic[T]) {
	generic.RegisterNumber(Backend, a, (&mover[T]{fromFloat: a.FromFloat}).takeRows)
}

func addInteger[T arith.Integer]() {
	addNumber(arith.Integers[T]())
	shareSamples(arith.Integers[T]())
}
