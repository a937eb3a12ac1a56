// Package update is how a model hands its parameters to the solvers of package solver,
// which work on any device and need no host tensors.
package update

import (
	"github.com/nn/nn/internal/array"
)

// Target is a parameter with its gradient. A zero Grad means that it sits this step out.
type Target struct {
	Param        any // the *nn.Param, or a plain program's gorgonia.ValueGrad
	Weight, Grad array.Array
	// Rows lists the distinct rows of a table that were used, as ints on its device.
	// It is zero unless the solver is lazy and the gradient is zero in all others.
	Rows array.Array
}

// State is what a solver remembers. Its arrays are on the host.
type State struct {
	Name   string
	Rate   float64
	Given  *GivenRates            // nil in older files
	Steps  []int                  // for each parameter
	Arrays map[string]array.Array `json:"-"`
}

// GivenRates is the rates that a program gave its solver, before any step changed them.
type GivenRates struct {
	Constructed float64
	Start       float64 // after any SetRate before the run began or resumed
}

// Solver is the side of one of our solvers that users do not see.
type Solver struct {
	Lazy   bool
	Step   func([]Target) error
	Export func() State
	// Import checks a state against the parameters, and returns the step that adopts it.
	// Export and Import panic as fail.Must does.
	Import func(State, []Target) (adopt func())
}

// Fused gives the public solver type, which embeds it, a Solver.
type Fused struct{ solver Solver }

func (f *Fused) fused() *Solver { return &f.solver }

// Of returns the inside of one of our solvers, or nil for any other.
func Of(solver any) *Solver {
	if f, ok := solver.(interface{ fused() *Solver }); ok && !array.IsNil(solver) {
		return f.fused()
	}
	return nil
}
