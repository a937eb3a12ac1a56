package train

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/fail"
)

// Schedule gives the learning rate of each update, counted from 0.
type Schedule func(update int) float64

// Rates has the trainer set the solver's learning rate before each update. The solver is
// one of ours, a stock one that heeds its rate, or any with a method SetRate(float64).
func Rates(s Schedule) Option {
	return func(t *Trainer) {
		if t.schedule = s; s == nil {
			fail.With("the schedule is nil")
		}
	}
}

// Constant keeps one rate.
func Constant(rate float64) Schedule { return func(int) float64 { return rate } }

// StepDecay starts at rate and multiplies it by factor once in every so many updates.
func StepDecay(rate float64, every int, factor float64) Schedule {
	return func(update int) float64 { return rate * math.Pow(factor, float64(update/length(every))) }
}

// Cosine goes from one rate to another along half a cosine, and then stays there.
func Cosine(from, to float64, updates int) Schedule {
	return func(update int) float64 { return alongCosine(from, to, float64(update), float64(length(updates))) }
}

// WarmUp rises in equal steps to the first rate of then, and follows that from its start.
func WarmUp(updates int, then Schedule) Schedule {
	return func(update int) float64 {
		if update < length(updates) {
			return then(0) * float64(update+1) / float64(updates)
		}
		return then(update - updates)
	}
}

func length(updates int) int {
	if updates < 1 {
		fail.With("it has a length of %d updates, want at least 1", updates)
	}
	return updates
}

func (s Schedule) at(update int) (rate float64, err error) {
	defer fail.Guard("schedule", &err)
	if rate = s(update); rate < 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return 0, fmt.Errorf("the rate of update %d is %v, want a finite one of at least 0", update, rate)
	}
	return rate, nil
}

func rateSetter(solver gorgonia.Solver) (func(float64), error) {
	switch s := solver.(type) {
	case interface{ SetRate(float64) }:
		return s.SetRate, nil
	case *gorgonia.VanillaSolver, *gorgonia.Momentum, *gorgonia.AdamSolver, *gorgonia.RMSPropSolver:
		return func(rate float64) { gorgonia.WithLearnRate(rate)(s) }, nil
	}
	return nil, fmt.Errorf("a schedule cannot set the learning rate of a %T", solver)
}
