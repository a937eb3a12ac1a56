package released

import (
	"errors"

	"github.com/nn/nn"
	"github.com/nn/nn/solver"
)

// addGroups slows the first weight and keeps its decay at 0.1, and takes the decay off the first bias.
func addGroups(s *solver.Solver, params []nn.NamedParam) error {
	return errors.Join(
		s.AddGroup(params[:1], solver.RateFactor(0.25)),
		s.AddGroup(params[1:2], solver.WeightDecay(0)),
	)
}
