package nn

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Scope is a graph under construction, as a layer sees it. It is valid only during the
// call that it was passed to. Methods without an error result fail as [Must] does.
type Scope engine.Scope

// core fails unless a model made the scope.
func (s *Scope) core() *engine.Scope { return (*engine.Scope)(s).Made() }

// Training reports whether the graph is for training rather than evaluation.
func (s *Scope) Training() bool { return s.core().Mode() == engine.Training }

// Dtype returns the model's element type.
func (s *Scope) Dtype() tensor.Dtype { return s.core().Model().Dtype() }

// Graph returns the graph that is being built.
func (s *Scope) Graph() *gorgonia.ExprGraph { return s.core().Graph() }

// Param returns the node of one of the model's parameters, or nil for nil.
func (s *Scope) Param(p *Param) *Node {
	m := s.core().Model()
	if p == nil {
		return nil
	}
	if m.NameOf(&p.core) == "" {
		fail.Check(fail.Here().Mark(errors.New(m.WhyUnlisted(p, &p.core, nameIn(m.Root(), p)))))
	}
	return s.core().Param(&p.core)
}

// nameIn returns the name under which a layer or network lists p, or "".
func nameIn(root any, p *Param) string {
	for _, named := range root.(hasParams).Params() {
		if named.Param == p {
			return named.Name
		}
	}
	return ""
}

// Update makes value the new values of a parameter from [NewStatistic]: at once for
// later calls of [Scope.Param], and in memory when a run has succeeded. It does nothing to a frozen one.
func (s *Scope) Update(p *Param, value *Node) {
	graph.Require(s.Param(p), value)
	s.core().Update(&p.core, value)
}

// Key returns a new source of randomness, as op.Dropout takes. Its numbers change with
// each successful run, and the model's seed fixes them all.
func (s *Scope) Key() *Node { return s.core().Key() }

// Apply is l.Forward for a part of a layer. It gives the part a name in errors and summaries.
func (s *Scope) Apply(name string, l Layer, x *Node) (y *Node, err error) {
	if array.IsNil(l) {
		return nil, fmt.Errorf("layer %s is nil", name)
	}
	y, err = (*engine.Scope)(s).Apply(name, l, func() (*Node, error) {
		if x == nil {
			return nil, errors.New("the input is nil")
		}
		return l.Forward(s, x)
	})
	if err != nil {
		return nil, fail.Here().Mark(err)
	}
	return y, nil
}

// Forward applies the whole model, for a [Func] that builds on its outputs.
func (s *Scope) Forward(inputs ...*Node) ([]*Node, error) { return s.core().Forward(inputs) }

// Grad returns the gradient of cost, which has one element, for each node of wrt: inputs,
// parameters or anything between. It is op.Grad after the fusion that a model's own steps get.
func (s *Scope) Grad(cost *Node, wrt ...*Node) (_ []*Node, err error) {
	defer fail.Locate(&err)
	graph.Require(cost)
	return s.Backpropagate([]*Node{cost}, []*Node{ops.Seed(cost)}, wrt)
}

// Backpropagate is [Scope.Grad] for outputs of any shape, given the gradient of each.
func (s *Scope) Backpropagate(outputs, outputGrads, wrt []*Node) (_ []*Node, err error) {
	defer fail.GuardOp("grad", &err)
	graph.Require(slices.Concat(outputs, outputGrads, wrt)...)
	return s.core().Gradients(outputs, outputGrads, wrt), nil
}
