package released

import (
	"errors"

	"github.com/nn/nn"
	"github.com/nn/nn/solver"
)

// addGroups slows the first weight and keeps its decay at 0.1, and takes the decay off the first bias.
func addGroups(s *solver.Solver, params []nn.NamedParam) error {
	return errors.Join(
		s.AddGroup(solver.Group{Params: params[:1], RateFactor: 0.25, WeightDecay: 0.1}),
		s.AddGroup(solver.Group{Params: params[1:2], WeightDecay: 0}),
	)
}
