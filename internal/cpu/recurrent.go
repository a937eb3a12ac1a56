package cpu

import (
	"fmt"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/recurrent"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	addRecurrent[float32]()
	addRecurrent[float64]()
}

func addRecurrent[T kernel.Float]() {
	dt := dtype.Of[T]()
	kernel.Implement(Backend, dt, func(k kernel.Recur) error {
		length, err := sequenceLengths(k.Recurrence)
		if err != nil {
			return err
		}
		row, err := lookUp(k.Index, k.X.Len/k.Width(), func(i int) int { return i })
		if err != nil {
			return err
		}
		if k.X.IsBFloat16() {
			rows := pool.Borrow[T](k.Steps * k.Batch * k.Width())
			defer rows.Return()
			for i := range k.Steps * k.Batch {
				vec.Widen(rows.Data[i*k.Width():][:k.Width()], kernel.Elems[dtype.BFloat16](k.X)[row(i)*k.Width():])
			}
			k.X, row = kernel.HostBuffer(rows.Data), func(i int) int { return i }
		}
		recurrent.Forward[T](k, length, row)
		return nil
	})
	kernel.Implement(Backend, dt, func(k kernel.RecurGrad) error {
		length, err := sequenceLengths(k.Recurrence)
		if err == nil {
			recurrent.Backward[T](k, length)
		}
		return err
	})
}

func sequenceLengths(k kernel.Recurrence) (func(int) int, error) {
	length, err := lookUp(k.Lengths, k.Steps+1, func(int) int { return k.Steps })
	if err != nil {
		return nil, fmt.Errorf("the lengths of sequences of %d steps: %w", k.Steps, err)
	}
	return length, nil
}

// lookUp returns the function that reads an optional index buffer.
func lookUp(b kernel.Buffer, limit int, absent func(int) int) (func(int) int, error) {
	if b.IsZero() {
		return absent, nil
	}
	index, err := checkedIndexArray(b, limit)
	return index.at, err
}
