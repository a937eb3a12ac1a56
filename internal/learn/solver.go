package learn

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
)

// Target is a parameter with its gradient. A zero Grad means that it sits this step out.
type Target struct {
	Param        any // the *nn.Param, or a plain program's gorgonia.ValueGrad
	Weight, Grad array.Array
	// Rows lists the distinct rows of a table that were used, as ints on its device.
	// It is zero unless the solver is lazy and the gradient is zero in all others.
	Rows array.Array
}

// SolverState is what a solver remembers. Its arrays are on the host.
type SolverState struct {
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

// Solver is the inside of a solver from package solver, which works on any device and needs no host tensors.
type Solver struct {
	Lazy bool
	Step func([]Target) error
	// Ready reports that a Step would pass its checks and allocate nothing. Then it is the same as Queue,
	// which changes nothing unless the gate opens, and after that Count.
	Ready func([]Target) bool
	Queue func(_ []Target, gate kernel.Buffer) error
	Count func([]Target)

	Export func() SolverState
	// Import checks a state against the parameters, and returns the step that adopts it.
	// Export and Import panic as fail.Must does.
	Import func(SolverState, []Target) (adopt func())
}

// SolverHolder gives the public solver type, which embeds it, a Solver that users do not see.
type SolverHolder struct{ solver Solver }

func (h *SolverHolder) held() *Solver { return &h.solver }

// SolverOf returns the inside of one of our solvers, or nil for any other.
func SolverOf(solver any) *Solver {
	if h, ok := solver.(interface{ held() *Solver }); ok && !array.IsNil(solver) {
		return h.held()
	}
	return nil
}
