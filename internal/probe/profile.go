package probe

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/plan"
)

// Cost is the time of the kernels that serve just these layers.
type Cost struct {
	Names, Kinds      []string
	Forward, Backward time.Duration
}

// Outside names the work of no layer, such as a loss.
const Outside = "(other)"

// A profile takes the median of some runs, after one that warms the caches.
const (
	fewestRuns, mostRuns = 3, 101
	profileTime          = 300 * time.Millisecond
)

// Profile times the plan that an ordinary run would have, with all its fusion.
func (p Pass) Profile() []Cost {
	var a attribution
	study := new(plan.Study)
	build := func(s *engine.Scope, inputs []*Node) ([]*Node, error) {
		outputs := p.outputs(s, inputs)
		written := graph.Steps(slices.Concat(outputs, s.Kept()), nil)
		outputs = s.Fuse(outputs)
		a = attribute(s, written, slices.Concat(outputs, s.Current(s.Kept()...)))
		return append(outputs, p.gradients(s, outputs[0])...), nil
	}
	times := map[int][]time.Duration{}
	p.Model.Rehearse(p.Mode, p.Inputs, study, build, func(r *engine.Rehearsal) {
		r.Run(func(int, []array.Array) {})
		for runs, start := 0, time.Now(); runs < fewestRuns || runs < mostRuns && time.Since(start) < profileTime; runs++ {
			last := time.Now()
			r.Run(func(at int, _ []array.Array) {
				took := time.Since(last)
				times[at] = append(times[at], took)
				last = time.Now()
			})
		}
	})
	var costs []Cost
	for _, at := range slices.Sorted(maps.Keys(study.Steps)) {
		slices.Sort(times[at])
		costs = a.add(costs, study.Steps[at], times[at][len(times[at])/2])
	}
	return costs
}

// attribution knows whom the steps of a fused graph work for.
type attribution struct {
	scope  *engine.Scope
	merged map[*Node][]*graph.Step // by its first output, the steps as written that a step stands for
}

// attribute gives each written step to its replacement. One that a rule has absorbed goes where its only reader does.
func attribute(s *engine.Scope, written []*graph.Step, fusedRoots []*Node) attribution {
	a, live, heirs := attribution{s, map[*Node][]*graph.Step{}}, map[*Node]bool{}, map[*Node]*Node{}
	for _, step := range graph.Steps(fusedRoots, nil) {
		live[step.Out[0]] = true
	}
	for _, step := range slices.Backward(written) {
		heir := s.Current(step.Out[0])[0]
		if !live[heir] {
			heir = heirs[step.Out[0]]
		}
		a.merged[heir] = append(a.merged[heir], step)
		for _, in := range step.In {
			heirs[in] = heir
		}
	}
	return a
}

// written returns the steps of the user's graph that a step computes or differentiates.
func (a attribution) written(step *graph.Step) []*graph.Step {
	if b, isBackward := step.Origin.Layer.(backward); isBackward {
		step = b.of
	}
	if steps := a.merged[step.Out[0]]; steps != nil {
		return steps
	}
	return []*graph.Step{step}
}

// add counts a step of the plan, which may be a chain of the graph's.
func (a attribution) add(costs []Cost, planned *graph.Step, took time.Duration) []Cost {
	var served []*graph.Step
	isBackward := false
	for _, step := range graph.Steps(planned.Out, planned.In) {
		if _, isConstant := step.Op.(graph.ConstantOp); !isConstant && !step.View {
			_, forGradient := step.Origin.Layer.(backward)
			served, isBackward = append(served, a.written(step)...), isBackward || forGradient
		}
	}
	slices.SortFunc(served, func(x, y *graph.Step) int { return cmp.Compare(x.Out[0].ID(), y.Out[0].ID()) })
	var c Cost
	for _, step := range served {
		if name, kind := a.layerOf(step); !slices.Contains(c.Names, name) {
			c.Names, c.Kinds = append(c.Names, name), append(c.Kinds, kind)
		}
	}
	at := slices.IndexFunc(costs, func(other Cost) bool { return slices.Equal(other.Names, c.Names) })
	if at < 0 {
		at, costs = len(costs), append(costs, c)
	}
	if isBackward {
		costs[at].Backward += took
	} else {
		costs[at].Forward += took
	}
	return costs
}

// layerOf knows a layer that was called without a name by its parameters.
func (a attribution) layerOf(step *graph.Step) (name, kind string) {
	owner := ownerOf(paramRead(a.scope, step))
	switch layer := step.Origin.Layer.(type) {
	case *engine.Call:
		if !strings.HasPrefix(owner, strings.TrimPrefix(layer.Path()+".", ".")) || owner == layer.Path() {
			return layer.Path(), engine.Describe(layer.Layer)
		}
	case nil:
		owner = cmp.Or(owner, Outside)
	default: // a part of an imported graph
		owner = layer.String()
	}
	return owner, ""
}
