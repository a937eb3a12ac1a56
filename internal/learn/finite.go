package learn

import (
	"errors"
	"fmt"
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// ErrNotFinite is nn.ErrNotFinite.
var ErrNotFinite = errors.New("not finite")

func notFinite(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }

func checkCost(cost float64) error {
	if notFinite(cost) {
		return fmt.Errorf("the loss is %v: %w", cost, ErrNotFinite)
	}
	return nil
}

// checkSquares takes the sum of squares of each trained slot, or none if they are not floats.
// A sum that overflows is refused too, as it would overflow in the state of Adam.
func (o *Objective) checkSquares(trained []bool, squares []float64) error {
	for slot := range trained {
		if !trained[slot] || len(squares) == 0 {
			continue
		}
		if notFinite(squares[0]) {
			return fmt.Errorf("the gradient of %s has norm %v: %w", o.model.NameOf(o.paramOf(slot)), squares[0], ErrNotFinite)
		}
		squares = squares[1:]
	}
	return nil
}

// checkStatistics refuses a step that would make a finite element of a statistic NaN or infinite.
// It reads only the statistics whose sum of squares is not finite.
func (s *step) checkStatistics(squares []float64) error {
	for i, square := range squares {
		if !notFinite(square) {
			continue
		}
		p := s.own.watched[i]
		old := fail.Must(p.Stored().Floats())
		for at, v := range fail.Must(s.Updated(p).Floats()) {
			if notFinite(v) && !notFinite(old[at]) {
				return fmt.Errorf("element %d of %s would become %v: %w", at, s.model.NameOf(p), v, ErrNotFinite)
			}
		}
	}
	return nil
}

// measure returns the sum of squares of each trained slot.
func (o *Objective) measure(trained []bool) []float64 {
	var gradients []kernel.Buffer
	for slot := range trained {
		if trained[slot] {
			gradients = append(gradients, o.gradient(slot).Used())
		}
	}
	squares := fail.Must(array.New(o.model.Backend(), array.Spec{Dtype: o.model.Dtype(), Shape: []int{len(gradients)}}))
	defer squares.Free()
	fail.Check(kernel.Run(squares.Backend, kernel.SumSquares{Dst: squares.Buffer, X: gradients}))
	return fail.Must(squares.Floats())
}
