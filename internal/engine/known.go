package engine

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// assumption is an input whose values a graph was built for.
type assumption struct {
	input int
	bytes string
}

func bytesOf(a array.Array) []byte { return fail.Must(a.On(array.Host)).Buffer.Bytes() }

// given returns f for a scope that knows the values of its inputs.
func given(in []array.Array, f Func) Func {
	if f == nil {
		return nil
	}
	return func(s *Scope, inputs []*Node) ([]*Node, error) {
		s.values = in
		return f(s, inputs)
	}
}

// suits reports whether the inputs that steered the graph have the values that they had then.
func (c *Compiled) suits(in []array.Array) bool {
	return !slices.ContainsFunc(c.assumed, func(a assumption) bool { return a.bytes != string(bytesOf(in[a.input])) })
}

// steering appends to a plan's signature the values of those inputs.
func (c *Compiled) steering(signature []byte, in []array.Array) []byte {
	for _, a := range c.assumed {
		signature = append(signature, bytesOf(in[a.input])...)
	}
	return signature
}

// maxKnownBytes bounds the working memory of Known.
const maxKnownBytes = 256 << 20

// Known computes n now, on the host, if it depends only on constants and on inputs that may steer.
// The values of those inputs join the key of the plan. Callers do not change the result.
func (s *Scope) Known(n *Node, maySteer func(array.Spec) bool) (_ array.Array, ok bool) {
	if fixed, step := graph.MadeBy[graph.ConstantOp](n); step != nil {
		return fixed.Value, true
	}
	if s.outline != nil && maySteer == nil { // nothing needs the values, and they would hide how they follow from shapes
		return array.Array{}, false
	}
	leaves := leavesOf(n)
	in, assumed := make([]kernel.Buffer, len(leaves)), s.assumed
	for i, leaf := range leaves {
		at, spec := slices.Index(s.inputs, leaf), graph.SpecOf(leaf)
		if at < 0 || at >= len(s.values) || !s.values[at].Equal(spec) || !maySteer(spec) {
			return array.Array{}, false
		}
		in[i] = fail.Must(s.values[at].On(array.Host)).Buffer
		if !slices.ContainsFunc(assumed, func(a assumption) bool { return a.input == at }) {
			assumed = append(assumed, assumption{at, string(in[i].Bytes())})
		}
	}
	p := plan.Compile(leaves, []*Node{n}, plan.Options{Backend: array.Host})
	if p.ArenaBytes() > maxKnownBytes || p.Out[0].Len() > maxKnownBytes/int(n.Dtype().Size()) {
		return array.Array{}, false
	}
	s.assumed = assumed
	return runOnce(p, array.Host, in), true
}

func leavesOf(n *Node) (leaves []*Node) {
	if n.Op() == nil {
		return []*Node{n}
	}
	for _, step := range graph.Steps([]*Node{n}, nil) {
		for _, in := range step.In {
			if in != nil && in.Op() == nil && !slices.Contains(leaves, in) {
				leaves = append(leaves, in)
			}
		}
	}
	return leaves
}

func runOnce(p *plan.Plan, on *kernel.Backend, in []kernel.Buffer) array.Array {
	var frame plan.Frame
	result := fail.Must(array.New(on, p.Out[0]))
	if !on.OnHost {
		defer frame.Free(on)
	}
	fail.Check(p.Run(&frame, []kernel.Buffer{result.Buffer}, in, kernel.Buffer{}))
	fail.Check(on.Sync())
	return result
}

// Derived returns the node that build makes from parameters and constants alone, whatever the inputs are.
// A frozen model computes it one time for each key, and all its plans share the result.
func (s *Scope) Derived(key any, build func() *Node) *Node {
	m := s.model
	if m.snapshot == nil || s.outline != nil {
		return build()
	}
	if m.derived[key] == nil {
		result, fixed := s.fixedValue(build())
		if !fixed {
			panic("engine: a derived array depends on the inputs")
		}
		m.derived[key] = newStored(nil, "", result)
		m.derived[key].Set(m.smallest(result))
	}
	return s.readStored("derived", m.derived[key])
}

// Within calls build, and names part, which is less than a layer, in its errors now and at run time.
func (s *Scope) Within(part fmt.Stringer, build func()) {
	s.enter(s.call)
	if err := fail.Try(build); err != nil {
		fail.With("%v: %w", part, err)
	}
	all := s.graph.AllNodes()
	graph.Label(all[s.labelled:], partOf{s.call, part})
	s.labelled = len(all)
}

type partOf struct {
	call *Call
	part fmt.Stringer
}

func (p partOf) String() string {
	if p.call == nil {
		return p.part.String()
	}
	return p.call.String() + ": " + p.part.String()
}
