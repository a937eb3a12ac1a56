package probe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// Named is one application of a layer.
type Named struct {
	Name   string // its path, and from the second with that path on, a number: "cell#2"
	Layer  any
	Result *Node
}

// Layers returns those that the graph has applied so far.
func Layers(s *engine.Scope) (all []Named) {
	times := map[string]int{}
	calls, results := s.Applied()
	for _, c := range calls {
		if results[c] == nil { // it is still being applied
			continue
		}
		all = append(all, Named{numbered(times, c.Path()), c.Layer, results[c]})
	}
	return all
}

// numbered counts a use of a name, and adds its number from the second on.
func numbered(times map[string]int, name string) string {
	if times[name]++; times[name] > 1 {
		return fmt.Sprintf("%s#%d", name, times[name])
	}
	return name
}

// Find returns the layer of a name.
func Find(s *engine.Scope, name string) Named {
	const most = 60
	var names []string
	for _, l := range Layers(s) {
		if l.Name == name {
			return l
		}
		names = append(names, fmt.Sprintf("%q", l.Name))
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	fail.With("no layer is named %q, only [%s]; a layer gets its name from nn.Chain or Scope.Apply", name, strings.Join(names, " "))
	return Named{}
}

// Value is what a pass computes at a layer. The arrays are on the host.
type Value struct {
	Name, Kind       string
	Output, Gradient array.Array // the gradient has no backend if there is none
}

// Values returns those of the layers that choose picks.
func (p Pass) Values(choose func(*engine.Scope) []Named, withGradients bool) (values []Value) {
	var into []*array.Array
	build := func(s *engine.Scope, inputs []*Node) (results []*Node, _ error) {
		first, layers := p.outputs(s, inputs)[0], choose(s)
		values = make([]Value, len(layers))
		var wrt []*Node
		var gradients []*array.Array
		for i, l := range layers {
			values[i].Name, values[i].Kind = l.Name, engine.Describe(l.Layer)
			results, into = append(results, l.Result), append(into, &values[i].Output)
			_, stored := graph.Operand(l.Result)
			if withGradients && p.Costs && stored.Classes == 0 && dtype.IsFloat(stored.Dtype) {
				wrt, gradients = append(wrt, l.Result), append(gradients, &values[i].Gradient)
			}
		}
		if wrt != nil {
			results = append(results, s.Gradients([]*Node{first}, []*Node{ops.Seed(first)}, wrt)...)
			into = slices.Concat(into, gradients)
		}
		return append(results, first), nil
	}
	p.Model.Rehearse(p.Mode, p.Inputs, &plan.Study{Apart: true}, build, func(r *engine.Rehearsal) {
		r.Run(func(int, []array.Array) {})
		for i, a := range into {
			*a = r.Result(i)
		}
	})
	return values
}
