package cpu

import (
	"fmt"

	"github.com/nn/nn/internal/cpu/attend"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	addAttention[float32]()
	addAttention[float64]()
}

func addAttention[T kernel.Float]() {
	dt := dtype.Of[T]()
	kernel.Implement(Backend, dt, func(k kernel.Attend) error {
		return withKeyLengths(k.Attention, func(length func(int) int) { attend.Forward[T](k, length) })
	})
	kernel.Implement(Backend, dt, func(k kernel.AttendGrad) error {
		return withKeyLengths(k.Attention, func(length func(int) int) { attend.Backward[T](k, length) })
	})
}

func withKeyLengths(k kernel.Attention, run func(length func(sequence int) int)) error {
	length, err := lookUp(k.Lengths, k.Keys+1, func(int) int { return k.Keys })
	if err != nil {
		return fmt.Errorf("the lengths of sequences of %d keys: %w", k.Keys, err)
	}
	run(length)
	return nil
}
