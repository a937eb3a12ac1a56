package engine

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Placement is a model inside a user's graph. Each use of it is one op.
type Placement struct {
	model  *Model
	mode   Mode
	graph  *gorgonia.ExprGraph
	params []*Param
	nodes  gorgonia.Nodes
	tracer Tracer
}

// In places the model in g, with a leaf for each trainable parameter.
func (m *Model) In(g *gorgonia.ExprGraph, mode Mode) *Placement {
	if _, ours := unfinished.Load(g); g == nil || ours {
		fail.With("the graph is nil, or another model's; inside a layer, use this model's layers directly")
	}
	pl := &Placement{model: m, mode: mode, graph: g}
	for _, p := range m.params {
		if m.Trains(p) {
			leaf := graph.Leaf(g, m.names[p], p.value.Spec)
			fail.Check(gorgonia.Let(leaf, graph.TapeValue(p.onHost())))
			pl.params, pl.nodes = append(pl.params, p), append(pl.nodes, leaf)
		}
	}
	return pl
}

// Learnables returns those leaves.
func (pl *Placement) Learnables() gorgonia.Nodes { return slices.Clone(pl.nodes) }

// Forward applies the model to its inputs, which may be one-hot.
func (pl *Placement) Forward(inputs []*Node) []*Node {
	fail.UnlessMade(pl != nil && pl.model != nil, "Model.In")
	graph.Require(inputs...)
	u := &use{Placement: pl, inputs: make([]array.Spec, len(inputs)), kept: map[*Node]array.Array{}}
	operands := make([]*Node, len(inputs))
	for i, n := range inputs {
		operands[i], u.inputs[i] = graph.Operand(n)
	}
	pl.model.building(&pl.tracer, pl.mode, func() *Scope {
		u.scope, u.outputs = pl.model.trace(pl.mode, u.inputs, pl.model.forward)
		u.outputs = u.scope.Fuse(u.outputs)
		return u.scope
	})
	return graph.ApplyIn(pl.graph, u, slices.Concat(operands, pl.nodes)...)
}

// use is the op of one application of a placed model. It has a graph of its own, cut into a forward plan
// and a plan for each backward pass.
type use struct {
	*Placement
	scope   *Scope
	inputs  []array.Spec
	outputs []*Node

	compiled *Compiled
	saved    []*Node               // what backward passes read from the forward one
	kept     map[*Node]array.Array // their values, on the model's device
}

func (*use) Name() string                        { return "model" }
func (*use) Memory() graph.Memory                { return graph.Memory{HostOnly: true} }
func (u *use) Outputs([]array.Spec) []array.Spec { return graph.SpecsOf(u.outputs) }

func (u *use) Run(_ *kernel.Backend, out, in []kernel.Buffer) error {
	m := u.model
	if u.compiled == nil {
		u.compiled = u.scope.compile(slices.Concat(u.outputs, u.saved))
	}
	inputs := make([]array.Array, len(u.inputs))
	for i, spec := range u.inputs {
		inputs[i] = array.Array{Spec: spec, Backend: array.Host, Buffer: in[i]}
	}
	for i, p := range u.params {
		if in[len(inputs)+i] != p.onHost().Buffer {
			return fmt.Errorf("parameter %s was bound to another value; change it in place, or with Param.Set", m.names[p])
		}
	}
	results := hostArrays(u.outputs, out)
	for _, n := range u.saved {
		results = append(results, u.kept[n])
	}
	m.run(&Run{Compiled: u.compiled, Results: results, Inputs: inputs})
	return nil
}

// Grad adds the op of one backward pass.
func (u *use) Grad(b graph.Backward) (grads []*Node) {
	u.model.building(&u.tracer, u.mode, func() *Scope {
		grads = u.differentiate(b)
		return u.scope
	})
	return grads
}

