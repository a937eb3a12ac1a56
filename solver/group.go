package solver

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/option"
)

// GroupOption is a setting of [Solver.AddGroup]: [RateFactor] or [WeightDecay].
type GroupOption interface{ setGroup(*settings) }

// RateFactor multiplies the solver's learning rate for a group, so that a schedule moves all groups
// together. The default is 1.
func RateFactor(factor float64) GroupOption {
	return setter(func(s *settings) { s.rateFactor = factor })
}

// AddGroup gives some parameters, such as a layer's, settings of their own. They keep those of the
// solver that no option replaces. None may be in two groups.
func (s *Solver) AddGroup(params []nn.NamedParam, options ...GroupOption) error {
	members := make([]member, len(params))
	for i, p := range params {
		members[i] = member{p.Param, p.Name}
	}
	return s.addGroup(members, options)
}

// AddNodeGroup is [Solver.AddGroup] for the nodes of a plain Gorgonia program.
func (s *Solver) AddNodeGroup(nodes gorgonia.Nodes, options ...GroupOption) error {
	members := make([]member, len(nodes))
	for i, n := range nodes {
		members[i] = member{n, fmt.Sprint("node ", i)}
	}
	return s.addGroup(members, options)
}

type member struct {
	param any
	name  string
}

func (s *Solver) addGroup(members []member, options []GroupOption) error {
	own := s.settings
	for o := range option.Given(options) {
		o.setGroup(&own)
	}
	if err := own.check(); err != nil {
		return fmt.Errorf("%s: group: %w", s.name, err)
	}
	if len(members) == 0 {
		return fmt.Errorf("%s: the group has no parameters", s.name)
	}
	for _, m := range members {
		if s.groups[m.param] != nil {
			return fmt.Errorf("%s: %s is already in a group", s.name, m.name)
		}
	}
	if s.groups == nil {
		s.groups = map[any]*settings{}
	}
	for _, m := range members {
		s.groups[m.param] = &own
	}
	return nil
}

func (s *Solver) settingsOf(param any) *settings {
	switch param.(type) {
	case *nn.Param, *gorgonia.Node: // other types may not even be comparable
		if own := s.groups[param]; own != nil {
			return own
		}
	}
	return &s.settings
}
