package ops

import "github.com/nn/nn/internal/graph"

// ReadsBFloat16 reports whether an input of a float32 op may be weights that never change, stored as bfloat16.
func ReadsBFloat16(op graph.Op, input int) bool {
	switch op := op.(type) {
	case LinearOp, ConvOp, ConvTransposeOp, ConvPoolOp, ConvNormOp:
		return input == 1
	case MatMulTOp:
		return input == 1 && !op.OneHot
	case IndexSelectOp:
		return input == 0
	case RecurOp:
		return input == RecurWeight || input == RecurX
	}
	return false
}
