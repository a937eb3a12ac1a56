package nn

import (
	"errors"
	"fmt"
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// ErrNotFinite is the cause of a training step that was refused because its loss or gradient is NaN or infinite.
var ErrNotFinite = errors.New("not finite")

func notFinite(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }

func checkCost(cost float64) error {
	if notFinite(cost) {
		return fmt.Errorf("the loss is %v: %w", cost, ErrNotFinite)
	}
	return nil
}

// checkSquares takes the sum of squares of each trained parameter's gradient, or none if they are not floats.
// A sum that overflows is refused too, as it would in the state of Adam.
func (o *Objective) checkSquares(trained []bool, squares []float64) error {
	for i, p := range o.params {
		if !trained[i] || len(squares) == 0 {
			continue
		}
		if notFinite(squares[0]) {
			return fmt.Errorf("the gradient of %s has norm %v: %w", o.model.names[p], squares[0], ErrNotFinite)
		}
		squares = squares[1:]
	}
	return nil
}

// measure returns the sum of squares of each trained parameter's gradient.
func (o *Objective) measure(trained []bool) []float64 {
	var gradients []kernel.Buffer
	for i, p := range o.params {
		if trained[i] {
			gradients = append(gradients, p.grad.used())
		}
	}
	squares := fail.Must(array.New(o.model.backend, array.Spec{Dtype: o.model.dtype, Shape: []int{len(gradients)}}))
	defer squares.Free()
	fail.Check(kernel.Run(squares.Backend, kernel.SumSquares{Dst: squares.Buffer, X: gradients}))
	return fail.Must(squares.Floats())
}
