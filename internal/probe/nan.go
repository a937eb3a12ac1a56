package probe

import (
	"fmt"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/plan"
)

// flaw is the worst that an array holds.
type flaw int

const (
	finite flaw = iota
	infinite
	notANumber
)

func (f flaw) String() string { return [...]string{"a number", "an infinity", "NaN"}[f] }

func flawOf(a array.Array) (worst flaw) {
	if a.Backend == nil || !dtype.IsFloat(a.Dtype) {
		return finite
	}
	for _, v := range fail.Must(a.Floats()) {
		if math.IsNaN(v) {
			return notANumber
		} else if math.IsInf(v, 0) {
			worst = infinite
		}
	}
	return worst
}

// search knows the flaw of each value of a pass.
type search struct {
	scope *engine.Scope
	flaws map[*Node]flaw
}

// Blame says where a NaN or an infinity in the outputs, the new statistics or the gradients comes from,
// or returns "". It follows them backwards, so those that do no harm, as in a mask, are not blamed.
func (p Pass) Blame() string {
	var roots []*Node
	s, study := search{flaws: map[*Node]flaw{}}, &plan.Study{Apart: true}
	build := func(scope *engine.Scope, inputs []*Node) ([]*Node, error) {
		outputs := scope.Fuse(p.outputs(scope, inputs))
		s.scope, roots = scope, slices.Concat(outputs, scope.Kept(), p.gradients(scope, outputs[0]))
		return roots, nil
	}
	p.Model.Rehearse(p.Mode, p.Inputs, study, build, func(r *engine.Rehearsal) {
		for leaf, a := range r.Leaves {
			s.flaws[leaf] = flawOf(a)
		}
		r.Run(func(at int, out []array.Array) {
			if step := study.Steps[at]; step != nil {
				for i, a := range out {
					s.flaws[step.Out[i]] = flawOf(a)
				}
			}
		})
	})
	for _, n := range s.scope.Current(roots...) {
		if s.flaw(n) != finite {
			return s.explain(n)
		}
	}
	return ""
}

// flaw also knows constants and views, which do not run.
func (s search) flaw(n *Node) flaw {
	if known, ran := s.flaws[n]; ran || n == nil || n.Op() == nil {
		return known
	}
	step := graph.StepOf(n)
	if fixed, isConstant := step.Op.(graph.ConstantOp); isConstant {
		s.flaws[n] = flawOf(fixed.Value)
	} else if step.View {
		s.flaws[n] = s.flaw(step.In[0])
	}
	return s.flaws[n]
}

// origin returns the oldest node that passes a flaw on to n without having got it from another.
func (s search) origin(n *Node, kind flaw, known map[*Node]*Node) *Node {
	if known[n] != nil {
		return known[n]
	}
	oldest := n
	for _, in := range s.inputsWith(n, kind) {
		if from := s.origin(in, kind, known); oldest == n || from.ID() < oldest.ID() {
			oldest = from
		}
	}
	known[n] = oldest
	return oldest
}

func (s search) inputsWith(n *Node, kind flaw) []*Node {
	if n.Op() == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(graph.StepOf(n).In), func(in *Node) bool { return s.flaw(in) != kind })
}

func (s search) explain(n *Node) string {
	kind := s.flaw(n)
	first := s.origin(n, kind, map[*Node]*Node{})
	text := fmt.Sprintf("%v first came from %s", kind, s.describe(first))
	if causes := s.inputsWith(first, infinite); len(causes) > 0 {
		text += ", which got an infinity from " + s.describe(s.origin(causes[0], infinite, map[*Node]*Node{}))
	}
	return text
}

func (s search) describe(n *Node) string {
	switch {
	case s.scope.InputOf(n) >= 0:
		return fmt.Sprintf("array %d of the batch", s.scope.InputOf(n))
	case s.scope.ParamOf(n) != "":
		return "parameter " + s.scope.ParamOf(n)
	case n.Op() == nil:
		return fmt.Sprintf("the value %q", n.Name())
	}
	step := graph.StepOf(n)
	if step.Origin.Layer != nil {
		return fmt.Sprintf("%v, in op %s", step.Origin.Layer, step.Op.Name())
	}
	if param := paramRead(s.scope, step); param != "" {
		return fmt.Sprintf("op %s on parameter %s", step.Op.Name(), param)
	}
	return fmt.Sprintf("op %s, in the loss or outside the named layers", step.Op.Name())
}
