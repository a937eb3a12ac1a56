package train

import (
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
)

type annealed struct {
	number   *nn.Number
	schedule Schedule
}

// Anneal sets a number before each step, to what the schedule gives for the count of updates so far.
func Anneal(number *nn.Number, s Schedule) Option {
	return func(t *Trainer) {
		if number == nil || s == nil {
			fail.With("train.Anneal got a nil number or schedule")
		}
		t.annealed = append(t.annealed, annealed{number, s})
	}
}

// Ramp goes from one value to another in equal steps, and then stays there.
func Ramp(from, to float64, updates int) Schedule {
	return func(update int) float64 {
		if update >= length(updates) {
			return to
		}
		return from + (to-from)*float64(update)/float64(updates)
	}
}

func (t *Trainer) anneal(update int) {
	for _, a := range t.annealed {
		value := a.schedule(update)
		if math.IsNaN(value) {
			fail.With("the schedule of train.Anneal gives NaN for update %d", update)
		}
		a.number.Set(value)
	}
}
