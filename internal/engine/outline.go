package engine

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
)

// Outline is a program's graph as its layers built it. Nothing is fused or folded.
type Outline struct {
	Inputs, Outputs []*Node // an input is the leaf, so a one-hot one has the indices
	Steps           []*graph.Step
	Weights         []Weight
	Key             *Node // or nil
	// Changes says that a run keeps state or updates a statistic. State is any leaf besides those above.
	Changes bool
	// Pinned lists the inputs whose values the graph was built for.
	Pinned []int

	stockLayers map[*Node]fmt.Stringer
}

// Weight is a parameter that a graph reads.
type Weight struct {
	Name string
	Leaf *Node
	// Fetch returns the values in the layout of Leaf. Call it within Model.Read.
	Fetch func() array.Array
}

// Outline traces the program. Its steps are in the order in which they were made.
// The inputs that are not zero in values may set a shape or pick a branch.
func (p *Program) Outline(in []array.Spec, values []array.Array) *Outline {
	m, o := p.model.Made(), &Outline{stockLayers: map[*Node]fmt.Stringer{}}
	var s *Scope
	m.building(&p.tracer, p.mode, func() *Scope {
		s, o.Outputs = m.trace(p.mode, in, func(s *Scope, inputs []*Node) ([]*Node, error) {
			s.outline = o
			return given(values, p.f)(s, inputs)
		})
		return s
	})
	o.Inputs, o.Key, o.Changes = s.inputs, s.key, len(s.writes) > 0
	for _, a := range s.assumed {
		o.Pinned = append(o.Pinned, a.input)
	}
	names, position := map[*Node]string{}, map[*Node]int{}
	for param, leaf := range s.params {
		names[leaf] = m.names[param]
	}
	for _, r := range s.reads {
		if name := names[r.leaf]; name != "" {
			o.Weights = append(o.Weights, Weight{name, r.leaf, r.fetch})
		}
	}
	for i, n := range s.graph.AllNodes() {
		position[n] = i
	}
	o.Steps = graph.Steps(o.Outputs, nil)
	slices.SortStableFunc(o.Steps, func(a, b *graph.Step) int { return position[a.Out[0]] - position[b.Out[0]] })
	for _, step := range o.Steps {
		if step.Stock != nil {
			step.Origin.Layer = o.stockLayers[step.Out[0]]
		}
	}
	return o
}

// note remembers the layer of the stock ops among nodes, which have no step to keep it in.
func (o *Outline) note(nodes []*Node, layer *Call) {
	for _, n := range nodes {
		if layer != nil && graph.IsStock(n) {
			o.stockLayers[n] = layer
		}
	}
}
