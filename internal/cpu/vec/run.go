package vec

import (
	"unsafe"

	"github.com/nn/nn/internal/kernel"
)

// Move is one instruction of Run. The zero Move ends the code.
type Move struct{ action, operand int }

const (
	moveStore = iota + 1
	moveSquare
	moveLoad
	moveApply = moveLoad + 2
)

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Store writes the accumulator to an operand.
func Store(operand int) Move { return Move{moveStore, operand} }

// Square multiplies the accumulator by itself.
func Square() Move { return Move{action: moveSquare} }

// Load sets the accumulator to an operand. A repeated one has one element for each row.
func Load(operand int, repeated bool) Move { return Move{moveLoad + bit(repeated), operand} }

// Apply sets the accumulator to fn(accumulator, operand), or if swapped to fn(operand, accumulator). Fn is not Extra.
func Apply(fn kernel.Operator, operand int, repeated, swapped bool) Move {
	return Move{moveApply + int(fn)<<2 + bit(swapped)<<1 + bit(repeated), operand}
}

// Stream is an operand of Run: its first element, and the bytes from one row to the next.
type Stream struct {
	First  unsafe.Pointer
	Stride int
}

// Run applies the code to each element of [rows, width], and keeps the values between its moves in
// registers. It needs isa.Vector, and checks no bounds.
func Run[T Float](code []Move, operands []Stream, rows, width int) {
	runVector[T](&code[0].action, (*int)(unsafe.Pointer(&operands[0])), rows, width)
}