func (u *use) differentiate(b graph.Backward) []*Node {
	s := u.scope
	firstBackward := int64(len(s.graph.AllNodes()))
	wrt := slices.Clone(s.inputs)
	for _, p := range u.params {
		wrt = append(wrt, s.params[p])
	}
	for i := range wrt {
		if !b.Need[i] {
			wrt[i] = nil
		}
	}
	pass := &backwardPass{use: u}
	// Reading an output orders the passes. It has a gradient, so a second derivative reaches the refusal.
	read := slices.IndexFunc(b.Grad, func(n *Node) bool { return n != nil })
	seeds, operands := make([]*Node, len(u.outputs)), []*Node{b.Out[read]}
	for i, grad := range b.Grad {
		if grad != nil {
			seeds[i] = graph.Leaf(s.graph, "gradient", graph.SpecOf(grad))
			pass.seeds, operands = append(pass.seeds, seeds[i]), append(operands, grad)
		}
	}
	grads := graph.Backpropagate(u.outputs, seeds, wrt)
	pass.grads = slices.DeleteFunc(slices.Clone(grads), func(n *Node) bool { return n == nil })
	if len(pass.grads) == 0 {
		return nil
	}
	u.save(graph.Steps(pass.grads, s.graph.AllNodes()[:firstBackward]), firstBackward)

	results := graph.ApplyAll(pass, operands...)
	for i := range grads {
		if grads[i] != nil {
			grads[i], results = results[0], results[1:]
		}
	}
	return grads
}

// save has the forward plan keep what the steps read from it, except the learnables.
func (u *use) save(steps []*graph.Step, firstBackward int64) {
	learnable := map[*Node]bool{}
	for _, p := range u.params {
		learnable[u.scope.params[p]] = true
	}
	for _, step := range steps {
		for _, n := range step.In {
			if n != nil && n.ID() < firstBackward && !learnable[n] && u.kept[n].Backend == nil {
				u.kept[n] = fail.Must(array.New(u.model.backend, graph.SpecOf(n)))
				u.saved, u.compiled = append(u.saved, n), nil
			}
		}
	}
}

// backwardPass is the op of one gradient of a use.
type backwardPass struct {
	graph.FirstOrderOnly
	*use
	seeds, grads []*Node
	backward     *Compiled
}

func (*backwardPass) Name() string                        { return "model gradient" }
func (p *backwardPass) Outputs([]array.Spec) []array.Spec { return graph.SpecsOf(p.grads) }
func (p *backwardPass) Grad(b graph.Backward) []*Node     { return p.FirstOrderOnly.Grad(b) }

func (p *backwardPass) Memory() graph.Memory {
	m := graph.Memory{HostOnly: true}
	for i := range p.grads {
		m.Optional = append(m.Optional, i)
	}
	return m
}

func (p *backwardPass) Run(_ *kernel.Backend, out, in []kernel.Buffer) error {
	var wanted []*Node
	for i, n := range p.grads {
		if !out[i].IsZero() {
			wanted = append(wanted, n)
		}
	}
	if p.backward == nil || p.backward.Outputs != len(wanted) {
		p.backward = p.compile(wanted)
	}
	results := hostArrays(wanted, slices.DeleteFunc(slices.Clone(out), kernel.Buffer.IsZero))
	p.model.run(&Run{Compiled: p.backward, Results: results, Inputs: hostArrays(p.seeds, in[1:])})
	return nil
}

func (p *backwardPass) compile(wanted []*Node) *Compiled {
	c := &Compiled{Outputs: len(wanted)}
	leaves := slices.Concat(p.seeds, p.saved)
	for _, n := range p.saved {
		c.fetches = append(c.fetches, func() array.Array { return p.kept[n] })
	}
	for _, param := range p.params {
		if leaf := p.scope.params[param]; leaf != nil {
			leaves, c.fetches = append(leaves, leaf), append(c.fetches, param.Stored)
		}
	}
	c.Plan = p.scope.plan(leaves, wanted)
	return c
}

func hostArrays(nodes []*Node, buffers []kernel.Buffer) []array.Array {
	arrays := make([]array.Array, len(nodes))
	for i, s := range graph.SpecsOf(nodes) {
		arrays[i] = array.Array{Spec: s, Backend: array.Host, Buffer: buffers[i]}
	}
	return arrays
}

func (*use) TakesEmpty()          {}
func (*backwardPass) TakesEmpty() {}
